"""Which job is tried next.

Each queue offers the first of its jobs that might start. Of those, what needs no borrowing goes first, and
then the job that leaves its queue with the lowest share. Jobs that plainly cannot start are not tried.
"""

import heapq
from collections.abc import Hashable, Iterator
from typing import Any

import msgspec
import numpy as np

from hostler import Backlog, Handle
from hostler_plugins.queues.charges import Ledger
from hostler_plugins.queues.jobs import Job, Lines
from hostler_plugins.queues.reclaim import Reclaim
from hostler_plugins.queues.reservations import Reservations, is_pinned, option_when_idle
from hostler_plugins.queues.room import has_room, nodes_for, usable_options
from hostler_plugins.queues.tree import Queue

_MIN_SILENCE_S = 300.0
_NO_NEWS = "", None, None, False


class _Told(msgspec.Struct, frozen=True, gc=False):
    """What a job's message said, and when."""

    at_s: float
    place: int
    news: object


class Dispatcher:
    def __init__(
        self, handle: Handle, ledger: Ledger, lines: Lines, reservations: Reservations, reclaim: Reclaim
    ) -> None:
        self._handle, self._ledger, self._lines = handle, ledger, lines
        self._reservations, self._reclaim = reservations, reclaim
        self._told: dict[object, _Told] = {}
        self._hopeless: set[tuple[int, float]] = set()  # shapes and limits; room only shrinks in a pass
        self._has_room: dict[Hashable, bool] = {}
        self._nominated: set[Job] = set()
        self._tried: set[Job] = set()

    async def dispatch(self, backlog: Backlog) -> None:
        self._ledger.catch_up()
        added = self._lines.update(backlog.waiting, self._handle.now_s)
        if len(self._told) > 2 * len(backlog.waiting):
            self._told = {each: told for each, told in self._told.items() if each in backlog.waiting}
        by_uid, self._tried = self._lines.by_uid, set()
        self._nominated = {
            by_uid[n.pod.uid] for n in self._handle.snapshot.nominations if n.pod.uid in by_uid
        }
        await self._reservations.renew(added, backlog)
        while await self._one_pass(backlog) or await self._tell(backlog):
            await self._reservations.renew((), backlog)

    async def _one_pass(self, backlog: Backlog) -> bool:
        """Returns whether to begin again, as a reservation that kept earlier jobs out has ended or moved."""
        self._hopeless, self._has_room, now_s = set(), {}, self._handle.now_s
        offers: list[tuple[Any, int, Job, Iterator[Job]]] = []

        def offer(number: int, line: Iterator[Job]) -> None:
            if job := next(line, None):
                heapq.heappush(offers, (self._rank(job), number, job, line))

        for number, queue in enumerate(list(self._lines.lines)):
            offer(number, self._candidates(queue, backlog, now_s))
        while offers and not backlog.must_return:
            rank, number, job, line = heapq.heappop(offers)
            if offers and (current := self._rank(job)) > rank:  # a queue beside it has borrowed since
                heapq.heappush(offers, (current, number, job, line))
                continue
            is_due = job not in self._nominated and self._reservations.is_due(job, now_s)
            is_worth_a_try = self._might_start(job, backlog)
            if (
                is_worth_a_try and is_due and not self._could_preempt(job)
            ):  # Its one try must tell it the news.
                is_worth_a_try = bool(await backlog.would_fit(job.waiting, ()))
                self._ledger.catch_up()
            if is_worth_a_try and await self._attempt(job, backlog):
                if self._reservations.release(job) or self._reservations.is_delayed_by(job):
                    return True
            elif is_due and not backlog.must_return:
                await self._reservations.reserve(job, backlog)
                self._has_room.clear()
            offer(number, line)
        return False

    def _candidates(self, queue: Queue | None, backlog: Backlog, now_s: float) -> Iterator[Job]:
        """The jobs that might start, or should reserve. Most others cost only a lookup."""
        reservations, hopeless, is_strict = self._reservations, self._hopeless, self._lines.is_strict(queue)
        overdue_before_s = now_s - reservations.after_s
        for job in list(self._lines.lines[queue]):
            held = reservations.held.get(queue)
            is_open = (
                (job.shape, job.limit_s) not in hopeless
                or job in self._nominated
                or (held and held.job is job)
            )
            if (is_open and self._might_start(job, backlog)) or (
                job.created_s <= overdue_before_s and reservations.is_due(job, now_s)
            ):
                yield job
            if is_strict and job.can_block and job.waiting in self._lines.jobs:
                behind = (each for each in self._nominated if each.queue is queue and each is not job)
                yield from sorted(behind, key=self._lines.order)  # They have had their turn.
                return

    def _rank(self, job: Job) -> Any:
        """By the option that it would get. If it must preempt, that may be any that it could use."""
        queue, usage, order = job.queue, self._ledger.usage, self._lines.order(job)
        numbers = [0] if len(job.options) == 1 else self._open_options(job)
        numbers = numbers or self._best_first(job, usable_options(job, self._handle.snapshot.nodes))
        if queue is None or not numbers or not usage.borrows(queue, demand := job.options[numbers[0]].demand):
            return False, (), order
        return True, usage.shares(queue, demand, self._ledger.catalog.totals[queue.root]), order

    def _best_first(self, job: Job, numbers: list[int]) -> list[int]:
        def cost(number: int) -> tuple[object, ...]:
            option = job.options[number]
            return bool(job.queue and self._ledger.usage.borrows(job.queue, option.demand)), option.choice

        return sorted(numbers, key=cost) if numbers[1:] else numbers

    def _might_start(self, job: Job, backlog: Backlog) -> bool:
        """An incomplete gang is tried, so that it is parked until it changes."""
        if job.waiting not in backlog.ready or job.problem:
            return False
        if job in self._nominated or not job.is_complete:
            return True
        key, is_holder = (job.shape, job.limit_s), self._reservations.of(job) is not None
        if key in self._hopeless and not is_holder:
            return False
        if self._open_options(job) or self._could_preempt(job):
            return True
        self._hopeless.add(key)
        return False

    def _could_preempt(self, job: Job) -> bool:
        return (
            any(pod.spec.preemption_policy != "Never" for pod, _, _ in job.sizes)
            and self._reclaim.could_evict(job.queue, job.priority, [each.demand for each in job.options])
            and option_when_idle(job, self._handle.snapshot.nodes) is not None
        )

    def _open_options(self, job: Job) -> list[int]:
        """Those that have quota and room, best first. A try finds out if the last room has gone, but the rank
        of a job with a choice cannot wait for that."""
        reservations, nodes, found = self._reservations, self._handle.snapshot.nodes, []
        is_simple = len(job.sizes) == 1 and not is_pinned(job.waiting.pods[0])
        for number, option in enumerate(job.options):
            binding = []
            if is_simple and reservations.held:
                binding = reservations.binding(job, job.queue, job.priority, job.limit_s, option.demand)
            key = job.node_needs, number, (is_kept_off := reservations.first in binding)
            if (is_free := self._has_room.get(key)) is None or (is_free and job.options[1:]):
                among = nodes_for(job, number, nodes) if job.options[1:] else np.ones(len(nodes), bool)
                among = among & ~reservations.nodes() if is_kept_off else among
                is_free = self._has_room[key] = has_room(job, nodes.free, among)
            if is_free and (not job.queue or reservations.leaves_quota(job.queue, option.demand, binding)):
                found.append(number)
        return self._best_first(job, found)

    async def _choose(self, job: Job, backlog: Backlog) -> None:
        """The best option on which it fits, if it has a choice. Scores alone would pick any."""
        numbers = self._open_options(job) if job.options[1:] and job not in self._nominated else []
        for job.chosen in numbers if numbers[1:] else ():
            if await backlog.would_fit(job.waiting, ()):
                break
        else:
            job.chosen = None
        self._ledger.catch_up()

    async def _attempt(self, job: Job, backlog: Backlog) -> bool:
        if job in self._tried:  # A call has one try for each job, so its news waits for the next.
            return False
        self._tried.add(job)
        try:
            await self._choose(job, backlog)
            with self._reclaim.trying(job):
                has_started = await backlog.attempt(job.waiting)
        finally:
            job.chosen = None
        self._ledger.catch_up()
        if has_started:
            self._lines.remove(job)
        else:
            self._has_room.clear()
            self._told[job.waiting] = _Told(self._handle.now_s, self._lines.place(job), self._news(job))
        return has_started

    def _news(self, job: Job) -> object:
        reservation = self._reservations.of(job)
        start_s = self._reservations.start_of(reservation) if reservation else None
        has_nodes = reservation and reservation is self._reservations.first
        is_nominated = any(self._handle.snapshot.placement(pod.uid) for pod in job.waiting.pods)
        return job.problem, start_s and start_s // 60, has_nodes, is_nominated

    async def _tell(self, backlog: Backlog) -> bool:
        """Only a try gives a pod its message. That costs a write, so new places are told ever less often.

        Returns whether to begin again, as a pass does.
        """
        now_s, lines, held = self._handle.now_s, self._lines, self._reservations.held
        for queue, line in list(lines.lines.items()):
            holder = held[queue].job if queue in held else None
            for job in list(line):
                if backlog.must_return:
                    return False
                told = self._told.get(job.waiting)
                if (
                    told is None
                    or job.waiting in backlog.failed
                    or (
                        (job is holder or job.problem or told.news != _NO_NEWS)
                        and told.news != self._news(job)
                    )
                ):
                    is_due = True
                else:
                    silence_s = now_s - told.at_s
                    is_time = not silence_s or silence_s >= max(told.at_s - job.created_s, _MIN_SILENCE_S)
                    is_due = is_time and told.place != lines.place(job)
                if is_due and await self._attempt(job, backlog) and self._reservations.release(job):
                    return True
        return False
