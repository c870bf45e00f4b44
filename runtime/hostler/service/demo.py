"""An endless load of bounded size, to watch the service at work."""

import math
from itertools import count, cycle
from typing import NoReturn

import anyio
from msgspec.structs import replace

from hostler.cluster.embedded import EmbeddedCluster
from hostler.load import make_stream
from hostler.objects import Node, Pod
from hostler.service.editing import remove_for_good

NAMESPACE = "demo"
MAX_PODS = 1000
_NODE_COUNT = 40
_PODS_PER_TICK, _TICK_S = 5, 0.25
_TICKS_PER_TIDE = 480
_TICKS_PER_CORDON = 60


async def run_demo(cluster: EmbeddedCluster, seed: int = 0) -> NoReturn:
    """Pods of mixed Deployments arrive and the oldest leave, so that the cluster fills and ebbs. The nodes
    take turns at being cordoned. It touches only its own nodes and the pods of its own namespace."""
    stream = make_stream(
        "mixed", node_count=_NODE_COUNT, pod_count=2 * MAX_PODS, seed=seed, namespace=NAMESPACE
    )
    cluster.add([*stream.nodes, *stream.setup])
    arrivals, names = cycle(stream.pods()), [node.name for node in stream.nodes]
    cluster.add([next(arrivals) for _ in range(MAX_PODS // 2)])
    ticks = count()
    while True:
        tick = next(ticks)
        cluster.add([next(arrivals) for _ in range(_PODS_PER_TICK)])
        level = round(MAX_PODS * (0.75 + 0.25 * math.sin(math.tau * tick / _TICKS_PER_TIDE)))
        for pod in [pod for pod in cluster.objects(Pod) if pod.metadata.namespace == NAMESPACE][:-level]:
            remove_for_good(cluster, pod)
        if tick % _TICKS_PER_CORDON == 0:
            _cordon_only(cluster, names, names[tick // _TICKS_PER_CORDON % len(names)])
        await anyio.sleep(_TICK_S)


def _cordon_only(cluster: EmbeddedCluster, names: list[str], cordoned: str) -> None:
    for node in cluster.objects(Node):
        if node.name in names and node.spec.unschedulable != (node.name == cordoned):
            cluster.add([replace(node, spec=replace(node.spec, unschedulable=node.name == cordoned))])
