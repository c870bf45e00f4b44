"""The objects that a decision rests on, and the changes to them after which it must be made again.

Only a change for the worse counts, and never a state. So this needs no plugin: where a profile would not mind
the change, the pod is tried once more and gets the same answer.
"""

from hostler.objects import Node, Object, PersistentVolume, PersistentVolumeClaim, Taint
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore

CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


def premises_of(placement: Placement, store: SnapshotStore) -> tuple[Object, ...]:
    """The node, the pod's claims and their volumes, and what it holds, as the cluster has them."""
    pod = placement.pod
    found: list[Object | None] = [store.find_node(placement.node_name)]
    for obj in placement.held:
        found.append(store.observed(type(obj), obj.key))
    for volume in pod.template.spec.volumes:
        name = volume.claim_name(pod.name)
        if name and (claim := store.get(PersistentVolumeClaim, pod.pod.sibling_key(name))):
            found += claim, store.get(PersistentVolume, claim.spec.volume_name)
    return tuple(filter(None, found))


def why_outdated(pod: PodInfo, then: Object, now: Object | None) -> str:
    """What has become of one premise, or "" if it still holds."""
    if now is None or now.metadata.uid != then.metadata.uid:
        change = "was deleted"
    elif now.metadata.deletion_timestamp and not then.metadata.deletion_timestamp:
        change = "is being deleted"
    else:
        change = _node_change(pod, then, now) if isinstance(then, Node) and isinstance(now, Node) else ""
    return change and f'{type(then).__name__.lower()} "{then.name}" {change}'


def _node_change(pod: PodInfo, then: Node, now: Node) -> str:
    tolerations, offered = pod.spec.tolerations, now.status.allocatable
    if now.spec.unschedulable and not then.spec.unschedulable and CORDON.blocks(tolerations):
        return "was cordoned"
    for taint in now.spec.taints:
        if taint not in then.spec.taints and taint.blocks(tolerations):
            return f"got the taint {taint}"
    if now.metadata.labels != then.metadata.labels and _minds_labels(pod, then, now):
        return "has other labels now"
    for name in "pods", *pod.requests:
        before = then.status.allocatable.get(name)
        if before and (name not in offered or offered[name].nano < before.nano):
            return f"offers less {name} now"
    return ""


def _minds_labels(pod: PodInfo, then: Node, now: Node) -> bool:
    """Only plugins know which labels its volumes, devices and neighbours depend on, so any may matter."""
    spec, before, after = pod.spec, then.metadata.labels, now.metadata.labels
    if spec.accepts_node(now.name, before) and not spec.accepts_node(now.name, after):
        return True
    ties = (
        spec.resource_claims,
        spec.topology_spread_constraints,
        spec.affinity.pod_affinity.required,
        spec.affinity.pod_anti_affinity.required,
        *(volume.claim_name(pod.name) for volume in spec.volumes),
    )
    return any(ties) and not before.items() <= after.items()
