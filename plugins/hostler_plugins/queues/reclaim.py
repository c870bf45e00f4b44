"""Whom a pod of a queue may evict. The search for victims is preemption's own.

It may evict from its own queue as that queue's policy allows. It may evict from another only if its own side
of the tree stays within a guarantee, and the other side is over its guarantee, at every level, in something
that the pod lacks.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from hostler import NodeView, PodInfo, SnapshotView
from hostler_plugins.gangs import gang_of
from hostler_plugins.queues.args import Policy
from hostler_plugins.queues.charges import Charge, Ledger
from hostler_plugins.queues.demands import option_on
from hostler_plugins.queues.jobs import Job, Lines
from hostler_plugins.queues.tree import Demand, FlavorResource, Queue, is_device


class Reclaim:
    """The ledger must have caught up before each call."""

    def __init__(self, snapshot: SnapshotView, ledger: Ledger, lines: Lines) -> None:
        self._snapshot, self._ledger, self._lines = snapshot, ledger, lines
        self._charged: tuple[Job, int, Counter[FlavorResource]] | None = None  # by its queue's version
        self._borrowing: set[tuple[Queue, FlavorResource]] = set()
        self._kept: tuple[object, dict[Hashable, Any]] = None, {}

    @contextmanager
    def trying(self, job: Job) -> Iterator[None]:
        """Whether a job would borrow is settled before its search for victims. That takes pods off which it
        may then spare, and without them its queue could seem to be within its guarantee."""
        ledger, charged = self._ledger, Counter[FlavorResource]()
        for charge in filter(None, (ledger.charges.get(each.uid) for each in job.waiting.pods)):
            charged.update(charge.demand)
        self._borrowing = {
            (level, key)
            for level in (job.queue.path() if job.queue else ())
            for option in job.options
            for key, amount in level.counted(option.demand).items()
            if ledger.staying.borrows(level, {key: max(amount - charged[key], 0)})
        }
        try:
            yield
        finally:
            self._borrowing = set()

    def could_evict(self, queue: Queue | None, priority: int, demands: list[Demand]) -> bool:
        ledger = self._ledger

        def has_lower(owner: Queue | None, than: int) -> bool:
            return any(each < than for each in ledger.priorities.get(owner, ()))

        if queue is None:
            return any(has_lower(each, priority) for each in ledger.priorities)
        if has_lower(None, priority):
            return True
        if queue.preempt != "never" and has_lower(queue, priority + (queue.preempt == "lower_or_newer")):
            return True
        for demand in demands if queue.reclaim != "never" else ():
            if any(not ledger.staying.borrows(each, demand) for each in queue.path() if each.parent):
                held = dict.fromkeys(demand, 0)
                if any(
                    each and each is not queue and ledger.usage.borrows(each, held)
                    for each in ledger.by_queue
                ):
                    return True
        return False

    def may_evict(self, pod: PodInfo, queue: Queue, victim: PodInfo) -> bool:
        charge, placement = self._ledger.charges.get(victim.uid), self._snapshot.placement(victim.uid)
        if charge is None or placement is None or charge.queue is None:
            return victim.priority < pod.priority
        if self._snapshot.row(placement.node_name) is None:
            return self._allows(pod, queue, charge, None)
        return self._allows(pod, queue, charge, self._snapshot.node(placement.node_name))

    def _allows(self, pod: PodInfo, queue: Queue, charge: Charge, node: NodeView | None) -> bool:
        """The pod would run on that node, or on one like it."""
        other = charge.queue
        if other is None or charge.is_leaving or charge.is_protected:
            return charge.is_leaving
        if other is queue:
            return self._outranks(queue.preempt, pod, charge)
        if other.root is not queue.root or not self._outranks(queue.reclaim, pod, charge):
            return False
        if (option := option_on(self._ledger.options(pod, queue), node.labels if node else {})) is None:
            return False
        if (key := (pod.uid, other, option.selector)) not in self._memo():
            self._memo()[key] = self._reclaimable(pod, queue, other, option.demand)
        surely, if_short = self._memo()[key]
        return not surely.isdisjoint(charge.demand) or any(
            node and key in charge.demand and self._room(node, key[1], pod) < option.demand[key]
            for key in if_short
        )

    def _memo(self) -> dict[Hashable, Any]:
        """A search asks about every pod of many nodes while no charge changes."""
        if self._kept[0] != (state := (self._ledger.version, self._ledger.catalog, self._borrowing)):
            self._kept = state, {}
        return self._kept[1]

    def _reclaimable(
        self, pod: PodInfo, queue: Queue, other: Queue, own: Demand
    ) -> tuple[set[FlavorResource], set[FlavorResource]]:
        """What the other's side borrows of that which the pod is entitled to: what it needs in any case, as
        its devices, and what it needs only from a node that is short of it."""
        staying, own_side, other_side = self._ledger.staying, [*queue.path()], [*other.path()]
        while own_side and other_side and own_side[-1] is other_side[-1]:
            own_side.pop(), other_side.pop()
        demand = self.with_rest_of_gang(pod, queue, own)
        if not all(each.is_reclaimable for each in other_side) or all(
            staying.borrows(each, demand) or any((each, key) in self._borrowing for key in demand)
            for each in own_side or [queue]
        ):
            return set(), set()
        sides = other_side or [other]
        borrowed = {
            key for key in queue.counted(own) if all(staying.borrows(each, {key: 0}) for each in sides)
        }
        needed = {key for key in own if is_device(key[1])} or {key for key in own if key[1] == "cpu"}
        needed.update(key for _, key in self._ledger.usage.shortages(queue, own))
        return borrowed & needed, borrowed - needed

    def _room(self, node: NodeView, resource: str, pod: PodInfo) -> int:
        nominees = (each.pod for each in self._snapshot.nominated_for(node.name) if each.pod.uid != pod.uid)
        return node.free(resource) - sum(each.requests.get(resource, 0) for each in nominees)

    def with_rest_of_gang(self, pod: PodInfo, queue: Queue, demand: Demand) -> Demand:
        """What is yet to be charged before the pod's job can start."""
        job, ledger = self._lines.by_uid.get(pod.uid), self._ledger
        own = ledger.charges[pod.uid].demand if pod.uid in ledger.charges else {}  # maybe of another flavor
        least = {key: max(amount - own.get(key, 0), 0) for key, amount in demand.items()}
        if job is None or len(job.waiting.pods) == 1:
            return least
        if self._charged is None or self._charged[:2] != (job, ledger.versions[queue]):
            charged = Counter[FlavorResource]()
            for charge in filter(None, (ledger.charges.get(each.uid) for each in job.waiting.pods)):
                charged.update(charge.demand)
            self._charged = job, ledger.versions[queue], charged
        whole = next((each.demand for each in job.options if demand.keys() <= each.demand.keys()), demand)
        return {key: max(amount - self._charged[2][key], least.get(key, 0)) for key, amount in whole.items()}

    def rank(self, queue: Queue | None, victim: PodInfo) -> tuple[int, tuple[float, ...], int]:
        """Pods that are leaving anyway, those of the queue that borrows most, and last the queue's own. Of a
        borrower's, those come last that would take it below its guarantee."""
        ledger, charge = self._ledger, self._ledger.charges.get(victim.uid)
        if charge and charge.is_leaving:
            return 0, (), 0
        if charge is None or (other := charge.queue) is None or other is queue:
            return 2, (), charge.priority if charge else victim.priority
        if (shares := self._memo().get(other)) is None:
            found = ledger.staying.shares(other, {}, ledger.catalog.totals[other.root])
            shares = self._memo()[other] = tuple(-share for share in found)
        return 1, shares, not ledger.staying.borrows(other, {key: 1 - n for key, n in charge.demand.items()})

    def quota_victims(self, pod: PodInfo, queue: Queue, node: NodeView) -> Iterator[PodInfo]:
        """The caller takes each off the fork before it asks for the next."""
        ledger = self._ledger
        option = option_on(ledger.options(pod, queue), node.labels)
        offered = (
            {each.uid for each in job.waiting.pods} if (job := self._lines.by_uid.get(pod.uid)) else set()
        )
        while option:
            ledger.catch_up()
            with ledger.without(pod.uid):
                shortage = next(ledger.usage.shortages(queue, option.demand), None)
            if not shortage or not (victim := self._best(pod, queue, node, *shortage, offered)):
                return
            offered.add(victim.uid)
            yield victim

    def _best(
        self, pod: PodInfo, queue: Queue, node: NodeView, full: Queue, key: FlavorResource, offered: set[str]
    ) -> PodInfo | None:
        """Below the queue that is `full`: of the best rank, the lowest priority and then the newest."""
        ledger, best = self._ledger, []
        for other in ledger.by_queue:
            if other and full in other.path() and (other is queue or ledger.usage.borrows(other, {key: 0})):
                useful = (
                    each
                    for each in ledger.in_eviction_order(other)
                    if key in each.demand and each.pod.uid not in offered and not self._stays(each)
                )
                # If the first may not go, no later one may, unless that depends on the age of its gang.
                count = None if other is queue and queue.preempt == "lower_or_newer" else 1
                if charge := next(
                    (c for c in islice(useful, count) if self._allows(pod, queue, c, node)), None
                ):
                    best.append(charge.pod)
        return min(best, key=lambda each: (self.rank(queue, each), each.priority, each.key), default=None)

    def _stays(self, charge: Charge) -> bool:
        placement = self._snapshot.placement(charge.pod.uid)
        return placement is None or placement.nominated or (charge.is_protected and not charge.is_leaving)

    def _outranks(self, policy: Policy, pod: PodInfo, charge: Charge) -> bool:
        """A gang is as old as its oldest member, as in the order. Else two could evict each other in turn."""
        if policy in ("never", "any"):
            return policy == "any"
        victim, priority = charge.pod, self._ledger.priority(pod)
        if policy != "lower_or_newer" or charge.priority != priority:
            return charge.priority < priority
        ledger, created = self._ledger, pod.pod.metadata.creation_timestamp
        fellows = (
            ledger.charges[uid].pod for uid in ledger.by_source.get(gang_of(victim.template) or "", ())
        )
        return all(each.pod.metadata.creation_timestamp > created for each in chain([victim], fellows))
