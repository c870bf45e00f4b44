"""What must hold once the faults have stopped and the scheduler has had time to recover."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.objects import Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceClaim
from hostler.scheduling.outcomes import Decision
from hostler.testing.simulation import claim_rules, rules
from hostler.testing.simulation.rules import is_running
from hostler.testing.simulation.scenario import GANG_SIZE

_INJECTED = re.compile("plugin (FaultyPlugin|DefaultBinder) failed")


async def differences(scheduler: Scheduler, cluster: EmbeddedCluster) -> list[str]:
    """Where the scheduler's picture is not the cluster."""
    pods, waiting = cluster.objects(Pod), await scheduler.inspection.waiting()
    async with scheduler.inspection.query() as engines:
        store, unbound = engines.first.store, {pod.metadata.uid: pod.key for pod in pending(pods)}
        pairs: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
            "queued pod": ({each.pod.uid: each.pod.key for each in waiting}, unbound),
            "placed pod": (
                {each.pod.uid: (each.pod.key, each.node_name, each.attempt) for each in store.placements},
                {pod.metadata.uid: (pod.key, pod.spec.node_name, 0) for pod in pods if is_running(pod)},
            ),
            "node": (
                {view.name: _gist(view.node) for view in store.nodes if view.node},
                {node.name: _gist(node) for node in cluster.objects(Node)},
            ),
        }
        for kind in ResourceClaim, PersistentVolumeClaim, PersistentVolume:
            pairs[kind.__name__] = dict(store.all(kind)), {obj.key: obj for obj in cluster.objects(kind)}
        found = [f"{each.pod.key} is still nominated" for each in store.nominations]
    for what, (believed, real) in pairs.items():
        for key in sorted(believed.keys() | real.keys()):
            if believed.get(key) != real.get(key):
                found.append(f"{what} {key} is {believed.get(key)}, and in the cluster {real.get(key)}")
    if assumed := scheduler.statistics().assumed_pods:
        found.append(f"{assumed} pods are still assumed")
    return found


def misreported(cluster: EmbeddedCluster, refusals: Mapping[str, Decision]) -> Iterator[str]:
    """The pods whose status is not what became of them. `refusals` are the last decisions, by UID."""
    for pod in cluster.objects(Pod):
        condition, refusal = pod.status.condition("PodScheduled"), refusals.get(pod.metadata.uid)
        shown = (condition.status, condition.message) if condition else None, pod.status.nominated_node_name
        if pod.spec.node_name:
            true = ("True", ""), ""
        elif refusal and not refusal.gated:
            true = ("False", refusal.message), ""
        else:
            continue
        if condition and condition.reason == "SchedulerError" and _INJECTED.search(condition.message):
            yield f"the status of {pod.key} still shows an injected fault"
        if shown != true:
            yield f"the status of {pod.key} says {shown}, and should say {true}"


def overlooked(cluster: EmbeddedCluster, excused: Collection[str]) -> Iterator[str]:
    """The pending pods that fit. `excused` are the UIDs of those that an unknown plugin keeps waiting."""
    running = [pod for pod in cluster.objects(Pod) if is_running(pod)]
    for job in waiting_jobs(cluster):
        if job[0].metadata.uid not in excused and fits(cluster, job, running, cluster.objects(Node)):
            yield f"{rules.job_of(job[0])} is pending, and fits"


def waiting_jobs(cluster: EmbeddedCluster) -> list[list[Pod]]:
    """Each pending pod by itself, but the members of a gang together."""
    jobs = defaultdict(list)
    for pod in pending(cluster.objects(Pod)):
        if not pod.spec.scheduling_gates:
            jobs[rules.job_of(pod)].append(pod)
    return list(jobs.values())


def needed_of(cluster: EmbeddedCluster, job: Sequence[Pod]) -> int:
    """How many of its waiting pods must start together. It is 0 or less for a gang that has its minimum."""
    if GANG_SIZE not in job[0].metadata.annotations:
        return 1
    minimum, name = int(job[0].metadata.annotations[GANG_SIZE]), rules.job_of(job[0])
    fellows = [pod for pod in cluster.objects(Pod) if rules.job_of(pod) == name]
    done = sum(pod.status.phase == "Succeeded" for pod in fellows)
    was_another_run = done >= minimum and not job[0].metadata.owner_references
    running = sum(is_running(pod) and not pod.metadata.deletion_timestamp for pod in fellows)
    return minimum - running - (0 if was_another_run else done)


def fits(cluster: EmbeddedCluster, job: Sequence[Pod], running: Sequence[Pod], among: Sequence[Node]) -> bool:
    """Whether enough of its pods would find room on these nodes, beside those pods."""
    nodes = {node.name: node for node in cluster.objects(Node)}
    placed = [(pod, nodes[pod.spec.node_name]) for pod in running if pod.spec.node_name in nodes]
    needed = max(needed_of(cluster, job), 1)
    for pod in job[:needed]:  # they are alike and ask only for room, so the first fit is as good as any
        fitting = (n for n in among if not any(_objections(pod, n, list(nodes.values()), placed)))
        in_reach = (n for n in fitting if not claim_rules.is_tied_elsewhere(cluster, pod, n))
        home = next((n for n in in_reach if not any(claim_rules.obtainable(cluster, pod, n, running))), None)
        if home is None:
            return False
        placed.append((pod, home))
    return len(job) >= needed


def _objections(pod: Pod, node: Node, nodes: Sequence[Node], placed: rules.Placed) -> Iterator[str]:
    yield from rules.on_node(pod, node)
    yield from rules.room(pod, node, [other for other, at in placed if at is node])
    yield from rules.anti_affinity(pod, node, placed)
    yield from rules.affinity(pod, node, placed, placed)
    yield from rules.spread(pod, node, nodes, placed, placed)


def pending(pods: Sequence[Pod]) -> list[Pod]:
    unbound = (pod for pod in pods if not pod.spec.node_name and not pod.metadata.deletion_timestamp)
    return [pod for pod in unbound if pod.status.phase == "Pending"]


def _gist(node: Node) -> object:
    return node.metadata.labels, node.spec, node.status
