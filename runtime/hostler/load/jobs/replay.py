"""How long do jobs wait under a profile? The real actors run on the embedded cluster.

The replay stands in for the jobs' controller. It makes a job's pods, and deletes them when the job ends. If
one is preempted, it deletes the rest and makes them all anew. The cluster's clock keeps the trace's time.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence

import anyio
import msgspec

from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.embedded.storage import Journal
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.load.jobs.objects import JobObjects
from hostler.load.jobs.traces import JobTrace
from hostler.objects import Pod
from hostler.scheduling.outcomes import Decision
from hostler.world import World

_MAX_RESTARTS_AT_ONCE = 100
"""Jobs that preempt each other without end would stop the clock."""


class Run(msgspec.Struct, frozen=True, gc=False):
    """A time for which all of a job's pods had their nodes."""

    start_s: float
    end_s: float
    nodes: list[str]


class JobRecord(msgspec.Struct):
    """`start_s`, `end_s` and `nodes` are of the run that was not preempted. If there was none, `message`
    says why. The job's pods hold `gpus` in all, and `nodes` has an entry for each pod."""

    job: str
    team: str
    gpus: int
    submit_s: float
    start_s: float | None = None
    end_s: float | None = None
    nodes: list[str] = []
    timed_out: bool = False
    preempted: list[Run] = []
    message: str | None = None

    def runs(self) -> list[Run]:
        """Preempted or not."""
        if self.start_s is None or self.end_s is None:
            return self.preempted
        return [*self.preempted, Run(self.start_s, self.end_s, self.nodes)]


async def replay_jobs(
    trace: JobTrace,
    profile: Profile,
    settings: Settings | None = None,
    *,
    on_progress: Callable[[int], None] = lambda count: None,
) -> list[JobRecord]:
    """A record for each job, in the trace's order. `on_progress` is told how many more have been submitted.

    It sleeps until each event, so run it on a virtual clock, in an event loop of its own.
    """
    replay = _Replay(trace, on_progress)
    async with World.with_actors(replay.cluster, [profile], settings, replay.hear) as world:
        await replay.play(world)
    return replay.records


class _Replay:
    """Jobs go by their index in the trace."""

    def __init__(self, trace: JobTrace, on_progress: Callable[[int], None]) -> None:
        self._trace, self._objects, self._on_progress = trace, JobObjects(trace), on_progress
        self.cluster = EmbeddedCluster(
            self._objects.cluster(), history_size=50_000 + 4 * len(trace.jobs), offline=True
        )
        self._journal = Journal()
        self.cluster.storage.journals.append(self._journal)
        self.records = [JobRecord(job.name, job.team, job.gpu_count, job.submit_s) for job in trace.jobs]
        self._now_s = 0.0
        self._pods: dict[int, list[Pod]] = {}  # of the jobs that wait or run
        self._job_of: dict[str, int] = {}  # by the UIDs of those pods
        self._waiting: dict[int, list[str]] = {}  # with the nodes that each has so far
        self._ends: list[tuple[float, int, int]] = []  # a heap of the time, the job and its try
        self._try_numbers = [0] * len(trace.jobs)
        self._restarts_now: list[int] = []

    def hear(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if not decision.node_name and (index := self._job_of.get(decision.pod.metadata.uid)) is not None:
                self.records[index].message = decision.message

    async def play(self, world: World[Scheduler]) -> None:
        arrivals = deque(sorted((job.submit_s, index) for index, job in enumerate(self._trace.jobs)))
        ends, clock, first_s = self._ends, self.cluster.clock, math.floor(arrivals[0][0])
        clock_offset_s, loop_offset_s = clock.now_s - first_s, anyio.current_time() - first_s
        while arrivals or ends:
            now_s = self._now_s = min(events[0][0] for events in (arrivals, ends) if events)
            clock.advance_to(now_s + clock_offset_s)
            while ends and ends[0][0] <= now_s:
                _, index, try_number = heapq.heappop(ends)
                if try_number == self._try_numbers[index]:
                    self._delete_pods(index)
            while arrivals and arrivals[0][0] <= now_s:
                self._submit(arrivals.popleft()[1])
                self._on_progress(1)
            if self._waiting:  # Otherwise the next round takes in these departures first.
                await anyio.sleep_until(now_s + loop_offset_s)
                self._restarts_now.clear()
                await world.settle(self._follow_pods, within_s=0)

    def _submit(self, index: int) -> None:
        record, asked = self.records[index], self._trace.jobs[index].gpu_count
        if (shape := self._objects.shape(asked)) is None:
            record.message = f"it asks for {asked:,} GPUs, which even the empty cluster cannot give"
            return
        record.gpus = math.prod(shape)
        self._pods[index] = pods = self._objects.pods(index, self._try_numbers[index])
        self._job_of |= {pod.metadata.uid: index for pod in pods}
        self._waiting[index] = []
        self.cluster.add(pods)

    def _delete_pods(self, index: int) -> None:
        stored = self.cluster.storage.tables[Pod].objects
        for pod in self._pods.pop(index):
            del self._job_of[pod.metadata.uid]
            if pod.key in stored:
                self.cluster.remove(pod)

    async def _follow_pods(self) -> bool:
        """Start the jobs whose pods are all bound, and restart those that lost one. True after a restart."""
        unread, restart_count = self._journal.unread, len(self._restarts_now)
        while unread:
            old, new = unread.popleft()
            if not isinstance(old, Pod) or (index := self._job_of.get(old.metadata.uid)) is None:
                continue
            if new is None:
                self._restart(index)
            elif new.spec.node_name and not old.spec.node_name:
                self._waiting[index].append(new.spec.node_name)
                if len(self._waiting[index]) == len(self._pods[index]):
                    self._start(index)
        return len(self._restarts_now) > restart_count

    def _start(self, index: int) -> None:
        job, record = self._trace.jobs[index], self.records[index]
        record.start_s, record.end_s = self._now_s, self._now_s + job.run_s
        record.nodes, record.timed_out = sorted(self._waiting.pop(index)), job.run_s < job.duration_s
        record.message = None
        heapq.heappush(self._ends, (record.end_s, index, self._try_numbers[index]))

    def _restart(self, index: int) -> None:
        record = self.records[index]
        if record.start_s is not None:
            record.preempted.append(Run(record.start_s, self._now_s, record.nodes))
        record.start_s, record.end_s, record.nodes, record.timed_out = None, None, [], False
        self._delete_pods(index)
        self._waiting.pop(index, None)
        self._try_numbers[index] += 1
        self._restarts_now.append(index)
        if self._restarts_now.count(index) < _MAX_RESTARTS_AT_ONCE:
            self._submit(index)
        else:
            record.message = f"it was given up after {_MAX_RESTARTS_AT_ONCE} preemptions at one moment"
