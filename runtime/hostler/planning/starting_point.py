"""The objects with which a planner's world begins."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from hostler.objects import Condition, Node, Object, Pod, StatefulSet
from hostler.workloads.ownership import address_of, owner_address
from hostler.workloads.stateful_sets import is_ordered

_READY = Condition("Ready", "True")
_REMOVAL_TAINTS = "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"


def starting_point(objects: Iterable[Object]) -> Iterator[Object]:
    """A pod that is written as Running with no word on its readiness is ready.

    Loading makes all the replicas of an ordered StatefulSet at once. They are left for its controller to
    make.
    """
    objects = list(objects)
    ordered = {address_of(obj) for obj in objects if type(obj) is StatefulSet and is_ordered(obj)}
    for obj in objects:
        if type(obj) is Pod:
            status = obj.status
            if status.phase == "Running" and status.condition("Ready") is None:
                obj = replace(obj, status=replace(status, conditions=(*status.conditions, _READY)))
            elif ordered and not (status.phase or obj.spec.node_name) and owner_address(obj) in ordered:
                continue
        yield obj


def is_departing(node: Node) -> bool:
    """Whether it is being removed already."""
    return bool(node.metadata.deletion_timestamp) or any(
        taint.key in _REMOVAL_TAINTS for taint in node.spec.taints
    )


def has_no_execute(node: Node) -> bool:
    return any(taint.effect == "NoExecute" for taint in node.spec.taints)
