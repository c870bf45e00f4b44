"""Warnings for fields that are misspelt or in the wrong place, which would otherwise be ignored in silence.

The valid fields of a record are those that it models, and those in `_UNMODELLED`. From them comes a
twin type that forbids all others, so msgspec clears a clean object without building it. Only one that
fails is walked as plain data.
"""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

import msgspec

from hostler import objects as o
from hostler.manifests.problems import printable
from hostler.objects.workloads import RollingUpdate, UpdateStrategy

_VOLUME_SOURCES = (
    "cephfs csi fc flexVolume flocker glusterfs nfs photonPersistentDisk quobyte scaleIO storageos"
)
_UNMODELLED: dict[type, str] = {
    o.ObjectMeta: "selfLink deletionGracePeriodSeconds managedFields clusterName",
    o.PodSpec: """ephemeralContainers restartPolicy terminationGracePeriodSeconds
        dnsPolicy dnsConfig serviceAccountName serviceAccount automountServiceAccountToken hostPID hostIPC
        shareProcessNamespace securityContext imagePullSecrets hostname hostnameOverride subdomain
        hostAliases readinessGates enableServiceLinks setHostnameAsFQDN evictionResponders""",
    o.Container: """command args workingDir envFrom env resizePolicy volumeMounts
        volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath
        terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce tty""",
    o.ContainerPort: "name",
    o.RestartRule: "exitCodes",
    o.ImageSource: "pullPolicy",
    o.Resources: "claims",
    o.Volume: f"{_VOLUME_SOURCES} configMap secret projected downwardAPI gitRepo",
    o.NodeSpec: "podCIDR podCIDRs providerID configSource externalID podPreemptionPolicy",
    o.NodeStatus: """phase conditions addresses daemonEndpoints volumesInUse volumesAttached config
        runtimeHandlers features""",
    o.Taint: "timeAdded",
    o.ReplicasSpec: "progressDeadlineSeconds rollbackTo",
    o.ReplicationControllerSpec: "minReadySeconds",
    o.DaemonSetSpec: "revisionHistoryLimit templateGeneration",
    o.StatefulSetSpec: "revisionHistoryLimit persistentVolumeClaimRetentionPolicy",
    o.JobSpec: """successPolicy maxFailedIndexes selector manualSelector
        ttlSecondsAfterFinished scheduling""",
    o.PersistentVolumeClaimSpec: "dataSource dataSourceRef",
    o.VolumeResources: "limits",
    o.PersistentVolumeSpec: f"{_VOLUME_SOURCES} persistentVolumeReclaimPolicy mountOptions",
    o.StorageClass: "parameters reclaimPolicy mountOptions allowVolumeExpansion",
    o.PriorityClass: "description",
    o.WorkloadPriorityClass: "description",
    o.Namespace: "spec",
    o.Device: "nodeAllocatableResourceMappings nodeAllocatableResources",
    o.DeviceAttribute: "bools ints strings versions",
    o.ResourceSliceSpec: "partitionTypeAttribute skipNodeOperations",
    o.HorizontalPodAutoscalerSpec: "metrics behavior targetCPUUtilizationPercentage",
    o.PodGroupSpec: "scheduleTimeoutSeconds",
    o.NativePodGroupSpec: "podGroupTemplateRef workloadRef",
    o.KaiPodGroupSpec: "parallelism completions backoffLimit markUnschedulable schedulingBackoff",
    o.LocalQueueSpec: "fairSharing",
    o.VolcanoQueueSpec: "extendClusters type",
    o.KaiQueueSpec: "displayName",
}
# Records that model so little of the real thing that an unknown field means nothing.
_UNCHECKED = {
    *(o.PodStatus, o.JobStatus, o.StatefulSetStatus, o.StorageStatus, o.DisruptionBudgetStatus),
    *(o.ResourceClaimStatus, o.ServiceSpec, o.CSIDriverSpec, o.CSISource, o.ObjectReference),
    *(o.AttachmentSource, o.CronJobStatus, o.ResourceQuotaStatus, o.NodeSystemInfo),
    *(o.ClusterQueueStatus, o.VolcanoQueueStatus),
}
_KEPT_WHOLE: dict[tuple[type, str], Any] = {
    (o.StatefulSetSpec, "template"): o.PodTemplateSpec,
    (o.StatefulSetSpec, "volumeClaimTemplates"): tuple[o.PersistentVolumeClaim, ...],
}
# Records in which any field, however new, bears on how many pods run and where.
_SCHEDULING_RECORDS = {
    *(o.Affinity, o.NodeAffinity, o.PodAffinity, o.PodAffinityTerm, o.WeightedPodAffinityTerm),
    *(o.NodeSelector, o.NodeSelectorTerm, o.PreferredSchedulingTerm, o.LabelSelector, o.Requirement),
    *(o.Toleration, o.Taint, o.TopologySpreadConstraint, o.SchedulingGate, o.RuntimeScheduling),
    *(o.Resources, o.PodResourceClaim, o.DeviceRequest, o.ExactDeviceRequest, o.DeviceConstraint),
    *(UpdateStrategy, RollingUpdate, o.ResourceQuotaSpec, o.LimitRangeSpec, o.LimitRangeItem),
}
_SCHEDULING_WORDS = re.compile(
    "affin|schedul|node|topolog|spread|tolerat|taint|priorit|preempt|placement|selector"
    "|resource|request|^limit|cpu|gpu|memory|claim|class|replica|parallel|strategy|surge|unavailable",
    re.IGNORECASE,
)

