"""The constraints of a pod that has none of its own. They count the pods of its Services and its
controller."""

from typing import Literal

import msgspec

from hostler import Index, PodTemplate, SelectorIndex, SnapshotView
from hostler.objects import (
    HOSTNAME_LABEL,
    ZONE_LABEL,
    Object,
    ReplicaSet,
    ReplicationController,
    Selector,
    Service,
    StatefulSet,
    TopologySpreadConstraint,
)

SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME_LABEL, "ScheduleAnyway"),
    TopologySpreadConstraint(5, ZONE_LABEL, "ScheduleAnyway"),
)

_CONTROLLERS: dict[tuple[str, str], type[ReplicaSet | ReplicationController | StatefulSet]] = {
    (kind.api_version, kind.__name__): kind for kind in (ReplicaSet, ReplicationController, StatefulSet)
}


class SpreadArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()
    """With the type List. They are written as in a pod, without a selector."""

    def __post_init__(self) -> None:
        if self.default_constraints and self.defaulting_type == "System":
            raise ValueError('default_constraints needs defaulting_type = "List"')
        for constraint in self.default_constraints:
            if constraint.label_selector is not None:
                raise ValueError("a default constraint cannot have a labelSelector")
            if constraint.max_skew < 1 or constraint.when_unsatisfiable not in (
                "DoNotSchedule",
                "ScheduleAnyway",
            ):
                raise ValueError(
                    "maxSkew must be at least 1, and whenUnsatisfiable DoNotSchedule or ScheduleAnyway"
                )

    @property
    def defaults(self) -> tuple[TopologySpreadConstraint, ...]:
        return SYSTEM_DEFAULTS if self.defaulting_type == "System" else self.default_constraints


class Selectors(Index):
    """`version` rises when a pod's default selector may have changed, and not when only a status has."""

    kinds = (Service, *_CONTROLLERS.values())

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._services: SelectorIndex[tuple[str, Selector]] = SelectorIndex()
        self.version = 0

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        before, after = _selector(old), _selector(new)
        if before == after:
            return
        self.version += 1
        if isinstance(old, Service) and before.requirements:
            self._services.remove((old.key, before))
        if isinstance(new, Service) and after.requirements:
            self._services.add((new.key, after), after)

    def of(self, pod: PodTemplate) -> Selector:
        selector, owner = Selector(), pod.controller
        for key, of_service in sorted(self._services.matching(pod.labels), key=lambda service: service[0]):
            if key.startswith(f"{pod.namespace}/"):
                selector &= of_service
        if owner and (kind := _CONTROLLERS.get((owner.api_version, owner.kind))):
            of_owner = _selector(self.snapshot.get(kind, f"{pod.namespace}/{owner.name}"))
            if kind is ReplicationController:  # its values replace the Services', where others add to them
                keys = {each.key for each in of_owner.requirements}
                selector = Selector(tuple(each for each in selector.requirements if each.key not in keys))
            selector &= of_owner
        return selector


def _selector(obj: Object | None) -> Selector:
    if isinstance(obj, Service | ReplicaSet | ReplicationController | StatefulSet) and obj.spec.selector:
        return Selector.of(obj.spec.selector)
    return Selector()
