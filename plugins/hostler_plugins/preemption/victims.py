"""Which pods must leave one node, and what that costs."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

import msgspec

from hostler import Index, PodInfo, SelectorIndex, SnapshotView, Status, Trial
from hostler.objects import Object, PodDisruptionBudget, Selector

PRIORITY_OFFSET = 2**31
"""Added to each priority in a sum, so that one more victim never makes the sum smaller."""

Cost = tuple[int, float, int, int, float]
"""Budgets broken, top priority, summed priority, victims, and minus the start of the oldest top victim."""


class Eviction(msgspec.Struct, frozen=True):
    node_name: str
    victims: list[PodInfo]
    violations: int

    @property
    def cost(self) -> Cost:
        if not self.victims:
            return self.violations, -math.inf, 0, 0, 0
        top = min(self.victims, key=importance)
        total = sum(victim.priority + PRIORITY_OFFSET for victim in self.victims)
        return self.violations, top.priority, total, len(self.victims), -start_time(top)


def start_time(pod: PodInfo) -> float:
    """A pod that has not started is the youngest."""
    return _seconds(pod.pod.status.start_time)


@lru_cache(maxsize=65_536)
def _seconds(timestamp: str) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except ValueError:
        return math.inf


def importance(pod: PodInfo) -> tuple[int, float, str]:
    """Sorts the most important pod first."""
    return -pod.template.priority, _seconds(pod.pod.status.start_time), pod.key


class Budgets(Index):
    kinds = (PodDisruptionBudget,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._keys: SelectorIndex[str] = SelectorIndex()
        self._budgets: dict[str, PodDisruptionBudget] = {}

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and old.key in self._budgets:
            del self._budgets[old.key]
            self._keys.remove(old.key)
        # Unlike eviction, preemption takes an empty selector to match nothing.
        if isinstance(new, PodDisruptionBudget) and (selector := Selector.of(new.spec.selector)).requirements:
            self._budgets[new.key] = new
            self._keys.add(new.key, selector)

    def protected(self, pods: Sequence[PodInfo]) -> set[str]:
        """The UIDs of the pods whose loss breaks a budget, if all go in this order."""
        allowed: dict[str, int] = {}
        protected = set()
        for pod in pods if self._budgets else ():
            for key in self._keys.matching(pod.labels) if pod.labels else ():
                status = self._budgets[key].status
                if key.startswith(f"{pod.namespace}/") and pod.name not in status.disrupted_pods:
                    allowed[key] = allowed.get(key, status.disruptions_allowed) - 1
                    if allowed[key] < 0:
                        protected.add(pod.uid)
        return protected


def by_resources(in_order: Sequence[PodInfo], shortfall: Mapping[str, int]) -> list[PodInfo]:
    """The victims if only resources count: remove all, then give back each pod that still leaves enough."""
    sizes = [[1 if name == "pods" else pod.requests.get(name, 0) for name in shortfall] for pod in in_order]
    freed = map(sum, zip(*sizes, strict=True))
    spare = [amount - short for amount, short in zip(freed, shortfall.values(), strict=True)]
    victims = []
    for pod, size in zip(in_order, sizes, strict=True):
        left = [room - amount for room, amount in zip(spare, size, strict=True)]
        if min(left, default=0) < 0:
            victims.append(pod)
        else:
            spare = left
    return victims


async def by_filters(trial: Trial, in_order: Sequence[PodInfo]) -> list[PodInfo] | Status:
    """The same by the profile's filters; or why the pod does not fit even with all of them gone."""
    for pod in in_order:
        trial.remove(pod)
    if rejection := await trial.rejection():
        return rejection
    victims = []
    for pod in in_order:
        trial.add(pod)
        if await trial.rejection():
            trial.remove(pod)
            victims.append(pod)
    return victims
