"""What is held for jobs that have waited long, and who may use it meanwhile.

In each queue, the first job that is overdue and cannot start reserves its quota. One of those at a time also
reserves nodes. A job keeps its reservation until it starts, and its start moves only earlier, unless the
cluster changes under it.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from hostler import Backlog, Handle, Mask, Nodes, PodInfo
from hostler_plugins.queues.args import QueuesArgs
from hostler_plugins.queues.charges import Ledger
from hostler_plugins.queues.demands import Option
from hostler_plugins.queues.forecast import Forecast, Forecaster
from hostler_plugins.queues.jobs import Job, Lines
from hostler_plugins.queues.room import suitable, usable_options
from hostler_plugins.queues.time_limits import OVERRUN_S, UNKNOWN
from hostler_plugins.queues.tree import Demand, Queue

RESERVED = "It has reserved"
"""In a pod's message, from which a new leader learns whose turn it was."""

_REST_PER_POD_S = 0.002
"""After a forecast that looked at many pods, the next one that is not forced waits this long for each."""
_MAX_FAILURES_AT_ONCE = 4
_MIN_RETRY_S = 300.0


@dataclass(eq=False, slots=True)
class Reservation:
    """`basis` is what its forecast was made from, and `times` and `staying` how its nodes stood then."""

    job: Job
    forecast: Forecast
    basis: Hashable = None
    times: list[list[float]] = field(default_factory=list)
    staying: set[str] = field(default_factory=set)
    rests_until: float = 0.0


