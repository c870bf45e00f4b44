"""Whom a pod of a queue may evict. The search for victims is preemption's own.

It may evict from its own queue as that queue's policy allows. It may evict from another only if its own side
of the tree stays within a guarantee, and the other side is over its guarantee, at every level, in something
that the pod lacks.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

from hostler import NodeView, PodInfo, SnapshotView
from hostler_plugins.gangs import gang_of
from hostler_plugins.queues.args import Policy
from hostler_plugins.queues.charges import Charge, Ledger
from hostler_plugins.queues.demands import option_on
from hostler_plugins.queues.jobs import Job, Lines
from hostler_plugins.queues.tree import Demand, FlavorResource, Queue


class Reclaim:
    """The ledger must have caught up before each call."""

    def __init__(self, snapshot: SnapshotView, ledger: Ledger, lines: Lines) -> None:
        self._snapshot, self._ledger, self._lines = snapshot, ledger, lines
        self._charged: tuple[Job, int, Counter[FlavorResource]] | None = None  # by its queue's version
        self._borrowing: set[tuple[Queue, FlavorResource]] = set()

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
            for key, amount in option.demand.items()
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
        other, staying = charge.queue, self._ledger.staying
        if other is None or charge.is_leaving:
            return charge.is_leaving
        if other is queue:
            return self._outranks(queue.preempt, pod, charge.pod)
        option = option_on(self._ledger.options(pod, queue), node.labels if node else {})
        if (
            option is None
            or other.root is not queue.root
            or not self._outranks(queue.reclaim, pod, charge.pod)
        ):
            return False
        own_side, other_side = [*queue.path()], [*other.path()]
        while own_side and other_side and own_side[-1] is other_side[-1]:
            own_side.pop(), other_side.pop()
        demand = self.with_rest_of_gang(pod, queue, option.demand)
        if all(
            staying.borrows(each, demand) or any((each, key) in self._borrowing for key in demand)
            for each in own_side or [queue]
        ):
            return False
        short = {key for _, key in self._ledger.usage.shortages(queue, option.demand)}
        short.update(key for key, amount in option.demand.items() if node and node.free(key[1]) < amount)
        return all(each.is_reclaimable for each in other_side) and any(
            all(staying.borrows(each, {key: 0}) for each in other_side or [other])
            for key in short & charge.demand.keys()
        )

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

    def rank(self, queue: Queue | None, victim: PodInfo) -> tuple[int, tuple[float, ...]]:
        """Pods that are leaving anyway, those of the queue that borrows most, and last the queue's own."""
        ledger, charge = self._ledger, self._ledger.charges.get(victim.uid)
        if charge and charge.is_leaving:
            return 0, ()
        if charge is None or charge.queue is None or charge.queue is queue:
            return 2, ()
        shares = ledger.staying.shares(charge.queue, {}, ledger.catalog.totals[charge.queue.root])
        return 1, tuple(-share for share in shares)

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
                    if key in each.demand and each.pod.uid not in offered and not self._is_nominee(each)
                )
                # If the first may not go, no later one may, unless that depends on the age of its gang.
                count = None if other is queue and queue.preempt == "lower_or_newer" else 1
                if charge := next(
                    (c for c in islice(useful, count) if self._allows(pod, queue, c, node)), None
                ):
                    best.append(charge.pod)
        return min(best, key=lambda each: (self.rank(queue, each), each.priority, each.key), default=None)

    def _is_nominee(self, charge: Charge) -> bool:
        placement = self._snapshot.placement(charge.pod.uid)
        return placement is None or placement.nominated

    def _outranks(self, policy: Policy, pod: PodInfo, victim: PodInfo) -> bool:
        """A gang is as old as its oldest member, as in the order. Else two could evict each other in turn."""
        if policy in ("never", "any"):
            return policy == "any"
        if policy != "lower_or_newer" or victim.priority != pod.priority:
            return victim.priority < pod.priority
        ledger, created = self._ledger, pod.pod.metadata.creation_timestamp
        fellows = (
            ledger.charges[uid].pod for uid in ledger.by_source.get(gang_of(victim.template) or "", ())
        )
        return all(each.pod.metadata.creation_timestamp > created for each in chain([victim], fellows))
