"""Which gang a pod is in, and what that gang asks for, in any of the forms that `gang_reference` knows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hostler import PodInfo, PodTemplate, SnapshotView, Status
from hostler.objects import (
    GangReference,
    KaiPodGroup,
    NativePodGroup,
    Object,
    PodGroup,
    VolcanoPodGroup,
    gang_reference,
)

POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
NAME = "hostler/gang"
MIN_MEMBER = "hostler/gang-min-member"
TOPOLOGY_KEY = "hostler/gang-topology-key"

KINDS = (PodGroup, NativePodGroup, VolcanoPodGroup, KaiPodGroup)
"""The kinds of object that bear on a gang's rules."""

_KUEUE_COUNT = "kueue.x-k8s.io/pod-group-total-count"
_KUEUE_STARTS_EARLY = "kueue.x-k8s.io/pod-group-fast-admission"
_VOLCANO_COUNT = "scheduling.volcano.sh/group-min-member"
_COUNT_LABEL = "pod-group.scheduling.sigs.k8s.io/min-available"
_UNREADABLE = "hostler/unreadable"
_is_made_by_volcano = re.compile(r"podgroup-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").match


@dataclass(frozen=True, slots=True)
class Rules:
    minimum: int
    """It is 0 for a group whose pods do not wait for each other."""
    disrupted_whole: bool = False
    """Whether evicting one member means evicting all, even those above the minimum."""
    topology_keys: tuple[str, ...] = ()
    """All members must share their value of each of these node labels."""
    preferred_keys: tuple[str, ...] = ()
    """They should share their value of these, if they can."""


def gang_of(pod: PodTemplate) -> str | None:
    """The gang's ``namespace/name``."""
    reference = gang_reference(pod.labels, pod.annotations, pod.spec)
    return f"{pod.namespace}/{reference.name}" if reference else None


def group_object(snapshot: SnapshotView, pod: PodTemplate) -> Object | None:
    """The pod's PodGroup, of whichever of `KINDS` it names."""
    name, kind = _reference(pod)
    return snapshot.get(kind, f"{pod.namespace}/{name}") if kind else None


def check(pod: PodTemplate) -> Status | None:
    """Refuses a pod that was meant to be in a gang and would be placed alone."""
    annotations = pod.annotations
    if not annotations and NAME not in pod.labels:
        return None
    for key in annotations:
        if key.startswith(NAME) and key not in (NAME, MIN_MEMBER, TOPOLOGY_KEY):
            return Status.unresolvable(f"the annotation {key} is not {NAME}, {MIN_MEMBER} or {TOPOLOGY_KEY}")
    if gang_of(pod):
        return None
    if NAME in pod.labels:
        return Status.unresolvable(f"{NAME} must be an annotation, not a label")
    if POD_GROUP_LABEL in annotations:
        return Status.unresolvable(f"{POD_GROUP_LABEL} must be a label, not an annotation")
    if MIN_MEMBER in annotations or TOPOLOGY_KEY in annotations:
        return Status.unresolvable(f"the pod has a gang's settings but no {NAME} annotation")
    if _KUEUE_COUNT in annotations:
        return Status.unresolvable(f"the pod has {_KUEUE_COUNT} but no label kueue.x-k8s.io/pod-group-name")
    return None


def rules_of(snapshot: SnapshotView, gang: str, pods: Sequence[PodInfo]) -> Rules | Status:
    """From the gang's PodGroup, or else from the annotations of these members, which may be running."""
    group = group_object(snapshot, pods[0].template) if pods else snapshot.get(PodGroup, gang)
    notes = group.metadata.annotations if group else {}
    if _UNREADABLE in notes:
        return Status.unresolvable(f"this scheduler cannot read {notes[_UNREADABLE]} of PodGroup {gang}")
    keys = {notes[TOPOLOGY_KEY]} if TOPOLOGY_KEY in notes else _values(pods, TOPOLOGY_KEY)
    if len(keys) > 1:
        return Status.unresolvable(f"the pods of gang {gang} disagree on {TOPOLOGY_KEY}")
    keys.discard("")
    match group:
        case NativePodGroup(spec=spec):
            minimum = spec.scheduling_policy.gang.min_count if spec.scheduling_policy.gang else 0
            keys.update(each.key for each in spec.scheduling_constraints.topology)
            return Rules(minimum, spec.disruption_mode.all is not None, tuple(sorted(keys)))
        case KaiPodGroup():
            levels = group.spec.topology_constraint
            required, preferred = {*keys, levels.required_topology_level}, {levels.preferred_topology_level}
            minimum = max(1, group.spec.min_member)
            return Rules(minimum, False, tuple(sorted(required - {""})), tuple(preferred - {""}))
        case PodGroup() | VolcanoPodGroup():
            return Rules(max(1, group.spec.min_member), topology_keys=tuple(keys))
    size = _size_without_group(gang, pods)
    return size if isinstance(size, Status) else Rules(size, topology_keys=tuple(keys))