class Reservations:
    """`held` is by queue, oldest first, and `first` is the one with nodes."""

    def __init__(self, handle: Handle, args: QueuesArgs, ledger: Ledger, lines: Lines) -> None:
        self._handle, self._ledger, self._lines = handle, ledger, lines
        self.after_s = math.inf if args.reserve_after_s is None else args.reserve_after_s
        self._retry_at: dict[str, tuple[float, str]] = {}  # for jobs that would never fit, by name
        self._failures = 0
        self.forecaster = Forecaster(handle, ledger)
        self.held: dict[Queue | None, Reservation] = {}
        self.first: Reservation | None = None

    async def renew(self, added: Iterable[Job], backlog: Backlog) -> None:
        """Follow the jobs and the cluster. `added` has the jobs that are new or have changed."""
        self._failures, by_name, before = 0, {job.waiting.name: job for job in added}, self.held
        self.held = {}
        for each in before.values():
            if changed := by_name.get(each.job.waiting.name):
                each.basis = (
                    each.basis
                    if changed.shape == each.job.shape and changed.queue is each.job.queue
                    else None
                )
                each.job = changed
            if self._lines.jobs.get(each.job.waiting) is each.job and each.job.can_block and each.job.options:
                self.held.setdefault(each.job.queue, each)
        if self.first not in self.held.values():
            self.first = None
        for job in by_name.values() if self.first is None else ():
            if _had_nodes(job.waiting.pods[0]) and self.is_due(job, self._handle.now_s):
                self.held = {job.queue: Reservation(job, Forecast(0, job.options[0])), **self.held}
        for job in [each.job for each in self.held.values()]:
            if self._lines.blocker(job.waiting.pods[0], job.queue):
                self.release(job)
        if len(self._retry_at) > 2 * len(self._lines.jobs):
            names = {each.name for each in self._lines.jobs}
            self._retry_at = {name: at for name, at in self._retry_at.items() if name in names}
        if self.first:
            await self._review(self.first, backlog)
        await self._pass_on_nodes(backlog)

    def is_due(self, job: Job, now_s: float) -> bool:
        """Whether it should reserve, if it cannot start."""
        if now_s - job.created_s < self.after_s:
            return False
        if (current := self.held.get(job.queue)) and current.job.priority >= job.priority:
            return False
        return job.can_block and bool(job.options) and not self._is_resting(job, now_s)

    def _is_resting(self, job: Job, now_s: float) -> bool:
        until_s, nominee = self._retry_at.get(job.waiting.name, (0, ""))
        if nominee and not ((record := self._handle.snapshot.placement(nominee)) and record.nominated):
            until_s = 0
        return self._failures >= _MAX_FAILURES_AT_ONCE or until_s > now_s

    async def reserve(self, job: Job, backlog: Backlog) -> None:
        if (option := option_when_idle(job, self._handle.snapshot.nodes)) is None:
            self._give_up(job)
            return
        if job.queue in self.held and await self._new_forecast(job, backlog) is None:
            self._fail(job)  # and so the job that it outranks keeps its turn
            return
        if self.held.get(job.queue) is self.first:
            self.first = None
        self.held[job.queue] = Reservation(job, Forecast(0, option))
        await self._pass_on_nodes(backlog)

    def release(self, job: Job) -> bool:
        """The job has started, or cannot. Returns whether it held anything."""
        if (reservation := self.of(job)) is not None:
            del self.held[job.queue]
            self.first = None if self.first is reservation else self.first
        return reservation is not None

    def is_delayed_by(self, job: Job) -> bool:
        """Whether this job, which has just started, has passed the one with nodes and stays in its way."""
        if self.first is None or self._handle.now_s + job.limit_s <= self.first.forecast.start_s:
            return False
        records = (self._handle.snapshot.placement(pod.uid) for pod in job.waiting.pods)
        return any(each and each.node_name in self.first.forecast.nodes for each in records)

    def of(self, job: Job) -> Reservation | None:
        reservation = self.held.get(job.queue)
        return reservation if reservation and reservation.job is job else None

    async def _pass_on_nodes(self, backlog: Backlog) -> None:
        """Nodes would stand idle for a job that is at its own queue's limit, so that waits for quota."""
        for each in list(self.held.values()):
            if self.first is None and not self._is_at_own_limit(each.job):
                await self._forecast(each, backlog)
                self.first = self.of(each.job)

    def _is_at_own_limit(self, job: Job) -> bool:
        queue, usage = job.queue, self._ledger.usage
        return queue is not None and all(
            any(
                full is queue or full.parent for full, _ in usage.shortages(queue, job.options[number].demand)
            )
            for number in usable_options(job, self._handle.snapshot.nodes)
        )

    async def _review(self, reservation: Reservation, backlog: Backlog) -> None:
        job, old, now_s = reservation.job, reservation.forecast, self._handle.now_s
        times = self.forecaster.times_on(job, old)
        is_intact = reservation.basis is not None and not _any_later(times, reservation.times)
        is_intact = is_intact and not 0 < old.start_s <= now_s - OVERRUN_S and self._are_usable(job, old)
        # The times are for one member, and so miss a pod that takes the room of a second on the same node.
        is_intact = is_intact and self.forecaster.staying_on(old) <= reservation.staying
        if not is_intact or (now_s >= reservation.rests_until and self._basis(job) != reservation.basis):
            await self._forecast(reservation, backlog, old if is_intact else None)

    def _are_usable(self, job: Job, forecast: Forecast) -> bool:
        rows = [self._handle.snapshot.row(name) for name in forecast.nodes]
        is_open = suitable(self._handle.snapshot.nodes, job.unlike_pods)
        return all(row is not None and is_open[row] for row in rows)

    def _basis(self, job: Job) -> Hashable:
        queue, ledger = job.queue, self._ledger
        is_short = queue and not all(ledger.usage.fits(queue, option.demand) for option in job.options)
        return self.forecaster.outline(job), is_short and ledger.version

    async def _forecast(
        self, reservation: Reservation, backlog: Backlog, old: Forecast | None = None
    ) -> None:
        job, forecaster = reservation.job, self.forecaster
        new = await self._new_forecast(job, backlog)
        if old and (new is None or old.start_s < new.start_s):  # A job that passed may have taken its quota.
            quota_s = forecaster.quota_free_at(job.queue, old.option, counting_others=True)
            old = old if quota_s <= max(old.start_s, self._handle.now_s) else None
        best = old if old and (new is None or old.start_s < new.start_s) else new
        if best is None and reservation is self.first and self._handle.snapshot.nominations:
            reservation.basis = None  # A forecast leaves out nodes with nominees, so it is made again.
            return
        if best is None:
            self.release(job)
            self._fail(job)
            return
        reservation.forecast, reservation.basis = best, self._basis(job)
        reservation.times, reservation.staying = forecaster.times_on(job, best), forecaster.staying_on(best)
        reservation.rests_until = self._handle.now_s + forecaster.work * _REST_PER_POD_S

    async def _new_forecast(self, job: Job, backlog: Backlog) -> Forecast | None:
        self.forecaster.work = 0
        forecast = await self.forecaster.forecast(job, backlog)
        self._ledger.catch_up()
        return forecast

    def _fail(self, job: Job) -> None:
        self._failures += 1
        self._give_up(job, next((each.pod.uid for each in self._handle.snapshot.nominations), ""))

    def _give_up(self, job: Job, nominee: str = "") -> None:
        """It is looked at again when it has waited twice as long, or once that pod is no longer nominated, as
        a forecast leaves out the nodes that have nominees."""
        now_s = self._handle.now_s
        self._retry_at[job.waiting.name] = now_s + max(now_s - job.created_s, _MIN_RETRY_S), nominee

    def start_of(self, reservation: Reservation) -> float:
        """One that has no nodes yet does not count on starting before the one that has."""
        if reservation is not self.first:
            job, version = reservation.job, self._ledger.versions[reservation.job.queue]
            if reservation.basis != version:
                usable = [
                    job.options[n] for n in usable_options(job, self._handle.snapshot.nodes)
                ] or job.options
                ends = (self.forecaster.quota_free_at(job.queue, o, counting_others=False) for o in usable)
                start_s, option = min(zip(ends, usable, strict=True), key=lambda each: each[0])
                reservation.forecast, reservation.basis = Forecast(min(start_s, UNKNOWN), option), version
        return max(reservation.forecast.start_s, self.first.forecast.start_s if self.first else 0)

    def binding(
        self, job: Job | None, queue: Queue | None, priority: int, limit_s: float, demand: Demand
    ) -> list[Reservation]:
        """The reservations that such a job must leave alone: those that it neither outranks nor ends before.

        A job within its queue's guarantee outranks another queue's job that would borrow.
        """
        found, end_s, usage = [], self._handle.now_s + limit_s, self._ledger.usage
        for each in dict.fromkeys(filter(None, (self.held.get(queue), self.first))):
            other = each.job.queue
            if each.job is job or priority > each.job.priority or end_s <= self.start_of(each):
                continue
            is_owed = queue and other and queue is not other and not usage.borrows(queue, demand)
            if not (is_owed and other and usage.borrows(other, each.forecast.option.demand)):
                found.append(each)
        return found

    def leaves_quota(self, queue: Queue, demand: Demand, binding: list[Reservation]) -> bool:
        """Whether the demand fits beside what these have reserved.

        A guarantee does not wait for another queue's job whose start is unknown, as that could be for good.
        """
        usage = self._ledger.usage
        if not binding:
            return usage.fits(queue, demand)
        if not usage.borrows(queue, demand):
            binding = [each for each in binding if each.job.queue is queue or self.start_of(each) < UNKNOWN]
        reserved = [(each.job.queue, each.forecast.option.demand) for each in binding if each.job.queue]
        for owner, amounts in reserved:
            usage.add(owner, amounts)
        fits = usage.fits(queue, demand)
        for owner, amounts in reserved:
            usage.add(owner, amounts, -1)
        return fits

    def nodes(self, but: str = "") -> Mask:
        """Those that are reserved."""
        return self._handle.snapshot.nodes.names().is_in(
            self.first.forecast.nodes - {but} if self.first else ()
        )


def is_pinned(pod: PodInfo) -> bool:
    """Whether it is a daemon, which has no other node to go to and so ignores reservations."""
    owner = pod.template.controller
    return owner is not None and owner.kind == "DaemonSet"


def _had_nodes(pod: PodInfo) -> bool:
    condition = pod.pod.status.condition("PodScheduled")
    return condition is not None and RESERVED in condition.message


def option_when_idle(job: Job, nodes: Nodes) -> Option | None:
    """The first that it could have if nothing else ran."""
    usable = (job.options[number] for number in usable_options(job, nodes))
    return next(
        (each for each in usable if job.queue is None or _within_limits(job.queue, each.demand)), None
    )


def _within_limits(queue: Queue, demand: Demand) -> bool:
    """The limit of a root with no name moves with the pods that are in no queue, so it is left out."""
    return all(
        amount <= q.quotas[key].limit
        for q in queue.path()
        for key, amount in demand.items()
        if q.name and key in q.quotas
    )


def _any_later(times: list[list[float]], before: list[list[float]]) -> bool:
    return any(
        a > b for now, then in zip(times, before, strict=False) for a, b in zip(now, then, strict=False)
    )
