"""What nominations cost the pods that have none."""

from collections.abc import Iterator

from benchmarks.figures import Row
from benchmarks.growth.timing import cpu_s
from hostler import PodInfo, Profile, Settings, SnapshotStore
from hostler.engine.drivers import SyncDriver, finish
from hostler.engine.engine import Engines
from hostler.load import make_stream
from hostler.scheduling.placer import Batch, Placer
from hostler.snapshot.placement import Placement
from hostler.testing import make_pod

_PODS = 4000


def _cost_us(shape: str, nomination_count: int) -> float:
    """Every other nominee leaves no room on its node."""
    stream = make_stream(shape, node_count=5000, pod_count=_PODS)
    store, pods = SnapshotStore([*stream.nodes, *stream.setup]), [*map(PodInfo, stream.pods())]
    placer = Placer(Engines([Profile.default()], store, SyncDriver(), Settings()))
    for index, node in enumerate(stream.nodes[:nomination_count]):
        nominee = PodInfo(make_pod(f"nominee-{index}", cpu=32 if index % 2 else 1, priority=1000))
        store.place(Placement(nominee, node.name, nominated=True))

    async def place_all() -> None:
        for pod in pods:
            await placer.place(pod, Batch())

    took_s = cpu_s(lambda: finish(place_all()))
    if len(store.placements) != _PODS:
        raise RuntimeError("not every pod was placed")
    return took_s / _PODS * 1e6


def nominations() -> Iterator[Row]:
    for shape in "basic", "anti-affinity", "production":
        none, some, many = (_cost_us(shape, count) for count in (0, 40, 400))
        yield (
            f"placing a pod of `{shape}`, with 0, 40 and 400 nominated pods",
            f"{none:,.0f}, {some:,.0f} and {many:,.0f} µs",
        )
