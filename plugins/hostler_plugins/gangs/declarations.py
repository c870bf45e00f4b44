"""Which gang a pod is in, and what that gang asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

from hostler import PodInfo, PodTemplate, SnapshotView, Status
from hostler.objects import PodGroup

POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
NAME = "hostler/gang"
MIN_MEMBER = "hostler/gang-min-member"
TOPOLOGY_KEY = "hostler/gang-topology-key"

KINDS = (PodGroup,)
"""The kinds of object that bear on a gang's rules."""


@dataclass(frozen=True, slots=True)
class Rules:
    minimum: int
    disrupted_whole: bool = False
    """Whether evicting one member means evicting all, even those above the minimum."""
    topology_keys: tuple[str, ...] = ()
    """All members must share their value of each of these node labels."""


def gang_of(pod: PodTemplate) -> str | None:
    """The gang's ``namespace/name``."""
    if POD_GROUP_LABEL not in pod.labels and NAME not in pod.annotations:
        return None
    name = pod.labels.get(POD_GROUP_LABEL) or pod.annotations.get(NAME)
    return f"{pod.namespace}/{name}" if name else None


def bears_on(changed: object, gang: str | None) -> bool:
    """Whether a change to this object, which is of one of ``KINDS``, may change the gang's rules."""
    return isinstance(changed, PodGroup) and changed.key == gang


def check(pod: PodTemplate) -> Status | None:
    """Refuses a pod that was meant to be in a gang and would be placed alone."""
    annotations = pod.annotations
    if not annotations and NAME not in pod.labels:
        return None
    for key in annotations:
        if key.startswith(NAME) and key not in (NAME, MIN_MEMBER, TOPOLOGY_KEY):
            return Status.unresolvable(f"the annotation {key} is not {NAME}, {MIN_MEMBER} or {TOPOLOGY_KEY}")
    if NAME in pod.labels and not gang_of(pod):
        return Status.unresolvable(f"{NAME} must be an annotation, not a label")
    if (MIN_MEMBER in annotations or TOPOLOGY_KEY in annotations) and not gang_of(pod):
        return Status.unresolvable(f"the pod has a gang's settings but no {NAME} annotation")
    return None


def rules_of(snapshot: SnapshotView, gang: str, pods: Sequence[PodInfo]) -> Rules | Status:
    """From the gang's PodGroup, or else from the annotations of these members, which may be running."""
    group = snapshot.get(PodGroup, gang)
    keys = {pod.annotations[TOPOLOGY_KEY] for pod in pods if TOPOLOGY_KEY in pod.annotations}
    sizes = {pod.annotations[MIN_MEMBER] for pod in pods if MIN_MEMBER in pod.annotations}
    if group is not None:
        sizes = {str(max(1, group.spec.min_member))}
        keys = (
            {group.metadata.annotations[TOPOLOGY_KEY]} if TOPOLOGY_KEY in group.metadata.annotations else keys
        )
    if not sizes:
        return Status.unresolvable(f"gang {gang} has neither a PodGroup nor the annotation {MIN_MEMBER}")
    if len(sizes) > 1 or len(keys) > 1:
        return Status.unresolvable(
            f"the pods of gang {gang} disagree on {MIN_MEMBER if len(sizes) > 1 else TOPOLOGY_KEY}"
        )
    size = sizes.pop()
    if not (size.isascii() and size.isdigit() and len(size) < 10 and int(size) > 0):
        return Status.unresolvable(
            f"the annotation {MIN_MEMBER} must be a whole number from 1 up, not {size!r}"
        )
    return Rules(int(size), topology_keys=tuple(keys - {""}))


def succeeded(snapshot: SnapshotView, gang: str) -> int:
    """How many members have run to their end, and so count toward the minimum. The snapshot holds none."""
    return 0
