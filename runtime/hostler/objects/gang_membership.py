"""The ways in which a pod names its gang. Of several, the first in the table counts."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from hostler.objects.meta import Object
from hostler.objects.pod import Pod, PodSpec, SchedulingGroup
from hostler.objects.pod_groups import KaiPodGroup, NativePodGroup, PodGroup, VolcanoPodGroup

HOSTLER_GANG, KUEUE_GANG = "hostler/gang", "kueue.x-k8s.io/pod-group-name"
HOSTLER_MIN_MEMBER = "hostler/gang-min-member"
POD_GROUP_LABEL, VOLCANO_GANG = "scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name"

_FORMS: tuple[tuple[Literal["labels", "annotations"], str, type[Object] | None], ...] = (
    ("labels", POD_GROUP_LABEL, PodGroup),
    ("labels", "pod-group.scheduling.sigs.k8s.io", PodGroup),
    ("labels", "pod-group.scheduling.sigs.k8s.io/name", PodGroup),
    ("annotations", HOSTLER_GANG, PodGroup),
    ("labels", KUEUE_GANG, None),
    ("annotations", KUEUE_GANG, None),
    ("annotations", VOLCANO_GANG, VolcanoPodGroup),
    ("annotations", "pod-group-name", KaiPodGroup),
)
"""``spec.schedulingGroup`` goes before them all. The last two are also given to pods that are in no gang."""
_LABELS, _ANNOTATIONS = (
    frozenset(key for place, key, _ in _FORMS if place == each) for each in ("labels", "annotations")
)
GANG_KEYS = _LABELS | _ANNOTATIONS
GROUP_KINDS = (PodGroup, NativePodGroup, VolcanoPodGroup, KaiPodGroup)


class GangReference(NamedTuple):
    """A gang's name within the pod's namespace, and the kind of object that describes it. Kueue has none."""

    name: str
    kind: type[Object] | None


def gang_reference(
    labels: Mapping[str, str], annotations: Mapping[str, str], spec: PodSpec
) -> GangReference | None:
    """The gang that a pod with these parts is in."""
    if spec.scheduling_group is not None and spec.scheduling_group.pod_group_name:
        return GangReference(spec.scheduling_group.pod_group_name, NativePodGroup)
    if _LABELS.isdisjoint(labels) and _ANNOTATIONS.isdisjoint(annotations):
        return None
    for place, key, kind in _FORMS:
        if name := (labels if place == "labels" else annotations).get(key):
            return GangReference(name, kind)
    return None


def gang_of(pod: Pod) -> GangReference | None:
    return gang_reference(pod.metadata.labels, pod.metadata.annotations, pod.spec)


def in_gang(pod: Pod, name: str) -> Pod:
    """The member, moved to the gang of this name wherever it names its own."""
    meta, spec = pod.metadata, pod.spec
    if (old := gang_of(pod)) is None:
        return pod
    labels, notes = (
        marks | {key: name for key in keys if marks.get(key) == old.name}
        for marks, keys in ((meta.labels, _LABELS), (meta.annotations, _ANNOTATIONS))
    )
    if old.kind is NativePodGroup:
        spec = replace(spec, scheduling_group=SchedulingGroup(name))
    return replace(pod, metadata=replace(meta, labels=labels, annotations=notes), spec=spec)


def is_succeeded_member(pod: Pod) -> bool:
    """Whether it has done its part in a gang. One that is being deleted may only have exited when told to."""
    return (
        pod.status.phase == "Succeeded" and not pod.metadata.deletion_timestamp and gang_of(pod) is not None
    )