Fields = dict[str, tuple[type | None, bool]]
"""By name: the record that the field holds, if any, and whether it holds a list of them."""


class UnknownField(NamedTuple):
    """It `is_mistake` if it is a near miss of a field, or one that scheduling reads in the wrong place. Any
    other may come from a newer Kubernetes."""

    path: str
    advice: str
    is_mistake: bool
    bears_on_scheduling: bool


def is_spelt_right(record: type, text: bytes | msgspec.Raw, skip_spec: bool = False) -> bool:
    """True only if Kubernetes has every field in it."""
    try:
        _strict_decoder(record, skip_spec).decode(text)
    except msgspec.ValidationError:
        return False
    return True


def misspellings(kind: type[o.Object], text: msgspec.Raw, *, skip_spec: bool = False) -> list[str]:
    """A warning for each field that Kubernetes does not have, with the likely name or place."""
    if is_spelt_right(kind, text, skip_spec):
        return []
    try:
        data = msgspec.json.decode(text)
    except msgspec.ValidationError:  # a number out of range, in a field that nothing reads
        return []
    if skip_spec:
        data.pop("spec", None)
    return [f"{each.path} is not a field, and is ignored{each.advice}" for each in unknown_fields(kind, data)]


def unknown_fields(record: type, data: object, prefix: str = "") -> Iterator[UnknownField]:
    return _walk(data, [(prefix, record)])


@cache
def _modelled(record: type) -> Fields:
    fields: Fields = {}
    for field in msgspec.structs.fields(record):
        shape = _KEPT_WHOLE.get((record, field.encode_name), field.type)
        inner = shape if get_origin(shape) is dict else next(iter(get_args(shape)), shape)
        checked = isinstance(inner, type) and issubclass(inner, msgspec.Struct) and inner not in _UNCHECKED
        fields[field.encode_name] = inner if checked else None, get_origin(shape) is tuple
    return fields


@cache
def _valid(record: type) -> Fields:
    envelope = " apiVersion kind status" if issubclass(record, o.Object) else ""
    return dict.fromkeys((_UNMODELLED.get(record, "") + envelope).split(), (None, False)) | _modelled(record)


@cache
def _strict(record: type, skip_spec: bool = False) -> Any:
    fields = []
    for name, (inner, many) in _valid(record).items():
        shape: Any = msgspec.Raw
        if inner is not None and not (skip_spec and name == "spec"):
            shape = (list.__class_getitem__(_strict(inner)) if many else _strict(inner)) | None
        fields.append((name, shape, None))
    return msgspec.defstruct(record.__name__, fields, forbid_unknown_fields=True, gc=False)


@cache
def _strict_decoder(kind: type, skip_spec: bool) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_strict(kind, skip_spec))


def _walk(data: object, trail: list[tuple[str, type]]) -> Iterator[UnknownField]:
    """`trail` has the path and type of each record from the object down to `data`."""
    if not isinstance(data, dict):
        return
    path, record = trail[-1]
    for name, value in data.items():
        if name not in _valid(record):
            if value is not None and not name.startswith(("x-", ".")):  # places to park YAML anchors
                yield UnknownField(
                    printable(path + name),
                    _advice(name, trail),
                    bool(_near_miss(name, record) or _homes(name, trail, _modelled))
                    or _is_bare_resource(name, record),
                    record in _SCHEDULING_RECORDS or bool(_SCHEDULING_WORDS.search(name)),
                )
        elif inner := _valid(record)[name][0]:
            items = enumerate(value) if isinstance(value, list) else [(None, value)]
            for index, item in items:
                step = name if index is None else f"{name}[{index}]"
                yield from _walk(item, [*trail, (f"{path}{step}.", inner)])


def _near_miss(name: str, record: type) -> str:
    here = {field.lower(): field for field in _valid(record)}
    return next((here[each] for each in get_close_matches(name.lower(), here, n=1, cutoff=0.85)), "")


def _is_bare_resource(name: str, record: type) -> bool:
    """Whether it belongs under ``requests`` or ``limits``."""
    return record is o.Resources and (name in ("cpu", "memory", "ephemeral-storage") or "/" in name)


def _advice(name: str, trail: list[tuple[str, type]]) -> str:
    if meant := _near_miss(name, trail[-1][1]):
        return f"; did you mean {meant!r}?"
    if homes := _homes(name, trail, _valid):
        return f"; did you mean {' or '.join(homes[:2])}?"
    if _is_bare_resource(name, trail[-1][1]):
        return f"; did you mean {trail[-1][0]}requests.{printable(name)}?"
    here = {field.lower(): field for field in _valid(trail[-1][1])}
    close = [field for field in here if field.startswith(name.lower())] or get_close_matches(
        name.lower(), here
    )
    return f"; did you mean {here[close[0]]!r}?" if close else ""


def _homes(name: str, trail: list[tuple[str, type]], fields_of: Callable[[type], Fields]) -> list[str]:
    """The nearest places, up or down from here, that do have a field of this name."""
    above, seen = trail[:-1], {trail[-1][1]}
    ring = trail[-1:]
    while ring:
        ring = [
            (f"{path}{field}{'[]' if many else ''}.", inner)
            for path, record in ring
            for field, (inner, many) in _modelled(record).items()
            if inner is not None
        ]
        ring = [place for place in ring + above[-1:] if place[1] not in seen]
        above = above[:-1]
        seen.update(record for _, record in ring)
        if homes := [path + name for path, record in ring if name in fields_of(record)]:
            return homes
    return []
