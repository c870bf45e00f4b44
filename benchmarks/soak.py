"""Does the scheduler slow down or grow when nothing that it has seen ever comes back?

    python -m benchmarks.soak [--pods 1000000]

Apps with new labels and sizes arrive, the oldest leave, and nodes are replaced by ones with new names. The
exit status is 1 unless memory and throughput in the last tenth are within 10% of those in the second.
Throughput is by CPU time, and includes the embedded cluster and the making of pods.
"""

import resource
import sys
import time
from collections import deque
from collections.abc import Iterator
from itertools import count, islice
from random import Random

import cyclopts
import trio

from hostler import EmbeddedCluster, Scheduler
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


async def soak(pod_count: int) -> list[tuple[float, float]]:
    """For each tenth: pods a CPU second, and the most resident memory so far in MiB."""
    spare_nodes, pods = new_nodes(), new_pods(Random(0))
    nodes, live = deque(islice(spare_nodes, NODES)), deque[Pod]()
    cluster, tenths, waves = EmbeddedCluster(nodes, history_size=4 * WAVE), [], pod_count // 10 // WAVE
    async with Scheduler(cluster, every_pod=True) as scheduler:
        decisions = scheduler.decisions()
        for tenth in range(1, 11):
            started = time.process_time()
            for _ in range(waves):
                cluster.remove(nodes.popleft())
                nodes.append(next(spare_nodes))
                live.extend(wave := list(islice(pods, WAVE)))
                cluster.add([nodes[-1], *wave])
                for _ in wave:
                    if not (decision := await anext(decisions)).node_name:
                        sys.exit(f"{decision.pod.key} was not placed: {decision.message}")
                while len(live) > LIVE_PODS:
                    cluster.remove(live.popleft())
            rate = waves * WAVE / (time.process_time() - started)
            peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
                20 if sys.platform == "darwin" else 10
            )
            tenths.append((rate, peak_mib))
            print(f"{tenth * waves * WAVE:9} pods {rate:7.0f} pods/s {peak_mib:7.1f} MiB", flush=True)
    return tenths


def main(*, pods: int = 1_000_000) -> None:
    if pods < 10 * WAVE:
        sys.exit(f"--pods must be at least {10 * WAVE}")
    _, second, *_, last = trio.run(soak, pods)
    speed, memory = last[0] / second[0] - 1, last[1] / second[1] - 1
    print(f"last tenth against the second: throughput {speed:+.1%}, memory {memory:+.1%}")
    sys.exit(speed < -0.1 or memory > 0.1)


if __name__ == "__main__":
    cyclopts.run(main)
