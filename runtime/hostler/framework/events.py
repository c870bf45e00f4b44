"""Changes in the cluster that may help a parked pod."""

import enum
from collections.abc import Iterator

import msgspec

from hostler.objects import Node, Object
from hostler.snapshot.pod_info import PodInfo


class Event(enum.Enum):
    """What can happen to nodes and to placed pods. For other objects, the kind itself names the event."""

    NODE_ADDED = enum.auto()
    NODE_REMOVED = enum.auto()
    NODE_LABELS = enum.auto()
    NODE_ANNOTATIONS = enum.auto()
    NODE_TAINTS = enum.auto()
    """Also cordoning and uncordoning."""
    NODE_ALLOCATABLE = enum.auto()
    """Also the features that its kubelet declares."""
    POD_ADDED = enum.auto()
    POD_REMOVED = enum.auto()
    """Also a pod that finished, a failed binding, and a nomination that was dropped."""
    POD_CHANGED = enum.auto()
    """Its labels, annotations or size changed, or it began to terminate."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and every placed pod is an event


class Change(msgspec.Struct, frozen=True, gc=False):
    """What `Plugin.could_help` is asked about. `old` and `new` are None where there was, or is, no object.

    `node` is the node that changed, or that the pod is or was on, as it is now; None if it is absent.
    """

    event: Event | type[Object]
    old: Object | None
    new: Object | None
    node: Node | None = None


def node_changes(old: Node | None, new: Node | None) -> Iterator[Change]:
    if old is None or new is None:
        if old is not new:
            yield Change(Event.NODE_ADDED if new else Event.NODE_REMOVED, old, new, new)
        return
    for event, differs in (
        (Event.NODE_LABELS, old.metadata.labels != new.metadata.labels),
        (Event.NODE_ANNOTATIONS, old.metadata.annotations != new.metadata.annotations),
        (Event.NODE_TAINTS, old.spec != new.spec),
        (Event.NODE_ALLOCATABLE, _offers(old) != _offers(new)),
    ):
        if differs:
            yield Change(event, old, new, new)


def _offers(node: Node) -> object:
    return node.status.allocatable, node.status.declared_features


def pod_changed(old: PodInfo, new: PodInfo) -> bool:
    """Whether an update is more than one of status, and so could alter a decision."""
    before, after = old.pod, new.pod
    return (
        old.template is not new.template
        or bool(before.metadata.deletion_timestamp) != bool(after.metadata.deletion_timestamp)
        or before.status.resource_claim_statuses != after.status.resource_claim_statuses
    )
