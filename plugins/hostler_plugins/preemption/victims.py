"""Which pods must leave one node, and what that costs."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import accumulate
from operator import gt, sub

import msgspec

from hostler import Index, PodInfo, SelectorIndex, SnapshotView, Status, Trial
from hostler.objects import Object, PodDisruptionBudget, Selector

PRIORITY_OFFSET = 2**31
"""Added to each priority in a sum, so that one more victim never makes the sum smaller."""

Cost = tuple[int, float, int, int, float]
"""Budgets broken, top priority, summed priority, victims, and minus the start of the oldest top victim."""

NO_VICTIMS = Status.unschedulable("No preemption victims found for incoming pod")


class Eviction(msgspec.Struct, frozen=True):
    node_name: str
    victims: list[PodInfo]
    violations: int

    @property
    def cost(self) -> Cost:
        if not self.victims:
            return self.violations, -math.inf, 0, 0, 0
        top = min(self.victims, key=importance)
        total = sum([victim.template.priority + PRIORITY_OFFSET for victim in self.victims])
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


@lru_cache(256)
def lacking(resource: str) -> Status:
    return Status.unschedulable("Too many pods" if resource == "pods" else f"Insufficient {resource}")


def size_of(pod: PodInfo, resource: str) -> int:
    return 1 if resource == "pods" else pod.template.requests.get(resource, 0)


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
            self._keys.add(new.key, selector, [new.metadata.namespace or "default"])

    def protected(self, pods: Sequence[PodInfo]) -> set[str]:
        """The UIDs of the pods whose loss breaks a budget, if all go in this order."""
        allowed: dict[str, int] = {}
        protected = set()
        for pod in pods if self._budgets else ():
            for key in self._keys.matching(pod.labels, pod.namespace) if pod.labels else ():
                status = self._budgets[key].status
                if pod.name not in status.disrupted_pods:
                    allowed[key] = allowed.get(key, status.disruptions_allowed) - 1
                    if allowed[key] < 0:
                        protected.add(pod.uid)
        return protected


def by_resources(in_order: Sequence[PodInfo], shortfall: Mapping[str, int]) -> list[PodInfo]:
    """The victims if only resources count: remove all, then give back each pod that still leaves enough."""
    sizes = [[size_of(pod, name) for name in shortfall] for pod in in_order]
    spare = list(map(sub, map(sum, zip(*sizes, strict=True)), shortfall.values()))
    victims = []
    for pod, size in zip(in_order, sizes, strict=True):
        if any(map(gt, size, spare)):
            victims.append(pod)
        else:
            spare = list(map(sub, spare, size))
    return victims


def least_cost(in_order: Sequence[PodInfo], first: PodInfo, shortfall: Mapping[str, int]) -> Cost:
    """A cost that no eviction of these pods can beat, given the `first` of their victims `by_resources`.

    Other filters can only make that victim an earlier one. If it keeps its priority, the others are at best
    as large as the largest and as low as the lowest.
    """
    top, count = first.template.priority, 1
    evictable = [pod for pod in in_order if pod.template.priority <= top]
    for name, short in shortfall.items():
        freed = accumulate(sorted([size_of(pod, name) for pod in evictable], reverse=True))
        count = max(count, 1 + bisect_left(list(freed), short))
    lowest = evictable[len(evictable) - count + 1 :]
    total = top + sum([pod.template.priority for pod in lowest]) + count * PRIORITY_OFFSET
    return 0, top, total, count, -start_time(first)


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