def _size_without_group(gang: str, pods: Sequence[PodInfo]) -> int | Status:
    name, kind = _reference(pods[0].template) if pods else GangReference("", PodGroup)
    if kind is PodGroup:
        size = _size(gang, pods, MIN_MEMBER) or _size(gang, pods, _COUNT_LABEL)
        return size or Status.unresolvable(
            f"gang {gang} has neither a PodGroup nor the annotation {MIN_MEMBER}"
        )
    if kind is None:
        if "true" in _values(pods, _KUEUE_STARTS_EARLY):  # such as a StatefulSet, whose pods come one by one
            return 1
        return _size(gang, pods, _KUEUE_COUNT) or Status.unresolvable(
            f"the pods of gang {gang} lack the annotation {_KUEUE_COUNT}"
        )
    # Volcano and KAI make a group for pods that name none. A dump need not have it.
    if kind is VolcanoPodGroup and _is_made_by_volcano(name):
        return _size(gang, pods, _VOLCANO_COUNT) or 1
    if kind is KaiPodGroup and len(pods) == 1 and name == f"pg-{pods[0].name}-{pods[0].uid}":
        return 1
    return Status.unresolvable(f"gang {gang} has no PodGroup in {kind.api_version.partition('/')[0]}")


def _size(gang: str, pods: Sequence[PodInfo], key: str) -> int | Status | None:
    sizes, place = _values(pods, key), "label" if key == _COUNT_LABEL else "annotation"
    if len(sizes) > 1:
        return Status.unresolvable(f"the pods of gang {gang} disagree on {key}")
    for size in sizes:
        if size.isascii() and size.isdigit() and len(size) < 10 and int(size) > 0:
            return int(size)
        return Status.unresolvable(f"the {place} {key} must be a whole number from 1 up, not {size!r}")
    return None


def _values(pods: Sequence[PodInfo], key: str) -> set[str]:
    marks = (pod.labels if key == _COUNT_LABEL else pod.annotations for pod in pods)
    return {each[key] for each in marks if key in each}


def check_forms(gang: str, pods: Sequence[PodInfo]) -> Status | None:
    """Refuses two schedulers' gangs of one name, as each would count the other's members."""
    if len({_reference(template).kind for template in {pod.template for pod in pods}}) > 1:
        return Status.unresolvable(f"the pods of gang {gang} declare it in different schedulers' forms")
    return None


def _reference(pod: PodTemplate) -> GangReference:
    return gang_reference(pod.labels, pod.annotations, pod.spec) or GangReference("", None)


def succeeded(snapshot: SnapshotView, gang: str, pods: Sequence[PodInfo]) -> int:
    """How many members have run to their end, and so count toward the minimum of these living ones.

    A name can be used again, as by each run of a CronJob. So those that share no controller with a living
    member are taken for an earlier run, if they are enough to have been one. Volcano counts them all.
    """
    done = snapshot.succeeded_members(gang)
    if not (done and pods) or _reference(pods[0].template).kind is VolcanoPodGroup:
        return len(done)
    owners = {pod.template.controller for pod in pods} - {None}
    own_count = sum(pod.metadata.controller in owners for pod in done)
    rules = rules_of(snapshot, gang, pods)
    return own_count if isinstance(rules, Status) or len(done) - own_count >= rules.minimum else len(done)
