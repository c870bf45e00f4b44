"""What must hold once the faults have stopped and the scheduler has had time to recover."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.objects import Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceClaim
from hostler.scheduling.outcomes import Decision
from hostler.testing.simulation import claim_rules, rules
from hostler.testing.simulation.rules import is_running
from hostler.testing.simulation.scenario import GANG, GANG_SIZE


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
        if shown != true:
            yield f"the status of {pod.key} says {shown}, and should say {true}"


def overlooked(cluster: EmbeddedCluster, excused: Collection[str]) -> Iterator[str]:
    """The pending pods that fit. `excused` are the UIDs of those that an unknown plugin keeps waiting."""
    pods, nodes = cluster.objects(Pod), {node.name: node for node in cluster.objects(Node)}
    running, gangs = [pod for pod in pods if is_running(pod)], defaultdict(list)
    placed = [(pod, nodes[pod.spec.node_name]) for pod in running if pod.spec.node_name in nodes]

    def home(pod: Pod, others: rules.Placed) -> Node | None:
        fitting = (n for n in nodes.values() if not any(_objections(pod, n, list(nodes.values()), others)))
        in_reach = (n for n in fitting if not claim_rules.is_tied_elsewhere(cluster, pod, n))
        return next((n for n in in_reach if not any(claim_rules.obtainable(cluster, pod, n, running))), None)

    for pod in pending(pods):
        if pod.metadata.uid in excused or pod.spec.scheduling_gates:
            continue
        if gang := pod.metadata.annotations.get(GANG):
            gangs[gang].append(pod)
        elif node := home(pod, placed):
            yield f"{pod.key} is pending, and fits {node.name}"
    for gang, members in gangs.items():
        joining: list[tuple[Pod, Node]] = []
        for pod in members:  # they are alike and ask only for room, so the first fit is as good as any
            joining += [(pod, node)] if (node := home(pod, placed + joining)) else []
        there = [
            p
            for p in running
            if p.metadata.annotations.get(GANG) == gang and not p.metadata.deletion_timestamp
        ]
        if joining and len(there) + len(joining) >= int(members[0].metadata.annotations[GANG_SIZE]):
            yield f"gang {gang} is pending, and fits"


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
