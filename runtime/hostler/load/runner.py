"""A stream fed to a real scheduler, and how fast that went.

A pod's latency runs from when it was due to when it was bound. Pods are made only as the scheduler gets
through earlier ones, so memory stays bounded, and the time that a pod spends unmade counts against it.
"""

from array import array
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NoReturn

import anyio
import msgspec
import numpy as np
from msgspec.structs import replace

from hostler.actors.inspection import Inspection
from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import NotFound
from hostler.controllers import run_controllers
from hostler.controllers.kubelet import LIFETIME_ANNOTATION
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.load.arrivals import Arrival, due_times
from hostler.load.guest import Guest
from hostler.load.stream import Step, Stream
from hostler.load.timeline import Timeline
from hostler.objects import Object
from hostler.scheduling.outcomes import Decision

_BATCH_SIZE = 256
_MAX_UNTRIED = 2048
_POLL_S = 0.005
_STALL_S = 30.0
"""A scheduler that gets no pod any further for this long is not waited for."""


class Latency(msgspec.Struct, frozen=True):
    p50: float
    p99: float
    max: float


class LoadReport(msgspec.Struct, frozen=True):
    """Only the stream's arriving pods count. `elapsed_s` ends at the last binding, and `latency_ms` is of the
    pods that were placed (all zero if none was). `preempted_count` is how many victims were chosen."""

    pods_per_second: float
    latency_ms: Latency
    placed_count: int
    pending_count: int
    preempted_count: int
    elapsed_s: float


async def run_load(
    stream: Stream,
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    rate_per_s: float | None = None,
    arrival: Arrival = "steady",
    guest: Guest | None = None,
    on_progress: Callable[[int], None] | None = None,
    on_end: Callable[[Inspection, Timeline], Awaitable[None]] | None = None,
) -> LoadReport:
    """Feed the stream to the first profile, all at once or at a rate, until no more of it can be placed.

    It runs on an embedded cluster, or as a `guest` of a real one. `on_progress` is told how many more pods
    have been tried for the first time. `on_end` may look into the scheduler before it stops.
    """
    profile, settings = (profiles or [Profile.default()])[0], settings or Settings()
    schedule = zip(stream.steps(), due_times(rate_per_s, arrival, seed=settings.seed), strict=False)
    host = guest or _Embedded()
    for _, alike in groupby([*stream.nodes, *stream.setup], type):  # a class must be there before its pods
        await host.add(list(alike))
    profile = replace(profile, name=guest.namespace) if guest else profile
    scheduler = Scheduler(host.cluster, [profile], settings, every_pod=not guest)
    async with scheduler:
        async with anyio.create_task_group() as tasks:
            if not guest and _has_lifetimes(stream):
                await tasks.start(partial(run_controllers, host.cluster))
            meter = _Meter(on_progress)
            scheduler.observe(meter.hear)
            if on_end:
                tasks.start_soon(meter.keep_timeline, scheduler)
            await _feed(schedule, host, meter)
            await meter.until(lambda: not (meter.untried or meter.nominated or _is_busy(scheduler)))
            tasks.cancel_scope.cancel()
        report = meter.report()
        if on_end:
            await on_end(scheduler.inspection, meter.sample(scheduler))
    return report


class _Embedded:
    """What a `Guest` is to a real cluster."""

    def __init__(self) -> None:
        self.cluster = EmbeddedCluster()

    async def add(self, objects: Sequence[Object]) -> None:
        self.cluster.add(objects)
        await anyio.lowlevel.checkpoint()


class _Meter:
    def __init__(self, on_progress: Callable[[int], None] | None) -> None:
        self.started = self._last_bound = self._last_moved = anyio.current_time()
        self.untried: set[str] = set()
        self.nominated: set[str] = set()
        self._due: dict[str, float] = {}
        self._victims: set[str] = set()
        self._latencies_s = array("d")
        self._on_progress = on_progress
        self._timeline, self._sampled_count = Timeline("from due to bound"), 0

    async def keep_timeline(self, scheduler: Scheduler) -> NoReturn:
        """Samples get rarer as the run goes on, so that the timeline has room for all of it."""
        while True:
            self.sample(scheduler)
            await anyio.sleep(max(0.05, (anyio.current_time() - self.started) / 25))

    def sample(self, scheduler: Scheduler) -> Timeline:
        self._timeline.count_bound(self._latencies_s[self._sampled_count :])
        self._timeline.sample(anyio.current_time() - self.started, scheduler.statistics())
        self._sampled_count = len(self._latencies_s)
        return self._timeline

    def expect(self, key: str, due: float) -> None:
        self._due[key], self._last_moved = due, anyio.current_time()
        self.untried.add(key)

    def hear(self, decisions: Sequence[Decision]) -> None:
        now, untried_count = anyio.current_time(), len(self.untried)
        for decision in decisions:
            if (key := decision.pod.key) not in self._due:
                continue
            self.untried.discard(key)
            self.nominated.discard(key)
            if decision.node_name:
                self._latencies_s.append(now - self._due.pop(key))
                self._last_bound = self._last_moved = now
            elif decision.nominated_node_name:
                self.nominated.add(key)
                self._victims.update(victim.key for victim in decision.victims)
        if tried := untried_count - len(self.untried):
            self._last_moved = now
            if self._on_progress:
                self._on_progress(tried)

    async def until(self, done: Callable[[], bool]) -> None:
        while not done() and anyio.current_time() < self._last_moved + _STALL_S:  # noqa: ASYNC110
            await anyio.sleep(_POLL_S)  # the queue's state comes with no event, and no figure depends on this

    def report(self) -> LoadReport:
        placed, elapsed_s = len(self._latencies_s), self._last_bound - self.started
        latencies_ms = np.percentile(self._latencies_s or [0.0], [50, 99, 100]) * 1000
        return LoadReport(
            round(placed / elapsed_s, 1) if elapsed_s else 0.0,
            Latency(*latencies_ms.round(3).tolist()),
            placed,
            len(self._due),
            len(self._victims),
            round(elapsed_s, 6),
        )


async def _feed(schedule: Iterator[tuple[Step, float]], host: Guest | _Embedded, meter: _Meter) -> None:
    batch: list[Object] = []

    async def flush() -> None:
        await host.add(batch)
        batch.clear()
        await meter.until(lambda: len(meter.untried) < _MAX_UNTRIED)

    for step, offset_s in schedule:
        due = meter.started + offset_s
        if due > anyio.current_time():
            await flush()
            await anyio.sleep_until(due)
        for obj in step.removed:
            with suppress(NotFound):
                await host.cluster.delete(type(obj), obj.key, grace_period_s=0)
        meter.expect(step.pod.key, due)
        batch += [*step.added, step.pod]
        if step.added or len(batch) >= _BATCH_SIZE:
            await flush()
    await flush()


def _has_lifetimes(stream: Stream) -> bool:
    first = next(stream.pods(), None)
    return first is not None and LIFETIME_ANNOTATION in first.metadata.annotations


def _is_busy(scheduler: Scheduler) -> bool:
    now = scheduler.statistics()
    return bool(now.queue.active or now.queue.backoff or now.queue.in_flight or now.bindings_in_flight)
