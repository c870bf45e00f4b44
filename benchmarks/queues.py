"""The profile `batch` at scale: a table in docs/performance.md.

    python -m benchmarks.queues [--nodes 5000] [--jobs 10000] [--rounds 3] [--publish]

A scheduler starts paused on an embedded cluster in which all jobs wait, and the time runs from then to the
last binding. Each figure is the median of the rounds. The exit status is 1 if a queue or a node ends over its
limit, or a gang is placed in part.
"""

import random
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from time import perf_counter

import cyclopts
import trio

from benchmarks import figures
from hostler import Decision, EmbeddedCluster, Scheduler, load_config
from hostler.cli.inputs import calm_collector
from hostler.objects import ClusterQueue, Cohort, LocalQueue, Object, Pod, ResourceFlavor, from_data
from hostler.testing import make_node, make_pod

GPU, QUEUE_COUNT, GPUS_PER_NODE, NODES_PER_RACK = "nvidia.com/gpu", 100, 8, 625
LIMITS_S = 900, 3600, 14_400, 86_400, None


def cluster(node_count: int) -> Iterator[Object]:
    """The queues are in ten cohorts under one, and may each borrow as much as they own."""
    for n in range(node_count):
        labels = {"rack": f"rack-{n // NODES_PER_RACK}"}
        yield make_node(f"node-{n}", cpu=96, memory="1Ti", allocatable={GPU: GPUS_PER_NODE}, labels=labels)
    yield from_data(ResourceFlavor, {"metadata": {"name": "any"}})
    for n in range(10):
        yield from_data(Cohort, {"metadata": {"name": f"group-{n}"}, "spec": {"parentName": "all"}})
    for n in range(QUEUE_COUNT):
        gpus = {"name": GPU, "nominalQuota": quota(node_count), "borrowingLimit": quota(node_count)}
        flavor = {"name": "any", "resources": [gpus, {"name": "cpu", "nominalQuota": 96 * node_count}]}
        spec = {
            "namespaceSelector": {},
            "cohortName": f"group-{n % 10}",
            "fairSharing": {"weight": 1 + n % 3},
            "resourceGroups": [{"coveredResources": [GPU, "cpu"], "flavors": [flavor]}],
        }
        yield from_data(ClusterQueue, {"metadata": {"name": f"team-{n}"}, "spec": spec})
        metadata = {"name": "main", "namespace": f"team-{n}"}
        yield from_data(LocalQueue, {"metadata": metadata, "spec": {"clusterQueue": f"team-{n}"}})


def quota(node_count: int) -> int:
    return node_count * GPUS_PER_NODE // QUEUE_COUNT


def job(name: str, team: int, size: int, gpus: int, limit_s: int | None, topology: str = "") -> list[Pod]:
    labels = {"kueue.x-k8s.io/queue-name": "main", "job": name} if team >= 0 else {}
    gang = {"hostler/gang": name, "hostler/gang-min-member": str(size)} if size > 1 else {}
    gang |= {"hostler/gang-topology-key": topology} if topology else {}
    return [
        make_pod(
            f"{name}-{n}",
            namespace=f"team-{team}" if team >= 0 else "default",
            cpu=4 * gpus,
            requests={GPU: gpus},
            labels=labels,
            annotations=gang,
            active_deadline_seconds=limit_s,
        )
        for n in range(size)
    ]


def jobs(count: int, gang_share: float) -> list[Pod]:
    """Half of the teams submit three times as many as the others."""
    draw, pods = random.Random(0), []
    for n in range(count):
        (team,) = draw.choices(range(QUEUE_COUNT), [1, 3] * (QUEUE_COUNT // 2))
        size, gpus = (
            (draw.choice((2, 4)), 8) if draw.random() < gang_share else (1, draw.choice((1, 1, 1, 2, 4, 8)))
        )
        pods += job(f"job-{n}", team, size, gpus, draw.choice(LIMITS_S))
    return pods


async def place(objects: Sequence[Object]) -> tuple[list[Pod], float]:
    """The pods that were bound, and the seconds until the last was."""
    embedded, ends = EmbeddedCluster(objects), [0.0]

    def hear(decisions: Sequence[Decision]) -> None:
        if any(each.node_name for each in decisions):
            ends[0] = perf_counter()

    async with Scheduler(embedded, load_config("batch").profiles, every_pod=True, paused=True) as scheduler:
        scheduler.observe(hear)
        calm_collector(short_pauses=True)  # as `serve` does
        started = perf_counter()
        await scheduler.settle()
    return [pod for pod in embedded.objects(Pod) if pod.spec.node_name], ends[0] - started


def check(bound: Sequence[Pod], node_count: int) -> None:
    by_node, by_team, members = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for pod in bound:
        gpus, annotations = pod.spec.containers[0].resources.requests[GPU].value, pod.metadata.annotations
        by_node[pod.spec.node_name] += gpus
        by_team[pod.metadata.namespace] += gpus if pod.metadata.labels else 0
        if annotations:
            members[annotations["hostler/gang"], annotations["hostler/gang-min-member"]] += 1
    if not bound or max(by_node.values()) > GPUS_PER_NODE or max(by_team.values()) > 2 * quota(node_count):
        sys.exit("nothing was placed, or a node or a queue is over its limit")
    if any(count != int(size) for (_, size), count in members.items()):
        sys.exit("a gang was placed in part")


def measure(node_count: int, pods: Sequence[Pod], rounds: int) -> tuple[int, float]:
    runs = [trio.run(place, [*cluster(node_count), *pods]) for _ in range(rounds)]
    for bound, _ in runs:
        check(bound, node_count)
    return len(runs[0][0]), median(seconds for _, seconds in runs)


def rows(node_count: int, job_count: int, rounds: int) -> Iterator[figures.Row]:
    for title, gang_share in ("nearly all fit", 0.04), ("about half fit", 0.25):
        count, seconds = measure(node_count, pods := jobs(job_count, gang_share), rounds)
        what = f"{job_count:,} jobs in {QUEUE_COUNT} queues, {title} ({count:,} of {len(pods):,} pods placed)"
        yield what, f"{count / seconds:,.0f} pods a second"
    for title, topology in ("anywhere", ""), (f"within one block of {NODES_PER_RACK} nodes", "rack"):
        _, seconds = measure(node_count, job("large", -1, 512, 8, 3600, topology), rounds)
        yield f"a gang of 512, {title}", f"{seconds:.2f} s"


def main(*, nodes: int = 5000, jobs: int = 10_000, rounds: int = 3, publish: bool = False) -> None:
    table = figures.table_of(rows(nodes, jobs, rounds))
    if publish:
        figures.publish("queues", table)


if __name__ == "__main__":
    cyclopts.run(main)
