"""Victims as units: a pod in no gang, a member above its gang's minimum, or a whole gang. And their cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hostler import Handle, PodInfo
from hostler_plugins.preemption.policy import Policy
from hostler_plugins.preemption.victims import PRIORITY_OFFSET, Budgets, importance, start_time


class UnitCost(NamedTuple):
    """Without gangs or a policy, it orders evictions as kube-scheduler does.

    `weight` is the victims' summed priority, doubled if they are from several gangs. So one gang is cheaper
    than parts of two, unless it is twice as large. `youth` is minus the start of the top victim.
    """

    violations: int
    rank: tuple[Any, ...]
    top_priority: int
    weight: int
    victim_count: int
    gang_count: int
    whole_gang_count: int
    youth: float


FREE = UnitCost(-1, (), 0, 0, 0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class Unit:
    """Pods that go together, the most important first."""

    pods: tuple[PodInfo, ...]
    gang: "Gang | None" = None
    is_whole: bool = False


@dataclass(eq=False)
class Gang:
    """Up to `spare` of the `members` may go alone, and so may the `leaving`, which already count as gone."""

    members: Sequence[PodInfo]
    spare: int
    leaving: set[str]

    @cached_property
    def whole(self) -> Unit:
        """A policy is asked about its first pod, so that is one that would otherwise stay."""
        members = sorted(self.members, key=lambda pod: (pod.uid in self.leaving, importance(pod)))
        return Unit(tuple(members), self, is_whole=True)

    def can_spare(self, members: Iterable[PodInfo]) -> bool:
        return sum(member.uid not in self.leaving for member in members) <= self.spare


class Units:
    """For one preemptor and one state of the snapshot. Ask about a gang before any of it is taken off."""

    def __init__(self, handle: Handle, pod: PodInfo, policy: Policy) -> None:
        self._snapshot, self._policy, self._groupers = handle.snapshot, policy, handle.plugins("running_gang")
        self.own_gang = self.gang_of(pod)
        self._gangs: dict[tuple[Any, str], Gang | None] = {}
        self._alone: dict[str, Unit] = {}
        self._costs: dict[tuple[Unit, ...], UnitCost] = {}

    def gang_of(self, pod: PodInfo) -> tuple[Any, str] | None:
        for plugin in self._groupers:
            if name := plugin.gang_of(pod.template):
                return plugin, name
        return None

    def alone(self, pod: PodInfo) -> Unit | None:
        """The pod by itself, or None if it is of the preemptor's own gang."""
        if pod.uid not in self._alone:
            name = self.gang_of(pod)
            if name and name == self.own_gang:
                return None
            self._alone[pod.uid] = Unit((pod,), self._gang(name) if name and not pod.terminating else None)
        return self._alone[pod.uid]

    def _gang(self, name: tuple[Any, str]) -> Gang | None:
        if name not in self._gangs:
            self._gangs[name] = None
            if running := name[0].running_gang(name[1]):
                members, spare, leaving = running
                self._gangs[name] = Gang(members, spare - len(leaving), leaving)
        return self._gangs[name]

    def of(self, victims: Iterable[PodInfo]) -> list[Unit]:
        """The units that these pods amount to: the whole of each gang that cannot spare them."""
        singles = [unit for unit in map(self.alone, victims) if unit]
        members: dict[Gang, list[PodInfo]] = {}
        for unit in singles:
            if unit.gang:
                members.setdefault(unit.gang, []).extend(unit.pods)
        broken = {gang: gang.whole for gang, taken in members.items() if not gang.can_spare(taken)}
        return [*(unit for unit in singles if unit.gang not in broken), *broken.values()]

    def cost(self, *units: Unit) -> UnitCost:
        """Ask with no victim taken off."""
        if units not in self._costs:
            self._costs[units] = self._cost(units) if units else FREE
        return self._costs[units]

    def _cost(self, units: Sequence[Unit]) -> UnitCost:
        pods = [pod for unit in units for pod in unit.pods]
        top = min([unit.pods[0] for unit in units], key=importance)
        gangs = {unit.gang for unit in units if unit.gang}
        return UnitCost(
            len(self._snapshot.index(Budgets).protected(pods)),
            max([self._policy.rank(unit.pods[0]) for unit in units]),
            top.priority,
            sum([pod.template.priority + PRIORITY_OFFSET for pod in pods]) * (2 if len(gangs) > 1 else 1),
            len(pods),
            len(gangs),
            sum([unit.is_whole for unit in units]),
            -start_time(top),
        )
