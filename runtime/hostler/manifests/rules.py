"""The checks that look at several fields of a record, or at the form of a string."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import combinations
from typing import Any

from hostler import objects as o
from hostler.errors import did_you_mean
from hostler.manifests.problems import FieldError
from hostler.objects.node import decimal_integer

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_is_key = lru_cache(maxsize=4096)(re.compile(rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_WORD}").fullmatch)
_is_value = re.compile(rf"(?:{_WORD})?").fullmatch
_is_share = re.compile(r"(100|[0-9]{1,2})%").fullmatch
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_LIMIT_TYPES = ("Container", "Pod", "PersistentVolumeClaim")
_MAX_REMEMBERED_LABELS = 8192
_valid_labels: set[tuple[str, str]] = set()


def check_labels(labels: Mapping[str, str], field: str) -> None:
    for label in labels.items():
        if label in _valid_labels:
            continue
        key, value = label
        if not _is_key(key):
            raise FieldError(f"{field}[{key}]", f"after any 'prefix/', a key must be {_WORD_RULE}")
        if not _is_value(value):
            raise FieldError(f"{field}[{key}]", f"{value[:80]!r} must be {_WORD_RULE}")
        if len(_valid_labels) >= _MAX_REMEMBERED_LABELS:
            _valid_labels.clear()
        _valid_labels.add(label)


def check_resource_name(name: str) -> None:
    if not _is_key(name):
        raise FieldError("", f"after any 'prefix/', a resource's name must be {_WORD_RULE}")


def check_key(key: str, field: str) -> None:
    if not _is_key(key):
        raise FieldError(field, f"after any 'prefix/', {key[:80]!r} must be {_WORD_RULE}")


def _resources(resources: o.Resources) -> None:
    for field, amounts in (("requests", resources.requests), ("limits", resources.limits)):
        for name in amounts:
            if name not in _NATIVE_RESOURCES and "/" not in name and not name.startswith("hugepages-"):
                meant = "nvidia.com/gpu" if "gpu" in name.lower() else name  # or 'cpu' would be nearest
                advice = did_you_mean(meant, (*_NATIVE_RESOURCES, "nvidia.com/gpu"))
                raise FieldError(f"{field}[{name}]", f"not a resource, as it has no 'vendor/' prefix{advice}")
    for name, limit in resources.limits.items():
        if (request := resources.requests.get(name, limit)).nano > limit.nano:
            raise FieldError(f"requests[{name}]", f"{request} is above the limit of {limit}")


def _pod_spec(spec: o.PodSpec) -> None:
    if not spec.containers:
        raise FieldError("containers", "missing; a pod needs at least one")
    if spec.node_name and spec.scheduling_gates:
        raise FieldError("nodeName", "cannot be set until all schedulingGates are gone")
    if spec.resources.requests or spec.resources.limits:
        _pod_level(spec.resources)
    if spec.node_selector:
        check_labels(spec.node_selector, "nodeSelector")


def _pod_level(resources: o.Resources) -> None:
    for field, amounts in (("requests", resources.requests), ("limits", resources.limits)):
        for name in amounts:
            if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
                raise FieldError(f"resources.{field}[{name}]", "only a container can ask for this")


def _limit_range_item(item: o.LimitRangeItem) -> None:
    if item.type not in _LIMIT_TYPES and "/" not in item.type:
        raise FieldError("type", f"{item.type[:64]!r} is not valid{did_you_mean(item.type, _LIMIT_TYPES)}")
    if item.type == "Pod" and (item.default or item.default_request):
        raise FieldError("default" if item.default else "defaultRequest", "only a Container has defaults")
    if item.type == "PersistentVolumeClaim" and "storage" not in item.min | item.max:
        raise FieldError("", "needs a min or a max for storage")
    rising = {
        "min": item.min,
        "defaultRequest": item.default_request,
        "default": item.default,
        "max": item.max,
    }
    for (low_field, lows), (high_field, highs) in combinations(rising.items(), 2):
        for name, low in lows.items():
            if low > highs.get(name, low):
                raise FieldError(f"{low_field}[{name}]", f"{low} is above the {high_field} of {highs[name]}")
    for name, ratio in item.max_limit_request_ratio.items():
        if ratio.milli < 1000:
            raise FieldError(f"maxLimitRequestRatio[{name}]", f"{ratio} is below 1")


def _pod_claim(claim: o.PodResourceClaim) -> None:
    if bool(claim.resource_claim_name) == bool(claim.resource_claim_template_name):
        raise FieldError("", "needs exactly one of resourceClaimName and resourceClaimTemplateName")


def _toleration(toleration: o.Toleration) -> None:
    if not toleration.key and toleration.operator != "Exists":
        raise FieldError("operator", "must be Exists when there is no key")
    if toleration.value and toleration.operator == "Exists":
        raise FieldError("value", "must be empty when the operator is Exists")
    if toleration.operator in ("Gt", "Lt") and decimal_integer(toleration.value) is None:
        raise FieldError("value", f"must be a 64-bit integer when the operator is {toleration.operator}")


def _device_tolerations(request: o.ExactDeviceRequest) -> None:
    for position, toleration in enumerate(request.tolerations):
        if toleration.operator in ("Gt", "Lt"):
            raise FieldError(f"tolerations[{position}].operator", "must be Equal or Exists for a device")


def _requirement(requirement: o.Requirement) -> None:
    check_key(requirement.key, "key")
    operator, count = requirement.operator, len(requirement.values)
    if operator in ("In", "NotIn") and count == 0:
        raise FieldError("values", f"{operator} needs at least one")
    if operator in ("Exists", "DoesNotExist") and count > 0:
        raise FieldError("values", f"{operator} takes none")
    if operator in ("Gt", "Lt") and count != 1:
        raise FieldError("values", f"{operator} needs exactly one")


def _label_selector(selector: o.LabelSelector) -> None:
    check_labels(selector.match_labels, "matchLabels")
    for index, requirement in enumerate(selector.match_expressions):
        if requirement.operator in ("Gt", "Lt"):
            raise FieldError(f"matchExpressions[{index}].operator", "Gt and Lt select only nodes")


def _node_selector(selector: o.NodeSelector) -> None:
    if not selector.node_selector_terms:
        raise FieldError("nodeSelectorTerms", "missing; at least one is needed")


def _node_selector_term(term: o.NodeSelectorTerm) -> None:
    for index, field in enumerate(term.match_fields):
        if field.key != "metadata.name" or field.operator not in ("In", "NotIn") or len(field.values) != 1:
            raise FieldError(f"matchFields[{index}]", "must be metadata.name, In or NotIn, and one value")


def _spread(constraint: o.TopologySpreadConstraint) -> None:
    check_key(constraint.topology_key, "topologyKey")
    if constraint.min_domains is not None and constraint.when_unsatisfiable != "DoNotSchedule":
        raise FieldError("minDomains", "needs whenUnsatisfiable: DoNotSchedule")


def _budget(spec: o.DisruptionBudgetSpec) -> None:
    if spec.min_available is not None and spec.max_unavailable is not None:
        raise FieldError("", "minAvailable and maxUnavailable cannot both be set")
    _amount(spec.min_available, "minAvailable")
    _amount(spec.max_unavailable, "maxUnavailable")


def _amount(amount: int | str | None, field: str, is_share: Callable[[str], object] = _is_share) -> None:
    if not (is_share(amount) if isinstance(amount, str) else 0 <= (amount or 0) < 2**31):
        raise FieldError(field, "must be a count without quotes, or a percentage such as 50%")


def _rolling_update(update: o.RollingUpdate) -> None:
    _amount(update.max_unavailable, "maxUnavailable")
    _amount(update.max_surge, "maxSurge", re.compile("[0-9]{1,9}%").fullmatch)
    if update.max_unavailable in (0, "0%") and update.max_surge in (0, "0%"):
        raise FieldError("maxUnavailable", "may not be 0 when maxSurge is 0")


def _strategy(strategy: o.UpdateStrategy, field: str, other_type: str) -> None:
    if strategy.type not in ("RollingUpdate", other_type):
        raise FieldError(f"{field}.type", f"must be RollingUpdate or {other_type}, not {strategy.type}")


def _autoscaler(spec: o.HorizontalPodAutoscalerSpec) -> None:
    if spec.max_replicas is not None and spec.max_replicas < spec.min_replicas:
        raise FieldError("maxReplicas", "must be at least minReplicas")


def _device_request(request: o.DeviceRequest) -> None:
    if (request.exactly is None) != bool(request.first_available):
        raise FieldError("", "needs exactly one of exactly and firstAvailable")


RULES: dict[type, Callable[[Any], None]] = {
    o.Resources: _resources,
    o.PodSpec: _pod_spec,
    o.LimitRangeItem: _limit_range_item,
    o.PodResourceClaim: _pod_claim,
    o.Taint: lambda taint: check_labels({taint.key: taint.value}, ""),
    o.Toleration: _toleration,
    o.ExactDeviceRequest: _device_tolerations,
    o.Requirement: _requirement,
    o.LabelSelector: _label_selector,
    o.NodeSelector: _node_selector,
    o.NodeSelectorTerm: _node_selector_term,
    o.PodAffinityTerm: lambda term: check_key(term.topology_key, "topologyKey"),
    o.TopologySpreadConstraint: _spread,
    o.PodTemplateSpec: lambda template: check_labels(template.metadata.labels, "metadata.labels"),
    o.DisruptionBudgetSpec: _budget,
    o.RollingUpdate: _rolling_update,
    o.ReplicasSpec: lambda spec: _strategy(spec.strategy, "strategy", "Recreate"),
    o.DaemonSetSpec: lambda spec: _strategy(spec.update_strategy, "updateStrategy", "OnDelete"),
    o.StatefulSetSpec: lambda spec: _strategy(spec.update_strategy, "updateStrategy", "OnDelete"),
    o.DeviceRequest: _device_request,
    o.HorizontalPodAutoscalerSpec: _autoscaler,
}
