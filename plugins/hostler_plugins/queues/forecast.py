"""Where and when a job could start, if running pods end at their limits and no others come.

Requests alone give each node's earliest time. The profile's plugins then have the last word, on a fork from
which the pods that end by then are gone.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from hostler import Backlog, Handle, Ints, NodeView, PodInfo
from hostler_plugins.queues.charges import Charge, Ledger
from hostler_plugins.queues.demands import Option, nodes_of
from hostler_plugins.queues.jobs import Job, Requests
from hostler_plugins.queues.room import suitable
from hostler_plugins.queues.time_limits import OVERRUN_S, UNKNOWN, end_of
from hostler_plugins.queues.tree import Queue, is_device

Times = NDArray[np.float64]

_MAX_BISECTIONS = 6


class Forecast(msgspec.Struct, frozen=True):
    """`start_s` is `UNKNOWN` if a pod with no limit is in the way."""

    start_s: float
    option: Option
    nodes: frozenset[str] = frozenset()


class Forecaster:
    """It `is_trying` while a job is on its fork. `work` counts the pods looked at."""

    def __init__(self, handle: Handle, ledger: Ledger) -> None:
        self._handle, self._snapshot, self._ledger = handle, handle.snapshot, ledger
        self.is_trying, self.work = False, 0

    def quota_free_at(self, queue: Queue | None, option: Option, *, counting_others: bool) -> float:
        """When enough has ended in the queue, or anywhere in its tree. It is 0 if that is so now."""
        ledger, now_s = self._ledger, self._handle.now_s
        if queue is None or ledger.usage.fits(queue, option.demand):
            return 0.0
        queues = (
            [each for each in ledger.by_queue if each is None or each.root is queue.root]
            if counting_others
            else [queue]
        )
        charges = [
            c for each in queues for c in ledger.by_queue[each].values() if c.demand.keys() & option.demand
        ]
        ends, gone = [self._end(each.pod, now_s) for each in charges], list[Charge]()
        self.work += len(charges)
        try:
            for position in sorted(range(len(ends)), key=ends.__getitem__):
                gone.append(charges[position])
                self._count(gone[-1], -1)
                if ledger.usage.fits(queue, option.demand):
                    return ends[position]
            return math.inf
        finally:
            for charge in gone:
                self._count(charge, 1)

    def _count(self, charge: Charge, sign: int) -> None:
        """A pod in no queue lowers what all queues together may have."""
        if charge.queue:
            self._ledger.usage.add(charge.queue, charge.demand, sign)
        else:
            self._ledger.catalog.count_outside(charge.demand, sign)

    def outline(self, job: Job) -> Hashable:
        """While this stays the same, a new forecast would be no earlier for want of nodes."""
        firsts = (self._earliest(job, n) for n in range(len(job.options)))
        return tuple(
            (times[rows[:count]].tobytes(), rows[:count].tobytes())
            for e in firsts
            for rows, times, count in e
        )

    def times_on(self, job: Job, forecast: Forecast) -> list[list[float]]:
        """For each size of member, the earliest time on each of the forecast's nodes."""
        rows = [row for name in sorted(forecast.nodes) if (row := self._snapshot.row(name)) is not None]
        return [self._times(pod, requests)[rows].tolist() for pod, requests, _ in job.sizes]

    def staying_on(self, forecast: Forecast) -> set[str]:
        """The UIDs of the pods that will still be on its nodes at its start."""
        snapshot, now_s = self._snapshot, self._handle.now_s
        rows = (row for row in map(snapshot.row, forecast.nodes) if row is not None)
        pods = (pod for row in rows for pod in snapshot.nodes[row].pods)
        return {pod.uid for pod in pods if self._end(pod, now_s) > max(forecast.start_s, now_s)}

    async def forecast(self, job: Job, backlog: Backlog) -> Forecast | None:
        found = []
        for number, option in enumerate(job.options):
            quota_s = self.quota_free_at(job.queue, option, counting_others=True)
            self.is_trying, job.chosen = True, number
            try:
                if quota_s < math.inf and (nodes := await self._search(job, number, quota_s, backlog)):
                    found.append(Forecast(max(quota_s, *nodes.values()), option, frozenset(nodes)))
            finally:
                self.is_trying, job.chosen = False, None
        return min(found, key=lambda each: each.start_s, default=None)

    async def _search(self, job: Job, option: int, quota_s: float, backlog: Backlog) -> Mapping[str, float]:
        """The nodes, each with the time at which it is free. It takes ever more of the earliest, until the
        job fits, and then looks for the earliest time on those."""
        earliest, now_s, nodes = self._earliest(job, option), self._handle.now_s, self._snapshot.nodes
        if not all(len(rows) for rows, _, _ in earliest):
            return {}
        factor, failed_s, is_last = 1, -math.inf, False
        while True:
            chosen = [(rows[: count * factor], times) for rows, times, count in earliest]
            until_s = (
                UNKNOWN if is_last else max(quota_s, now_s, *(times[rows[-1]] for rows, times in chosen))
            )
            views = [nodes[row] for row in np.unique(np.concatenate([rows for rows, _ in chosen])).tolist()]
            ends = [(self._end(pod, now_s), view.name, pod) for view in views for pod in view.pods]
            if found := await self._try(job, ends, until_s, backlog):
                break
            if is_last:
                return {}
            is_last = all(count * factor >= len(rows) for rows, _, count in earliest)
            factor, failed_s = factor * 2, until_s
        between = sorted({end for end, _, _ in ends if failed_s < end < until_s}) if factor > 1 else []
        for _ in range(_MAX_BISECTIONS):
            if between:
                middle = len(between) // 2
                earlier = await self._try(job, ends, between[middle], backlog)
                found, between = (earlier, between[:middle]) if earlier else (found, between[middle + 1 :])
        return found

    async def _try(
        self, job: Job, ends: Iterable[tuple[float, str, PodInfo]], until_s: float, backlog: Backlog
    ) -> dict[str, float]:
        gone = [each for each in ends if each[0] <= until_s]
        self.work += len(gone)
        free_at = dict.fromkeys(
            (await backlog.would_fit(job.waiting, [pod for _, _, pod in gone])).values(), 0.0
        )
        for end_s, name, _ in gone:
            if name in free_at:
                free_at[name] = max(free_at[name], end_s)
        start_s = max(free_at.values(), default=0.0)
        by_then = [pod for end_s, _, pod in gone if end_s <= start_s]
        if free_at and len(by_then) < len(gone):  # A pod on another node may repel it, as from a whole zone.
            found = await backlog.would_fit(job.waiting, by_then)
            if not found:
                return dict.fromkeys(free_at, max(end_s for end_s, _, _ in gone))
            return dict.fromkeys(found.values(), start_s)
        return free_at

    def _earliest(self, job: Job, option: int) -> list[tuple[Ints, Times, int]]:
        """For each size of member: the rows that could ever take one, in order, all rows' times, and how many
        members there are. Of nodes that are free at the same time, the emptiest comes first."""
        nodes, found = self._snapshot.nodes, []
        largest = max(job.sizes, key=lambda size: sum(amount for name, amount in size[1] if is_device(name)))
        for size in job.sizes:
            pod, requests, count = size
            times = self._times(pod, requests)
            usable = suitable(nodes, [pod]) & (times < math.inf)
            if size is largest:
                usable &= nodes_of(job.options, nodes)[option]
            usable[
                [
                    row
                    for n in self._snapshot.nominations
                    if (row := self._snapshot.row(n.node_name)) is not None
                ]
            ] = False
            rows = usable.nonzero()[0]
            main = max(
                (name for name, _ in requests),
                key=lambda name: (is_device(name), name == "cpu"),
                default="pods",
            )
            found.append(
                (rows[np.lexsort((-nodes.free(main)[rows].astype(float), times[rows]))], times, count)
            )
        return found

    def _times(self, pod: PodInfo, requests: Requests) -> Times:
        unchecked = frozenset(name for name, amount in pod.requests.items() if amount).difference(
            dict(requests)
        )
        devices = unchecked if unchecked or pod.spec.resource_claims else None
        read = partial(self._free_at, requests, devices)
        times = self._snapshot.nodes.column(("Queues", requests, devices), read, float, reads_pods=True)
        return np.where((times > 0) & (times <= self._handle.now_s - OVERRUN_S), UNKNOWN, times)

    def _free_at(self, requests: Requests, devices: frozenset[str] | None, node: NodeView) -> float:
        """It cannot count devices, so a pod that needs any waits for all that have some."""
        lacking = {name: amount - node.free(name) for name, amount in requests if amount > node.free(name)}
        free_at, now_s = 0.0, self._handle.now_s
        if devices is not None:
            users = (pod for pod in node.pods if pod.spec.resource_claims or devices & pod.requests.keys())
            free_at = min(max((self._end(pod, now_s) for pod in users), default=0.0), UNKNOWN)
        ends = [(self._end(pod, now_s), pod) for pod in node.pods] if lacking else []
        for end_s, pod in sorted(ends, key=lambda each: each[0]):
            for name in list(lacking):
                lacking[name] -= 1 if name == "pods" else pod.requests.get(name, 0)
                if lacking[name] <= 0:
                    del lacking[name]
            if not lacking:
                return max(free_at, end_s)
        return math.inf if lacking else free_at

    def _end(self, pod: PodInfo, now_s: float) -> float:
        placement = self._snapshot.placement(pod.uid)  # A charge keeps the pod as it was before it started.
        return end_of(self._snapshot, placement.pod if placement else pod, now_s)
