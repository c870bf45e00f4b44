"""What LimitRanges, PriorityClasses and RuntimeClasses do to a new pod's spec."""

from collections.abc import Mapping

from msgspec.structs import replace

from hostler.errors import did_you_mean
from hostler.manifests.pod_defaults import with_containers
from hostler.manifests.problems import FieldError
from hostler.objects import (
    Container,
    LimitRange,
    ObjectMeta,
    PodSpec,
    PriorityClass,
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
    """Fill in each container's missing requests and limits, and hold them to the range."""
    items = [item for item in limit_range.spec.limits if item.type == "Container"]
    requests: ResourceList = {}
    limits: ResourceList = {}
    for item in items:
        limits |= item.max | item.default
        requests |= item.min | item.max | item.default | item.default_request

    def filled(container: Container) -> Container:
        own = Resources(requests | container.resources.requests, limits | container.resources.limits)
        field = f"containers[{container.name}].resources"
        for name, request in own.requests.items():
            limit = own.limits.get(name, request)
            if request > limit:
                raise FieldError(field, f"{name} {request} is above LimitRange {limit_range.name}'s {limit}")
            for item in items:
                if request < item.min.get(name, request) or limit > item.max.get(name, limit):
                    bounds = f"{item.min.get(name, 0)} to {item.max.get(name, 'any')}"
                    raise FieldError(field, f"LimitRange {limit_range.name} holds {name} to {bounds}")
        return replace(container, resources=own)

    return with_containers(spec, filled)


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
    """A dump may lack its PriorityClasses, but a stored pod shows what its own is worth."""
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
