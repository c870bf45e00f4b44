"""Workloads whose template has a ``nodeName``. Their pods skip the scheduler, and can run nowhere else."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from hostler.objects import (
    Job,
    NodeSelector,
    NodeSelectorTerm,
    Object,
    Pod,
    ReplicaSet,
    ReplicationController,
    Requirement,
    StatefulSet,
    Toleration,
)

OWNER_KINDS: dict[str, type[Object]] = {
    kind.__name__: kind for kind in (Job, ReplicaSet, ReplicationController, StatefulSet)
}


def pinned_node(pod: Pod, objects_of: Callable[[type[Object]], Mapping[str, Any]]) -> str:
    """The node that the template of the pod's controller names. Empty if it names none, or is not known."""
    reference = pod.metadata.controller
    if reference is None or reference.kind not in OWNER_KINDS:
        return ""
    owner = objects_of(OWNER_KINDS[reference.kind]).get(pod.sibling_key(reference.name))
    if isinstance(owner, StatefulSet):
        return str((owner.spec.template.get("spec") or {}).get("nodeName") or "")
    return str(owner.spec.template.spec.node_name) if owner else ""


def waiting_for(node_name: str, pod: Pod) -> Pod:
    """The pod as a pending one that fits only this node.

    A real kubelet turns a pinned pod away until there is room. Here no kubelet looks, so a victim of
    preemption would take its room straight back.
    """
    spec, affinity = pod.spec, pod.spec.affinity
    only_there = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node_name,)),))
    node_affinity = replace(affinity.node_affinity, required=NodeSelector((only_there,)))
    affinity = replace(affinity, node_affinity=node_affinity)
    tolerations = tuple(dict.fromkeys((*spec.tolerations, Toleration("", "Exists", effect="NoSchedule"))))
    return replace(pod, spec=replace(spec, node_name="", affinity=affinity, tolerations=tolerations))
