"""Does the scheduler slow down or grow when nothing that it has seen ever comes back?

    python -m benchmarks.soak [--pods 1000000] [--state]

Apps with new labels and sizes arrive, the oldest leave, and nodes are replaced by ones with new names. The
exit status is 1 unless memory and throughput in the last tenth are within 10% of those in the second.
Throughput is by CPU time, and includes the embedded cluster and the making of pods. With --state it is a
`Service` on a state file, whose size must stay as flat.
"""

import resource
import sys
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import count, islice
from pathlib import Path
from random import Random

import cyclopts
import trio

from hostler import DurableCluster, EmbeddedCluster, NotFound, Scheduler, Service
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL, Document, Node, Pod
from hostler.testing import make_node, make_pod
from hostler.testing.random_cluster import renamed

NODES, LIVE_PODS, WAVE, REPLICAS = 500, 5000, 250, 10


def new_nodes() -> Iterator[Node]:
    for number in count():
        labels = {"image-build": str(number)}
        yield make_node(f"node-{number}", cpu=32, memory="128Gi", zone=f"zone-{number % 3}", labels=labels)


def new_pods(random: Random) -> Iterator[Pod]:
    for number in count():
        labels = {"app": f"app-{number}"}
        selector = {"labelSelector": {"matchLabels": labels}}
        spread = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule", **selector}
        apart = {
            "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME_LABEL, **selector}]
        }
        constraints: tuple[Document, ...] = (
            {},
            {},
            {"topology_spread_constraints": [spread]},
            {"affinity": {"podAntiAffinity": apart}},
        )
        first = make_pod(
            cpu=f"{random.randint(10, 2000)}m",
            memory=2**28 + number,
            image=f"app:{number}",
            labels=labels,
            **constraints[number % 4],
        )
        yield from (renamed(first, f"app-{number}-{replica}") for replica in range(REPLICAS))


async def soak(pod_count: int, folder: Path | None) -> list[tuple[float, float, float]]:
    """For each tenth: pods a CPU second, and in MiB the most resident memory so far and the folder's size."""
    spare_nodes, pods = new_nodes(), new_pods(Random(0))
    nodes, live = deque(islice(spare_nodes, NODES)), deque[Pod]()
    tenths, waves = [], pod_count // 10 // WAVE
    async with running(nodes, folder) as (cluster, scheduler):
        decisions, memory = scheduler.decisions(), cluster.in_memory
        for tenth in range(1, 11):
            started = time.process_time()
            for _ in range(waves):
                memory.remove(nodes.popleft())
                nodes.append(next(spare_nodes))
                live.extend(wave := list(islice(pods, WAVE)))
                cluster.add([nodes[-1], *wave])
                for _ in wave:
                    if not (decision := await anext(decisions)).node_name:
                        sys.exit(f"{decision.pod.key} was not placed: {decision.message}")
                while len(live) > LIVE_PODS:
                    with suppress(NotFound):  # The controllers delete those of a node that has gone.
                        memory.remove(live.popleft())
            rate = waves * WAVE / (time.process_time() - started)
            peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
                20 if sys.platform == "darwin" else 10
            )
            file_mib = size_mib(folder) if folder else 0
            tenths.append((rate, peak_mib, file_mib))
            line = f"{tenth * waves * WAVE:9} pods {rate:7.0f} pods/s {peak_mib:7.1f} MiB"
            print(line + (f" {file_mib:7.1f} MiB on disk" if folder else ""), flush=True)
    return tenths


def size_mib(folder: Path) -> float:
    return sum(each.stat().st_size for each in folder.iterdir()) / 2**20


@asynccontextmanager
async def running(
    nodes: Iterable[Node], folder: Path | None
) -> AsyncIterator[tuple[EmbeddedCluster, Scheduler]]:
    if folder:
        with DurableCluster(folder / "state.db", nodes, history_size=4 * WAVE) as durable:
            async with Service(durable, listener=None) as service:
                yield durable, service.scheduler
    else:
        cluster = EmbeddedCluster(nodes, history_size=4 * WAVE)
        async with Scheduler(cluster, every_pod=True) as scheduler:
            yield cluster, scheduler


def main(*, pods: int = 1_000_000, state: bool = False) -> None:
    if pods < 10 * WAVE:
        sys.exit(f"--pods must be at least {10 * WAVE}")
    with tempfile.TemporaryDirectory() as folder:
        _, second, *_, last = trio.run(soak, pods, Path(folder) if state else None)
    speed, memory, disk = (
        after / before - 1 if before else 0 for before, after in zip(second, last, strict=True)
    )
    growth = f"throughput {speed:+.1%}, memory {memory:+.1%}" + (f", disk {disk:+.1%}" if state else "")
    print(f"last tenth against the second: {growth}")
    sys.exit(speed < -0.1 or max(memory, disk) > 0.1)


if __name__ == "__main__":
    cyclopts.run(main)
