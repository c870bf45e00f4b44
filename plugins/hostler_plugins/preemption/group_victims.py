"""What a plugin that places a group needs to know, to compare ways of making room for it."""

from collections.abc import Sequence

from hostler import Handle, PodInfo
from hostler_plugins.preemption.policy import Policy
from hostler_plugins.preemption.units import UnitCost, Units


class GroupVictims:
    """For one of its members. Ask only while the snapshot is as it was, with no victim taken off."""

    def __init__(self, handle: Handle, pod: PodInfo) -> None:
        self._policy = Policy(handle, pod)
        self._units = Units(handle, pod, self._policy)
        self._needs_search = pod.spec.preemption_policy == "Never" or bool(handle.plugins("narrow_victims"))

    def ceilings(self) -> list[int]:
        """For ``could_free``: just above each priority that it might evict, the lowest first."""
        return [level + 1 for level in self._policy.levels()]

    def cost(self, victims: Sequence[PodInfo]) -> UnitCost:
        return self._units.cost(*self._units.of(victims))

    def units(self, victims: Sequence[PodInfo]) -> list[tuple[PodInfo, ...]]:
        """The same victims in the units in which they go, the costliest first."""
        return [unit.pods for unit in sorted(self._units.of(victims), key=self._units.cost, reverse=True)]

    def unit_with(self, victims: Sequence[PodInfo]) -> tuple[PodInfo, ...]:
        """All that would go with these, if that is one unit, and it may be evicted without a search."""
        if self._needs_search or not self._policy.may_evict(victims[0]):
            return ()
        units = self._units.of(victims)
        return units[0].pods if len(units) == 1 and self._policy.may_evict(units[0].pods[0]) else ()
