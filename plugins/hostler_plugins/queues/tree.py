"""The one form that every source of queues is read into, and the arithmetic of borrowing and lending.

A queue's quota covers all the queues below it. Toward its parent, a queue counts as using at least what it
does not lend. So a demand fits if it takes no queue on the way up to the root over its limit.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from hostler.objects import Selector, Taint
from hostler_plugins.queues.args import Policy

FlavorResource = tuple[str, str]
"""The names of a flavor and a resource."""
Demand = Mapping[FlavorResource, int]


class Flavor(msgspec.Struct, frozen=True, cache_hash=True):
    """A kind of node, such as those with one model of GPU. Only pods that tolerate its taints may use it."""

    name: str = ""
    selector: Selector = Selector()
    taints: tuple[Taint, ...] = ()


class FlavorGroup(msgspec.Struct, frozen=True):
    """Resources that a pod takes from one flavor. `flavors` are in the order of preference."""

    resources: frozenset[str]
    flavors: tuple[Flavor, ...]


class Quota(msgspec.Struct, frozen=True):
    """A queue is entitled to its `guarantee`, and borrows what it uses beyond that. Any may be infinite."""

    guarantee: float = 0
    limit: float = math.inf
    unlent: float = 0

    def __add__(self, other: "Quota") -> "Quota":
        return Quota(self.guarantee + other.guarantee, self.limit + other.limit, self.unlent + other.unlent)


NO_QUOTA = Quota()


@dataclass(eq=False, slots=True)
class Queue:
    """One that `covers_all` takes no pod with a resource outside its `groups`; in others those are free.

    It `is_strict` if no job may pass another. With a `problem`, it takes no more pods. `source` names the
    scheduler whose object it is.
    """

    name: str
    term: str = "queue"
    source: Literal["profile", "Kueue", "Volcano", "KAI", "scheduler-plugins"] = "profile"
    parent: "Queue | None" = field(default=None, repr=False)
    quotas: dict[FlavorResource, Quota] = field(default_factory=dict)
    groups: tuple[FlavorGroup, ...] = ()
    covers_all: bool = False
    weight: float = 1.0
    reclaim: Policy = "any"
    preempt: Policy = "lower_priority"
    is_reclaimable: bool = True
    is_strict: bool = False
    takes_pods: bool = True
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.term} {self.name}".strip()

    def counted(self, demand: Demand) -> Demand:
        """The part by which a job is within the guarantee or not. Kueue's queues must state every resource.
        Others may have a guarantee of devices alone, and then a job's CPU and memory follow its devices."""
        if self.source == "Kueue" or len(demand) < 2 or not any(is_device(name) for _, name in demand):
            return demand
        return {k: n for k, n in demand.items() if is_device(k[1]) or self.quotas.get(k, NO_QUOTA).guarantee}

    def path(self) -> Iterator["Queue"]:
        """Itself and its ancestors."""
        queue: Queue | None = self
        while queue:
            yield queue
            queue = queue.parent

    @property
    def root(self) -> "Queue":
        return self.parent.root if self.parent else self


def is_device(resource: str) -> bool:
    return "/" in resource


def deepest_first(queues: Iterable[Queue]) -> list[Queue]:
    return sorted(queues, key=lambda queue: -sum(1 for _ in queue.path()))


class Usage:
    """What each queue uses, with all that are below it."""

    def __init__(self, queues: Iterable[Queue] = ()) -> None:
        self._used: defaultdict[Queue, defaultdict[FlavorResource, float]] = defaultdict(
            lambda: defaultdict(int)
        )
        for queue in deepest_first(queues):
            used = self._used[queue]
            for key in {*used, *queue.quotas} if queue.parent else ():
                assert queue.parent
                self._used[queue.parent][key] += max(used[key], queue.quotas.get(key, NO_QUOTA).unlent)

    def of(self, queue: Queue) -> Mapping[FlavorResource, float]:
        return self._used[queue]

    def add(self, to: Queue, demand: Demand, sign: int = 1) -> None:
        for key, amount in demand.items():
            queue: Queue | None = to
            change: float = sign * amount
            while queue and change:
                used, unlent = self._used[queue], queue.quotas.get(key, NO_QUOTA).unlent
                before = used[key]
                used[key] = after = before + change
                if unlent:
                    change = max(after, unlent) - max(before, unlent)
                queue = queue.parent

    def shortages(self, of: Queue, demand: Demand) -> Iterator[tuple[Queue, FlavorResource]]:
        """For each resource that does not fit, the lowest queue that it would take over its limit."""
        for key, amount in demand.items():
            queue: Queue | None = of
            change: float = amount
            while queue and change > 0:
                before, quota = self._used[queue][key], queue.quotas.get(key, NO_QUOTA)
                if before + change > quota.limit:
                    yield queue, key
                    break
                if before < quota.unlent:
                    change -= quota.unlent - before
                queue = queue.parent

    def fits(self, queue: Queue, demand: Demand) -> bool:
        return next(self.shortages(queue, demand), None) is None

    def borrows(self, queue: Queue, demand: Demand) -> bool:
        """Whether the queue, given this much more, would be over its guarantee of any of these resources."""
        used, quotas = self._used[queue], queue.quotas
        return any(
            used[key] + amount > quotas.get(key, NO_QUOTA).guarantee
            for key, amount in queue.counted(demand).items()
        )

    def shares(self, of: Queue, demand: Demand, totals: Mapping[str, float]) -> tuple[float, ...]:
        """The weighted dominant share of what is borrowed, given this much more, at each level of the tree
        from the top down. Compared as tuples, they order any two queues by the level at which they part."""
        shares = []
        for queue in of.path():
            if queue.parent:
                borrowed: defaultdict[str, float] = defaultdict(int)
                used = self._used[queue]
                for key in used.keys() | demand.keys():
                    over = used.get(key, 0) + demand.get(key, 0) - queue.quotas.get(key, NO_QUOTA).guarantee
                    borrowed[key[1]] += max(over, 0)
                share = max(
                    (amount / (totals.get(name) or 1) for name, amount in borrowed.items()), default=0
                )
                shares.append(share and (share / queue.weight if queue.weight else math.inf))
        return tuple(reversed(shares))
