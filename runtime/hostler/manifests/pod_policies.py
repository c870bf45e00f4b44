"""What LimitRanges, PriorityClasses and RuntimeClasses do to a new pod's spec, and LimitRanges to a claim."""

import operator
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from hostler.errors import did_you_mean
from hostler.manifests.canonical import canonical
from hostler.manifests.pod_defaults import with_containers
from hostler.manifests.problems import FieldError
from hostler.manifests.resource_rules import each_container, peak
from hostler.objects import (
    Container,
    LimitRange,
    LimitRangeItem,
    ObjectMeta,
    PersistentVolumeClaim,
    PodSpec,
    PriorityClass,
    Quantity,
    ResourceList,
    Resources,
    RuntimeClass,
)

_BUILT_IN_PRIORITIES = {
    name: PriorityClass(ObjectMeta(name), value)
    for name, value in (("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000))
}
_NO_PRIORITY = PriorityClass()


def with_limit_range(spec: PodSpec, limit_range: LimitRange) -> PodSpec:
    """Fill in each container's missing requests and limits."""
    requests: ResourceList = {}
    limits: ResourceList = {}
    for item in _items(limit_range, "Container"):
        limits |= item.max | item.default
        requests |= item.min | item.max | item.default | item.default_request

    def filled(container: Container) -> Container:
        own = Resources(requests | container.resources.requests, limits | container.resources.limits)
        return replace(container, resources=own)

    return with_containers(spec, filled)


def check_pod(spec: PodSpec, limit_range: LimitRange) -> None:
    """Hold a spec that has every range's defaults to this one. A `FieldError`'s path is under the spec."""
    for item in _items(limit_range, "Container"):
        for path, container in each_container(spec):
            _refuse(f"{path}.resources", limit_range, _breaches(item, container.resources))
    for item in _items(limit_range, "Pod"):
        whole = Resources(_pod_total(spec, "requests"), _pod_total(spec, "limits"))
        _refuse("", limit_range, _breaches(item, whole))


def check_claim(claim: PersistentVolumeClaim, limit_range: LimitRange) -> None:
    """Hold a claim's request to a range. A `FieldError`'s path is under the claim."""
    for item in _items(limit_range, "PersistentVolumeClaim"):
        asked = Resources(claim.spec.resources.requests)
        _refuse("spec.resources.requests", limit_range, _outside_bounds(item, asked, needs_limit=False))


def _items(limit_range: LimitRange, type_name: str) -> list[LimitRangeItem]:
    return [item for item in limit_range.spec.limits if item.type == type_name]


def _pod_total(spec: PodSpec, field: str) -> ResourceList:
    """Overhead does not count, and of the pod-level amounts only CPU and memory do."""
    first_terms: ResourceList = {}
    for _, container in each_container(spec):
        first_terms = getattr(container.resources, field) | first_terms
    totals = {name: Quantity(canonical(n, like=first_terms[name])) for name, n in peak(spec, field).items()}
    own: ResourceList = getattr(spec.resources, field)
    return totals | {name: own[name] for name in ("cpu", "memory") if name in own}


def _refuse(path: str, limit_range: LimitRange, breaches: Iterable[str]) -> None:
    if found := list(breaches):
        listed = found[0] if len(found) == 1 else f"[{', '.join(found)}]"
        raise FieldError(path, f"forbidden by LimitRange {limit_range.name}: {listed}")


def _breaches(item: LimitRangeItem, own: Resources) -> Iterator[str]:
    """In the API server's words."""
    yield from _outside_bounds(item, own, needs_limit=True)
    for name, ratio in item.max_limit_request_ratio.items():
        rule = f"{name} max limit to request ratio per {item.type} is {canonical(ratio)}"
        request, limit = (each[name].milli if name in each else 0 for each in (own.requests, own.limits))
        if not (request and limit):
            lacking = "limit" if request else "request"
            yield f"{rule}, but no {lacking} is specified or {lacking} is 0"
        elif limit * 1000 > request * ratio.milli:
            yield f"{rule}, but provided ratio is {limit / request:f}"


def _outside_bounds(item: LimitRangeItem, own: Resources, *, needs_limit: bool) -> Iterator[str]:
    amounts = {"request": own.requests, "limit": own.limits}
    for word, bounds, is_beyond, fields in (
        ("minimum", item.min, operator.lt, ("request", "limit")),
        ("maximum", item.max, operator.gt, ("limit", "request") if needs_limit else ("request",)),
    ):
        for name, bound in bounds.items():
            rule = f"{word} {name} usage per {item.type} is {canonical(bound)}"
            given = {field: amounts[field][name] for field in fields if name in amounts[field]}
            if fields[0] not in given:
                yield f"{rule}.  No {fields[0]} is specified"
            elif beyond := [field for field, each in given.items() if is_beyond(each.milli, bound.milli)]:
                yield f"{rule}, but {beyond[0]} is {canonical(given[beyond[0]])}"


def with_priority(spec: PodSpec, classes: Mapping[str, PriorityClass]) -> PodSpec:
    """Unlike the API server, this keeps a ``priority`` that no known class contradicts."""
    name = spec.priority_class_name
    chosen = classes.get(name) or _BUILT_IN_PRIORITIES.get(name)
    if chosen is None and spec.priority is not None:
        chosen = PriorityClass(ObjectMeta(name), spec.priority)
    elif chosen is None and name:
        advice = did_you_mean(name, [*classes, *_BUILT_IN_PRIORITIES])
        raise FieldError("priorityClassName", f"there is no PriorityClass {name!r} in the input{advice}")
    elif chosen is None:
        defaults = [each for each in classes.values() if each.global_default]
        chosen = min(defaults, key=lambda each: each.value) if defaults else _NO_PRIORITY
    elif spec.priority not in (None, chosen.value):
        raise FieldError("priority", f"{spec.priority} is not the {chosen.value} of PriorityClass {name}")
    return replace(
        spec,
        priority=chosen.value,
        priority_class_name=chosen.name,
        preemption_policy=spec.preemption_policy or chosen.preemption_policy,
    )


def implied_priority_class(stored: PodSpec) -> PriorityClass | None:
    if not stored.priority_class_name or stored.priority is None:
        return None
    policy = stored.preemption_policy or _NO_PRIORITY.preemption_policy
    return PriorityClass(ObjectMeta(stored.priority_class_name), stored.priority, preemption_policy=policy)


def with_runtime_class(spec: PodSpec, classes: Mapping[str, RuntimeClass]) -> PodSpec:
    name = spec.runtime_class_name
    if name not in classes:
        advice = did_you_mean(name, classes) if classes else ""
        raise FieldError("runtimeClassName", f"there is no RuntimeClass {name!r} in the input{advice}")
    overhead, scheduling = classes[name].overhead.pod_fixed, classes[name].scheduling
    if spec.overhead and spec.overhead != overhead:
        raise FieldError("overhead", f"differs from that of RuntimeClass {name}")
    for key, value in scheduling.node_selector.items():
        if spec.node_selector.get(key, value) != value:
            raise FieldError(f"nodeSelector[{key}]", f"RuntimeClass {name} needs it to be {value!r}")
    return replace(
        spec,
        overhead=overhead,
        node_selector=spec.node_selector | scheduling.node_selector,
        tolerations=tuple(dict.fromkeys(spec.tolerations + scheduling.tolerations)),
    )
