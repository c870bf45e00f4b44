"""What a pending pod is told of its queue, its place, and what it waits for."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from hostler import PodInfo, QueueUse, QuotaUse, SnapshotView
from hostler.objects import format_amount, timestamp_of
from hostler_plugins.queues.charges import Ledger
from hostler_plugins.queues.demands import Option
from hostler_plugins.queues.jobs import Job, Lines
from hostler_plugins.queues.reservations import RESERVED, Reservation, Reservations
from hostler_plugins.queues.room import has_room, usable_options
from hostler_plugins.queues.time_limits import UNKNOWN
from hostler_plugins.queues.tree import NO_QUOTA, Queue

Cause = Literal["preemption", "members", "turn", "quota", "reservation", "room"]
_MAX_NAMED_JOBS = 100


class Waits:
    def __init__(
        self, snapshot: SnapshotView, ledger: Ledger, lines: Lines, reservations: Reservations
    ) -> None:
        self._snapshot, self._ledger, self._lines, self._reservations = snapshot, ledger, lines, reservations

    def describe(self, pod: PodInfo, now_s: float) -> str:
        member, job = self._ledger.catalog.membership(pod.template), self._lines.by_uid.get(pod.uid)
        if member.is_admitted:
            return f"Kueue has admitted it to {member.queue or 'its queue'}."
        if job is None or job.queue is not member.queue:  # it is only being asked about
            shortage = member.queue and self._shortage(member.queue, self._ledger.options(pod, member.queue))
            return (
                f"It is in {member.queue}{f', and lacks quota: {shortage}' if shortage else ''}."
                if member.queue
                else ""
            )
        if job.problem:
            return ""
        where = f"in {job.queue}" if job.queue else "outside the queues"
        place = f"It is job {self._lines.place(job)} of {len(self._lines.lines[job.queue])} {where}"
        reservation = self._reservations.of(job)
        promise = f" {self._promise(reservation, now_s)}" if reservation else ""
        return f"{place}, and waits for {self._cause(pod, job, now_s)[1]}.{promise}"

    def _cause(self, pod: PodInfo, job: Job, now_s: float) -> tuple[Cause, str]:
        reservations, placement = self._reservations, self._snapshot.placement(pod.uid)
        if placement and placement.nominated:
            return "preemption", "its victims to leave"
        if not job.is_complete:
            return "members", "the rest of its gang"
        if blocker := self._lines.blocker(pod, job.queue):
            return "turn", f"{blocker} to start"
        options = [job.options[number] for number in usable_options(job, self._snapshot.nodes)]
        if job.queue and (shortage := self._shortage(job.queue, options or job.options)):
            return "quota", f"quota: {shortage}"
        if (reservation := self._in_the_way(job)) is None:
            return "room", "room"
        start_s = reservations.start_of(reservation)
        by = f" that ends by {_time(start_s)}" if start_s < UNKNOWN else ""
        way = f"; only a job with a time limit{by} may go first" if start_s > now_s else ""
        return "reservation", f"room that is reserved for {reservation.job}{way}"

    def _in_the_way(self, job: Job) -> Reservation | None:
        reservations, nodes = self._reservations, self._snapshot.nodes
        for option in job.options[:1] if reservations.held and has_room(job, nodes.free) else ():
            for each in reservations.binding(job, job.queue, job.priority, job.limit_s, option.demand):
                if each is reservations.first and not has_room(job, nodes.free, ~reservations.nodes()):
                    return each
                if job.queue and not reservations.leaves_quota(job.queue, option.demand, [each]):
                    return each
        return None

    def use(self, now_s: float) -> list[QueueUse]:
        queues = [each for each in self._ledger.catalog.queues if each.name]
        return [self._use(queue, now_s) for queue in (*queues, None)]

    def _use(self, queue: Queue | None, now_s: float) -> QueueUse:
        """Jobs of one shape wait for the same, but for the first of a strict queue."""
        jobs = list(self._lines.lines.get(queue, ()))
        causes: dict[object, Cause] = {}
        waits_for: dict[str, str] = {}
        for job in jobs:
            pod = job.waiting.pods[0]
            key = (
                job.shape,
                job.limit_s,
                job.is_complete,
                not self._snapshot.placement(pod.uid),
                job is jobs[0],
            )
            if key not in causes:
                causes[key] = self._cause(pod, job, now_s)[0]
            waits_for[pod.key] = "declaration" if job.problem else causes[key]
        first = self._reservations.first
        forecast = first.forecast if first and first.job.queue is queue else None
        return QueueUse(
            queue.name if queue else "",
            queue.parent.name if queue and queue.parent else "",
            tuple(self._quotas(queue)) if queue else (),
            dict(Counter(waits_for.values())),
            max((now_s - job.created_s for job in jobs), default=0.0),
            tuple(sorted(forecast.nodes)) if forecast else (),
            max(forecast.start_s, now_s) if forecast and forecast.start_s < UNKNOWN else None,
            dict(islice(waits_for.items(), _MAX_NAMED_JOBS)),
        )

    def _quotas(self, queue: Queue) -> Iterator[QuotaUse]:
        used = self._ledger.usage.of(queue)
        for flavor, resource in sorted({*queue.quotas, *(key for key, amount in used.items() if amount)}):
            quota = queue.quotas.get((flavor, resource), NO_QUOTA)
            bounds = (None if each == math.inf else each for each in (quota.guarantee, quota.limit))
            yield QuotaUse(resource, flavor, used.get((flavor, resource), 0), *bounds)

    def _shortage(self, queue: Queue, options: Sequence[Option]) -> str:
        """It is empty if one of the options fits."""
        usage, found = self._ledger.usage, []
        for option in options:
            if (shortage := next(usage.shortages(queue, option.demand), None)) is None:
                return ""
            full, (flavor, resource) = shortage
            amounts = (
                usage.of(full)[shortage[1]],
                full.quotas.get(shortage[1], NO_QUOTA).limit,
                option.demand[shortage[1]],
            )
            used, limit, needed = (format_amount(resource, math.floor(each)) for each in amounts)
            of_flavor = (
                f" of flavor {flavor}"
                if any(each.selector.requirements for each in options) and flavor
                else ""
            )
            state = "used" if full is queue else "used or not lent"
            taken = f"{used} of the {limit} that {full} may have are {state}"
            found.append(f"it needs {needed} {resource}{of_flavor}, and {taken}")
        return "; ".join(dict.fromkeys(found))

    def _promise(self, reservation: Reservation, now_s: float) -> str:
        start_s, count = self._reservations.start_of(reservation), len(reservation.forecast.nodes)
        if reservation is not self._reservations.first:
            return "Its queue keeps quota for it, and it reserves nodes in its turn."
        nodes = f"{RESERVED} {count} node{'s' * (count != 1)}"
        if start_s >= UNKNOWN:
            return f"{nodes}. Its start is unknown, as pods with no time limit are in the way."
        return f"{nodes}, and is expected to start {f'by {_time(start_s)}' if start_s > now_s else 'now'}."


def _time(seconds: float) -> str:
    return timestamp_of(math.ceil(seconds))
