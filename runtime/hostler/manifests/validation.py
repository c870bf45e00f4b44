"""The API server's checks on the fields that scheduling reads.

One walk visits every record in an object. It checks quantities, ranges and choices from the tables
here, then calls the record's own rule. Faults are raised as `FieldError`.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import msgspec
import msgspec.inspect

from hostler import objects as o
from hostler.errors import InputError, did_you_mean
from hostler.manifests import limits
from hostler.manifests.peer_rules import PEER_RULES
from hostler.manifests.problems import FieldError
from hostler.manifests.rules import RULES, check_labels, check_resource_name

_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?")
_NAME_RULE = "at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end"
_SHOWN_FIELDS = ("name", "key", "driver", "pool", "device")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_PREEMPTION = ("PreemptLowerPriority", "Never")
_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
_SCOPES = (
    *("Terminating", "NotTerminating", "BestEffort", "NotBestEffort"),
    *("PriorityClass", "CrossNamespacePodAffinity", "VolumeAttributesClass"),
)
_STOP_POLICIES = ("None", "Hold", "HoldAndDrain")
_COUNT, _POSITIVE, _INT32 = range(2**31), range(1, 2**31), range(-(2**31), 2**31)
_MAX_CPU_NANO = limits.MAX_AMOUNT * 10**6  # no resource has a lower limit
_IMAGE_SIZES = range(-1, 2**63)
_REPLICAS = range(limits.MAX_MADE_OBJECTS + 1)

_ALLOWED: dict[type, dict[str, range | tuple[str, ...]]] = {
    o.Taint: {"effect": (*_EFFECTS, "None")},
    o.Toleration: {"effect": _EFFECTS, "operator": ("Equal", "Exists", "Gt", "Lt")},
    o.Container: {"restart_policy": ("Always", "Never", "OnFailure")},
    o.ContainerPort: {
        "protocol": ("TCP", "UDP", "SCTP", ""),
        "host_port": range(65536),
        "container_port": range(65536),
    },
    o.ContainerImage: {"size_bytes": _IMAGE_SIZES},
    o.PodSpec: {"priority": _INT32, "preemption_policy": _PREEMPTION},
    o.PodStatus: {"phase": ("Pending", "Running", "Succeeded", "Failed", "Unknown")},
    o.PriorityClass: {"value": _INT32, "preemption_policy": _PREEMPTION},
    o.Requirement: {"operator": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")},
    o.PreferredSchedulingTerm: {"weight": range(1, 101)},
    o.WeightedPodAffinityTerm: {"weight": range(1, 101)},
    o.TopologySpreadConstraint: {
        "max_skew": _POSITIVE,
        "min_domains": _POSITIVE,
        "when_unsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
        "node_affinity_policy": ("Honor", "Ignore"),
        "node_taints_policy": ("Honor", "Ignore"),
    },
    o.ReplicasSpec: {"replicas": _REPLICAS},
    o.ReplicationControllerSpec: {"replicas": _REPLICAS},
    o.StatefulSetSpec: {"replicas": _REPLICAS, "pod_management_policy": ("OrderedReady", "Parallel")},
    o.UpdateStrategy: {"type": ("RollingUpdate", "OnDelete", "Recreate")},
    o.PodOS: {"name": ("linux", "windows")},
    o.PodFailureRule: {"action": ("FailJob", "FailIndex", "Ignore", "Count")},
    o.ExitCodePattern: {"operator": ("In", "NotIn")},
    o.CronJobSpec: {"concurrency_policy": ("Allow", "Forbid", "Replace")},
    o.ResourceQuotaSpec: {"scopes": _SCOPES},
    o.ScopeRequirement: {"scope_name": _SCOPES, "operator": ("In", "NotIn", "Exists", "DoesNotExist")},
    o.Ordinals: {"start": _COUNT},
    o.JobSpec: {
        "parallelism": _REPLICAS,
        "completions": _COUNT,
        "backoff_limit": _COUNT,
        "backoff_limit_per_index": _COUNT,
        "completion_mode": ("NonIndexed", "Indexed"),
    },
    o.PersistentVolumeClaimSpec: {"access_modes": _ACCESS_MODES, "volume_mode": ("Filesystem", "Block")},
    o.PersistentVolumeSpec: {"access_modes": _ACCESS_MODES, "volume_mode": ("Filesystem", "Block")},
    o.StorageClass: {"volume_binding_mode": ("Immediate", "WaitForFirstConsumer")},
    o.VolumeCount: {"count": _COUNT},
    o.ExactDeviceRequest: {"allocation_mode": ("ExactCount", "All"), "count": _COUNT},
    o.DisruptionBudgetSpec: {"unhealthy_pod_eviction_policy": ("IfHealthyBudget", "AlwaysAllow")},
    o.HorizontalPodAutoscalerSpec: {"min_replicas": _REPLICAS, "max_replicas": _POSITIVE},
    o.PodGroupSpec: {"min_member": _COUNT},
    o.GangPolicy: {"min_count": _POSITIVE},
    o.VolcanoPodGroupSpec: {"min_member": _COUNT},
    o.KaiPodGroupSpec: {"min_member": _COUNT, "preemptibility": ("preemptible", "non-preemptible")},
    o.ClusterQueueSpec: {
        "queueing_strategy": ("StrictFIFO", "BestEffortFIFO"),
        "stop_policy": _STOP_POLICIES,
    },
    o.ClusterQueuePreemption: {
        "reclaim_within_cohort": ("Never", "LowerPriority", "Any"),
        "within_cluster_queue": ("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
    },
    o.BorrowWithinCohort: {"policy": ("Never", "LowerPriority")},
    o.LocalQueueSpec: {"stop_policy": _STOP_POLICIES},
    o.VolcanoQueueSpec: {"weight": _COUNT, "dequeue_strategy": ("fifo", "traverse")},
}

Check = Callable[[Any], None]
_Plan = tuple[list[tuple[str, str, object, Check]], Check | None]


def validate(record: msgspec.Struct) -> None:
    """Check an object or any part of one."""
    _check_by(_plan(type(record)), record, None)


def validate_changes(record: msgspec.Struct, valid: msgspec.Struct, names: tuple[str, ...]) -> None:
    """As `validate`, for a record that differs from a `valid` one in no other fields than these."""
    _check_by(_plan_for(type(record), names), record, valid)


def _check_by(plan: _Plan, record: msgspec.Struct, valid: msgspec.Struct | None) -> None:
    fields, rule = plan
    for name, wire_name, default, check in fields:
        value = getattr(record, name)
        if value is not (default if valid is None else getattr(valid, name)) and value != default:
            try:
                check(value)
            except FieldError as error:
                raise error.under(wire_name) from None
    if rule is not None:
        rule(record)


def validate_identity(metadata: o.ObjectMeta) -> None:
    """Check the name, namespace and labels of a top-level object."""
    if not _is_name(metadata.name):
        if metadata.name or not _is_name(f"{metadata.generate_name}x"):
            raise FieldError("metadata.name", f"must be {_NAME_RULE}")
        if not metadata.generate_name:
            raise FieldError("metadata.name", "missing")
    if metadata.namespace and not _is_namespace(metadata.namespace):
        raise FieldError("metadata.namespace", f"must be {_NAME_RULE}")
    if metadata.labels:
        check_labels(metadata.labels, "metadata.labels")


def check_namespace(name: str | None) -> None:
    """Raises InputError if it is given, and no object could be in it."""
    if name and not _is_namespace(name):
        raise InputError(f"the namespace {name!r} is not valid: it must be {_NAME_RULE}")


_is_name = _NAME.fullmatch
_is_namespace = lru_cache(maxsize=4096)(_is_name)


@cache
def _plan(record: type) -> _Plan:
    fields = []
    for field in msgspec.structs.fields(record):
        allowed = _ALLOWED.get(record, {}).get(field.name)
        check = _one_of(allowed) if allowed else _check_for(msgspec.inspect.type_info(field.type))
        if check is None and field.type is str and field.name.endswith(_SHOWN_FIELDS):
            check = _check_printable
        if check is not None:
            default = {} if field.default_factory is dict else field.default
            fields.append((field.name, field.encode_name, default, check))
    return fields, RULES.get(record) or PEER_RULES.get(record)


@cache
def _plan_for(record: type, names: tuple[str, ...]) -> _Plan:
    fields, rule = _plan(record)
    return [field for field in fields if field[0] in names], rule


def _check_for(shape: msgspec.inspect.Type) -> Check | None:
    """How to check a value of this type, or None if nothing in it can be wrong."""
    match shape:
        case msgspec.inspect.StructType(cls=record):
            return validate if any(_plan(record)) else None
        case msgspec.inspect.CustomType():
            return _check_quantity
        case msgspec.inspect.UnionType(types=types):
            return _check_for(types[0])
        case msgspec.inspect.DictType(value_type=msgspec.inspect.CustomType()):
            return _check_resources
        case msgspec.inspect.VarTupleType(item_type=msgspec.inspect.StructType(cls=o.ContainerImage)):
            return _check_images
        case msgspec.inspect.DictType(value_type=item) | msgspec.inspect.VarTupleType(item_type=item):
            check = _check_for(item)
            return check and _each(check)
    return None


def _each(check: Check) -> Check:
    def check_items(items: tuple[Any, ...] | dict[str, Any]) -> None:
        for index, item in items.items() if isinstance(items, dict) else enumerate(items):
            try:
                check(item)
            except FieldError as error:
                raise error.under(f"[{index}]") from None

    return check_items


def _check_images(images: tuple[o.ContainerImage, ...]) -> None:
    """A node lists dozens, and only their sizes can be wrong."""
    sizes = [image.size_bytes for image in images]
    if min(sizes, default=0) not in _IMAGE_SIZES or max(sizes, default=0) not in _IMAGE_SIZES:
        _each(validate)(images)


def _one_of(allowed: range | tuple[str, ...]) -> Check:
    def check(value: Any) -> None:
        if isinstance(value, tuple):
            _each(check)(value)
        elif value not in allowed:
            if isinstance(allowed, range):
                raise FieldError("", f"{value} is outside the limits of {allowed[0]:,} to {allowed[-1]:,}")
            raise FieldError(
                "", f"{value[:64]!r} is not valid{did_you_mean(value[:64], filter(None, allowed))}"
            )

    return check


def _check_printable(text: str) -> None:
    if not text.isprintable():
        raise FieldError("", f"{text!r} holds control codes")


def _check_quantity(amount: o.Quantity, unit_nano: int = 10**9) -> None:
    if amount.nano < 0:
        raise FieldError("", f"{amount} is negative")
    if amount.nano > limits.MAX_AMOUNT * unit_nano:
        unit = "thousandths" if unit_nano < 10**9 else "units (about 9.2E, or 8Ei)"
        raise FieldError("", f"{amount} is beyond the limit of 2^63 - 1 {unit}")


def _check_resources(resources: o.ResourceList) -> None:
    for name, amount in resources.items():
        if name in ("cpu", "memory") and 0 <= amount.nano <= _MAX_CPU_NANO:
            continue
        try:
            check_resource_name(name)
            _check_quantity(amount, 10**6 if name == "cpu" else 10**9)
        except FieldError as error:
            raise error.under(f"[{name}]") from None
