"""What happens to a pod, as a program that runs pods needs to hear it."""

import msgspec

from hostler.objects import AllocatedDevice, Document, Pod, to_data


class PodEvent(msgspec.Struct, frozen=True, gc=False):
    """`pod` is as it was then. To go on after this event, pass its `cursor` to `Service.events`."""

    pod: Pod
    cursor: str


class PodBound(PodEvent, frozen=True, gc=False):
    """The pod has its node, and the `devices` of its claims."""

    node_name: str
    devices: tuple[AllocatedDevice, ...] = ()


class PodUnschedulable(PodEvent, frozen=True, gc=False):
    """The pod stays pending. This event is repeated only when its `message` changes."""

    reason: str
    message: str


class PodEvicted(PodEvent, frozen=True, gc=False):
    """A bound pod must stop. `reason` is that of its ``DisruptionTarget`` condition, or else ``Deleted``."""

    node_name: str
    reason: str
    message: str = ""


class PodLost(PodEvent, frozen=True, gc=False):
    """The pod's node has been deleted, or has been unreachable for longer than the pod tolerates."""

    node_name: str


class PodFinished(PodEvent, frozen=True, gc=False):
    """The pod has run to its end, and its room is free."""

    node_name: str
    succeeded: bool


class PodListing(msgspec.Struct, frozen=True):
    """The latest event of each pod that has had one. `cursor` goes on from here."""

    events: list[PodEvent]
    cursor: str


def as_json(event: PodEvent) -> Document:
    """Without the rest of the pod, whose annotations may be private."""
    fields = {name.removesuffix("_name"): value for name, value in msgspec.structs.asdict(event).items()}
    if isinstance(event, PodBound):
        fields["devices"] = [to_data(device) for device in event.devices]
    kind = type(event).__name__.removeprefix("Pod").lower()
    return {"type": kind, **fields, "pod": event.pod.key, "uid": event.pod.metadata.uid}
