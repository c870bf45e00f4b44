"""An endless load of bounded size, to watch the service at work."""

import math
from collections.abc import Iterable, Iterator
from itertools import count, cycle
from typing import NoReturn

import anyio
from msgspec.structs import replace

from hostler.cluster.embedded import EmbeddedCluster
from hostler.load import make_stream
from hostler.objects import Document, Node, Object, Pod, from_data
from hostler.workloads.ownership import WORKLOADS

NAMESPACE = "demo"
MAX_PODS = 1000
_NODE_COUNT = 40
_MEAN_PODS_PER_TICK, _TICK_S = 8, 0.25
_TICKS_PER_WAVE, _TICKS_PER_TIDE, _TICKS_PER_CORDON = 100, 480, 60
_RESIDENTS: dict[str, tuple[int, Document, Document]] = {  # replicas, resources, and the rest of the spec
    "train": (6, {"cpu": "6", "nvidia.com/gpu": "3"}, {"tolerations": [{"key": "pool", "value": "gpu"}]}),
    "archive": (1, {"cpu": "1"}, {"nodeSelector": {"pool": "storage"}}),
}


async def run_demo(cluster: EmbeddedCluster, seed: int = 0) -> NoReturn:
    """Pods of mixed Deployments arrive and the oldest leave, so that the cluster fills and ebbs. The nodes
    take turns at being cordoned. It touches only its own nodes and the pods of its own namespace."""
    stream = make_stream(
        "mixed", node_count=_NODE_COUNT, pod_count=2 * MAX_PODS, seed=seed, namespace=NAMESPACE
    )
    cluster.add([*stream.nodes, *_without_workloads(stream.setup), *_residents()])
    arrivals, names = cycle(_without_workloads(stream.pods())), [node.name for node in stream.nodes]
    ticks = count()
    while True:
        tick = next(ticks)
        coming = round(_MEAN_PODS_PER_TICK * (1 + 0.5 * math.sin(math.tau * tick / _TICKS_PER_WAVE)))
        cluster.add([next(arrivals) for _ in range(coming)])
        level = round(MAX_PODS * (0.75 + 0.25 * math.sin(math.tau * tick / _TICKS_PER_TIDE)))
        for pod in list(filter(_is_passing, cluster.objects(Pod)))[:-level]:
            cluster.remove(pod)
        if tick % _TICKS_PER_CORDON == 0:
            _cordon_only(cluster, names, names[tick // _TICKS_PER_CORDON % len(names)])
        await anyio.sleep(_TICK_S)


def _without_workloads(objects: Iterable[Object]) -> Iterator[Object]:
    """The demo makes and deletes its pods itself, so they have no controller that would do the same."""
    others = (obj for obj in objects if not isinstance(obj, WORKLOADS))
    return (replace(obj, metadata=replace(obj.metadata, owner_references=())) for obj in others)


def _residents() -> Iterator[Pod]:
    """They never leave, and some never fit, so that there is always a pending pod to open."""
    for name, (replicas, limits, spec) in _RESIDENTS.items():
        container = {"name": name, "image": name, "resources": {"requests": limits, "limits": limits}}
        for number in range(replicas):
            metadata = {"name": f"{name}-{number}", "namespace": NAMESPACE}
            yield from_data(Pod, {"metadata": metadata, "spec": {"containers": [container], **spec}})


def _is_passing(pod: Pod) -> bool:
    return pod.metadata.namespace == NAMESPACE and pod.name.rpartition("-")[0] not in _RESIDENTS


def _cordon_only(cluster: EmbeddedCluster, names: list[str], cordoned: str) -> None:
    for node in cluster.objects(Node):
        if node.name in names and node.spec.unschedulable != (node.name == cordoned):
            cluster.add([replace(node, spec=replace(node.spec, unschedulable=node.name == cordoned))])
