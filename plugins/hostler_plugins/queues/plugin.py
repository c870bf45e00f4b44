"""Queues.

The filter enforces every rule for one pod at a time, so a gang is charged whole as its members are placed on
their fork, and planners meet the same rules. Dispatching adds only the order.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from hostler import (
    Backlog,
    Handle,
    Mask,
    Nodes,
    NodeView,
    Plugin,
    PodInfo,
    PodTemplate,
    QueueUse,
    Rejections,
    Status,
)
from hostler_plugins.gangs import gang_of
from hostler_plugins.queues import charges
from hostler_plugins.queues.args import QueuesArgs
from hostler_plugins.queues.charges import Ledger
from hostler_plugins.queues.demands import Option, nodes_of, options_of
from hostler_plugins.queues.dispatcher import Dispatcher
from hostler_plugins.queues.jobs import Lines, largest_of, problem_of
from hostler_plugins.queues.reclaim import Reclaim
from hostler_plugins.queues.reservations import Reservation, Reservations, is_pinned
from hostler_plugins.queues.time_limits import UNKNOWN, limit_of
from hostler_plugins.queues.tree import Queue
from hostler_plugins.queues.waits import Waits

NO_FLAVOR = Status.unresolvable("node(s) were of no flavor that the pod's queue has")
OVER_QUOTA = Status.unschedulable("node(s) would exceed the quota of the pod's queue")
QUOTA_RESERVED = Status.unresolvable("node(s) would take quota that is reserved for another job")
NODE_RESERVED = Status.unresolvable("node(s) were reserved for another job")
BEING_RECLAIMED = Status.unresolvable("node(s) were being reclaimed by another queue")

_UNCHARGED = (Option({}),)


class Queues(Plugin):
    args: QueuesArgs
    watches = charges.KINDS
    timeout_s = math.inf  # it waits only for other plugins, which have deadlines of their own

    def __init__(self, args: QueuesArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._ledger = ledger = Ledger(handle, args)
        self._lines = lines = Lines(handle, args, ledger)
        self._reservations = reservations = Reservations(handle, args, ledger, lines)
        self._reclaim = Reclaim(handle.snapshot, ledger, lines)
        self._dispatcher = Dispatcher(handle, ledger, lines, reservations, self._reclaim)
        self._waits = Waits(handle.snapshot, ledger, lines, reservations)

    def warm_up(self) -> None:
        self._ledger.catch_up()

    async def dispatch_jobs(self, backlog: Backlog) -> None:
        await self._dispatcher.dispatch(backlog)

    def describe_wait(self, pod: PodInfo) -> str:
        self._ledger.catch_up()
        return self._waits.describe(pod, self.handle.now_s)

    def queue_use(self) -> list[QueueUse]:
        self._ledger.catch_up()
        return self._waits.use(self.handle.now_s)

    def pre_filter(self, pod: PodInfo) -> Status | None:
        if self._reservations.forecaster.is_trying:
            return None
        self._ledger.catch_up()
        member = self._ledger.catalog.membership(pod.template)
        if problem := problem_of(pod, member, self._ledger):
            return Status.unresolvable(problem)
        if self.handle.snapshot.placement(pod.uid):  # It is nominated, and so has had its turn.
            return None
        queue = member.waits_in
        if (blocker := self._lines.blocker(pod, queue)) and not is_pinned(pod):
            return Status.unresolvable(f"{blocker} is ahead in a strict queue")
        options = self._ledger.options(pod, queue) if queue else _UNCHARGED
        is_same_everywhere = len(options) == 1 and not options[0].selector.requirements
        return (
            Status.SKIP if is_same_everywhere and not any(self._obstacles(pod, queue, options[0])) else None
        )

    def filter_nodes(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        queue, everywhere = self._queue_of(pod), self.handle.snapshot.nodes
        options = self._ledger.options(pod, queue) if queue else _UNCHARGED
        *masks, of_no_flavor = nodes_of(options, everywhere)
        rejections: dict[Status, Mask] = {NO_FLAVOR: of_no_flavor} if queue else {}
        if (job := self._lines.by_uid.get(pod.uid)) and job.chosen is not None and len(job.waiting.pods) == 1:
            rejections[NO_FLAVOR] = ~masks[job.chosen]
        if not self._reservations.forecaster.is_trying:  # A forecast has seen to quota itself.
            with self._ledger.without(pod.uid):
                for option, mask in zip(options, masks, strict=True):
                    for status, where in self._obstacles(pod, queue, option):
                        where = mask if where is None else mask & where
                        rejections[status] = rejections[status] | where if status in rejections else where
        return {status: nodes.narrow(mask) for status, mask in rejections.items() if mask.any()}

    def _obstacles(
        self, pod: PodInfo, queue: Queue | None, option: Option
    ) -> Iterator[tuple[Status, Mask | None]]:
        """None stands for all of the option's nodes. A nominated pod has been promised its quota and node."""
        snapshot, ledger, reservations = self.handle.snapshot, self._ledger, self._reservations
        binding, nomination = [], snapshot.placement(pod.uid)
        if reservations.held and not is_pinned(pod):
            job = self._lines.by_uid.get(pod.uid)
            limit_s = job.limit_s if job else limit_of(snapshot, pod)
            demand = option.demand
            if queue and job and len(job.waiting.pods) > 1:  # A gang is within its guarantee only as a whole.
                demand = Counter(self._reclaim.with_rest_of_gang(pod, queue, demand))
                demand.update(ledger.charges[pod.uid].demand if nomination else {})
            binding = reservations.binding(job, queue, ledger.priority(pod), limit_s, demand)
        if reservations.first in binding:
            yield NODE_RESERVED, reservations.nodes(but=nomination.node_name if nomination else "")
        if queue is None:
            yield from ((QUOTA_RESERVED, mask) for mask in self._promised_flavors(pod, binding))
            return
        is_promised = nomination and ledger.charges[pod.uid].demand == option.demand
        if not ledger.usage.fits(queue, option.demand):
            yield OVER_QUOTA, None
        elif binding and not is_promised and not reservations.leaves_quota(queue, option.demand, binding):
            yield QUOTA_RESERVED, None
        if snapshot.nominations:
            # A nomination holds no room against a higher priority, but the victims must not take it back.
            lower = (each for each in snapshot.nominations if each.pod.priority < pod.priority)
            names = {
                each.node_name for each in lower if ledger.charges[each.pod.uid].queue not in (None, queue)
            }
            names.discard(nomination.node_name if nomination else "")
            yield BEING_RECLAIMED, snapshot.nodes.names().is_in(names)

    def _promised_flavors(self, pod: PodInfo, binding: list[Reservation]) -> Iterator[Mask]:
        """Where a pod in no queue would take the quota of a job that has reserved, or of a nominee that would
        only evict it again."""
        snapshot, ledger, first = self.handle.snapshot, self._ledger, self._reservations.first
        if first and first in binding and first.job.queue and first.forecast.start_s < UNKNOWN:
            option = first.forecast.option
            if ledger.crowds_out(pod, first.job.queue, option.demand):
                yield snapshot.nodes.matching(option.selector)
        for nomination in snapshot.nominations if ledger.catalog.keeps_room else ():
            charge = ledger.charges[nomination.pod.uid]
            if charge.queue and charge.pod.priority > pod.priority:
                with ledger.without(charge.pod.uid):
                    is_short = ledger.crowds_out(pod, charge.queue, charge.demand)
                options = ledger.options(charge.pod, charge.queue) if is_short else ()
                yield from (snapshot.nodes.matching(o.selector) for o in options if o.demand == charge.demand)

    def alternatives(self, pods: Sequence[PodInfo]) -> Sequence[Mapping[PodTemplate, Mask]]:
        """For gangs: the largest members share a flavor, that of the running ones if there are any."""
        ledger, queue = self._ledger, self._queue_of(pods[0])
        if queue is None:
            return ()
        amounts = largest_of(pods, ledger)
        largest = [pod for pod in pods if ledger.amounts(pod) == amounts]
        options = options_of(queue, amounts, largest[0].spec.tolerations)
        if len(options) < 2:
            return ()
        choices = list(zip(options, nodes_of(options, self.handle.snapshot.nodes), strict=False))
        running = ledger.by_source.get(gang_of(pods[0].template) or "", set()) - {pod.uid for pod in pods}
        demands = [ledger.charges[uid].demand for uid in running]
        choices = [each for each in choices if each[0].demand in demands] or choices
        choices.sort(key=lambda each: each[0].choice)
        if (job := self._lines.by_uid.get(pods[0].uid)) and job.chosen is not None:
            tried = job.options[job.chosen].selector
            choices = [(o, mask) for o, mask in choices if o.selector == tried] or [
                (options[0], choices[0][1] & False)
            ]
        return [dict.fromkeys((pod.template for pod in largest), mask) for _, mask in choices]

    # What preemption asks.

    def governs(self, pod: PodInfo) -> bool:
        return self._queue_of(pod) is not None

    def could_evict(self, pod: PodInfo) -> bool:
        queue = self._queue_of(pod)
        demands = [option.demand for option in self._ledger.options(pod, queue)] if queue else []
        return pod.uid in self._ledger.charges or self._reclaim.could_evict(
            queue, self._ledger.priority(pod), demands
        )

    def may_evict(self, pod: PodInfo, victim: PodInfo) -> bool:
        queue = self._queue_of(pod)
        return self._reclaim.may_evict(pod, queue, victim) if queue else victim.priority < pod.priority

    def eviction_rank(self, pod: PodInfo, victim: PodInfo) -> tuple[object, ...]:
        return self._reclaim.rank(self._queue_of(pod), victim)

    def quota_victims(self, pod: PodInfo, node: NodeView) -> Iterator[PodInfo]:
        queue = self._queue_of(pod)
        return self._reclaim.quota_victims(pod, queue, node) if queue else iter(())

    def _queue_of(self, pod: PodInfo) -> Queue | None:
        """It also brings the ledger up to date."""
        self._ledger.catch_up()
        return self._ledger.catalog.membership(pod.template).waits_in
