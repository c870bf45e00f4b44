"""One scheduling cycle: choose a node for a pod and take its room there, or say why not.

Decisions are sequential: each pod's record is in the snapshot before the next pod is tried.
"""

from collections.abc import Awaitable, Sequence
from itertools import count
from time import perf_counter

from msgspec.structs import replace

from hostler.engine.engine import Engine, Engines, Fit
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.framework.events import Change
from hostler.framework.handle import Nomination
from hostler.objects import Pod
from hostler.scheduling.groups import NO_ROOM, GroupFork, Steer
from hostler.scheduling.nominations import awaits_victims, has_lapsed, nominate
from hostler.scheduling.outcomes import Attempt, Decision, Rejection, ReplicaRun
from hostler.scheduling.preemption_series import Preemption, is_sure_to_be_placed
from hostler.scheduling.premises import premises_of
from hostler.scheduling.reserving import reserve
from hostler.scheduling.rules import Group
from hostler.scheduling.updates import set_record
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo

_DROP_NOMINATION = Nomination()

_TIMED_CYCLES = 32
"""One cycle in this many records how long each plugin took."""


class Batch:
    """What came of some cycles: the pods to bind, and for the queue all that happened, in order."""

    def __init__(self) -> None:
        self.runs: list[ReplicaRun] = []
        self.events: list[Rejection | Change] = []
        self.nominated = False
        self.sure_nomination: tuple[PodInfo, Nomination] | None = None  # a series may start from it
        self.costs_s: dict[str, float] = {}  # by UID, of the tries that took long

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for run in self.runs for attempt in run.attempts]

    def add(self, attempt: Attempt) -> None:
        if self.runs and self.runs[-1].takes(attempt):
            self.runs[-1].attempts.append(attempt)
        else:
            self.runs.append(ReplicaRun.of(attempt))

    def rejections(self) -> list[Rejection]:
        return [event for event in self.events if isinstance(event, Rejection)]

    def victims(self) -> list[PodInfo]:
        """The pods that must be evicted for its nominations."""
        nominated = (each for each in self.rejections() if each.nominated_anew) if self.nominated else ()
        return list({victim.uid: victim for each in nominated for victim in each.victims}.values())


class Placer:
    """A plugin's failure becomes a rejection of that pod alone, and leaves the snapshot as it was.

    With `dry_run`, as in planners, ``reserve`` does not run and plugins write nothing to the cluster. A
    planner may also have a plugin's failure raised, forbid preemption, or `steer` pods to nodes of its own
    choice. With `named_only`, it skips a pod whose profile a reload has just removed.
    """

    def __init__(
        self,
        engines: Engines,
        *,
        dry_run: bool = False,
        raises: bool = False,
        preempt: bool = True,
        steer: Steer | None = None,
        named_only: bool = False,
    ) -> None:
        self.engines, self.preempt, self._named_only = engines, preempt, named_only
        self._dry_run, self._raises, self._steer = dry_run, raises, steer
        self._store, self._attempts = engines.first.store, count(1)
        self._tolerance, self._rejections_before = engines.first.driver.tolerance, 0

    def place(self, turn: PodInfo | Group, batch: Batch) -> Awaitable[None]:
        self._rejections_before = self._tolerance.rejections
        return self._place_group(turn, batch) if isinstance(turn, Group) else self._place_pod(turn, batch)

    async def _place_pod(self, pod: PodInfo, batch: Batch) -> None:
        if self._is_skipped(pod):
            return
        engine, number, started = self.engines.of(pod), next(self._attempts), perf_counter()
        state = CycleState(record_timings=number % _TIMED_CYCLES == 1, dry_run=self._dry_run)
        try:
            fit = await (self._steer(pod, None) if self._steer else engine.choose(pod, state))
            if fit is None:
                self._reject(batch, pod, number, started, NO_ROOM, frozenset(engine.plans.plugins))
                return
            if not isinstance(fit, Fit):
                plugins = fit.plugins
                message, nomination = await engine.post_filter(pod, fit, state, preempt=self.preempt)
                if nomination is None and has_lapsed(self._store, pod):
                    nomination = _DROP_NOMINATION
                self._reject(batch, pod, number, started, message, plugins, nomination, timings=state.timings)
                if nomination and nomination.node_name and is_sure_to_be_placed(engine, pod, state):
                    batch.sure_nomination = pod, nomination
                return
            attempt = self._attempt(engine, pod, fit, state, number, started)
            if attempt.plan.hooks["reserve"] and not self._dry_run and (refusal := await reserve([attempt])):
                self._reject(batch, pod, number, started, refusal[1], frozenset([refusal[0]]))
                return
        except PluginError as error:
            if self._raises:
                raise
            self._reject(batch, pod, number, started, str(error), None)
            return
        batch.events += set_record(self._store, pod.uid, attempt.placement)
        batch.add(attempt)

    async def _place_group(self, group: Group, batch: Batch) -> None:
        """All of the group's placements are kept, or none. If any needs evictions, all become nominations.

        While its victims are leaving, it keeps those nominations and picks no further victims.
        """
        pods, started = [pod for pod in group.pods if not self._is_skipped(pod)], perf_counter()
        if not pods:
            return
        engine, numbers = self.engines.of(pods[0]), {pod.uid: next(self._attempts) for pod in pods}
        is_under_way = any(awaits_victims(self._store, pod, devices=True) for pod in pods)
        preempt = self.preempt and not is_under_way
        fork = GroupFork(engine, dry_run=self._dry_run, preempt=preempt, steer=self._steer)
        try:
            with self._store.forked():
                status = await fork.run(group.plugin, pods)
            refusal = (group.plugin, status.message) if status else None
            attempts = {
                pod.uid: self._attempt(engine, pod, *fork.placed[pod.uid], numbers[pod.uid], started)
                for pod in pods
                if pod.uid in fork.placed
            }
            if not (refusal or fork.evicted() or self._dry_run):
                refusal = await reserve(list(attempts.values()))
        except PluginError as error:
            self.fail(pods, error, batch)
            return
        if refusal:
            fork.plugins.add(refusal[0])
        plugins = frozenset([*fork.plugins, group.plugin])
        awaited, outcomes = fork.evicted(), list[tuple[PodInfo, str, Nomination | None]]()
        for pod in pods:
            if refusal or (attempt := attempts.get(pod.uid)) is None:
                message = refusal[1] if refusal else fork.why_left_out(pod)
                outcomes.append((pod, message, None if is_under_way else _DROP_NOMINATION))
            elif awaited:
                own = fork.nominations.get(pod.uid) or Nomination(attempt.placement.node_name)
                outcomes.append((pod, "its group waits for other pods to be evicted", own))
            else:
                batch.events += set_record(self._store, pod.uid, attempt.placement)
                batch.add(attempt)
        for pod, _, nomination in outcomes:  # all first, so that each message is about the same snapshot
            self._nominate(batch, pod, numbers[pod.uid], nomination, awaited)
        for pod, message, nomination in outcomes:
            self._reject(batch, pod, numbers[pod.uid], started, message, plugins, nomination, grouped=True)

    def _nominate(
        self,
        batch: Batch,
        pod: PodInfo,
        number: int,
        nomination: Nomination | None,
        awaited: Sequence[PodInfo],
    ) -> None:
        """Record it, or drop the pod's earlier one. A group's member has `awaited` victims beyond its own."""
        if nomination and nomination.node_name:
            batch.events += nominate(self._store, pod, nomination.node_name, number, awaited)
            batch.nominated = True
        elif nomination:
            batch.events += set_record(self._store, pod.uid, None)

    def fail(self, pods: Sequence[PodInfo], error: PluginError, batch: Batch) -> None:
        if self._raises:
            raise error
        for pod in pods:
            self._reject(batch, pod, next(self._attempts), perf_counter(), str(error), None)

    def record(self, series: Sequence[Preemption], batch: Batch) -> None:
        for each in series:
            number, started = next(self._attempts), perf_counter() - each.took_s
            self._reject(batch, each.pod, number, started, each.message, each.plugins, each.nomination)

    def _is_skipped(self, pod: PodInfo) -> bool:
        """Somebody else may have bound it since it left the queue."""
        if self._named_only and pod.pod.spec.scheduler_name not in self.engines.by_name:
            return True
        return pod.uid in self._store._placed

    def _attempt(
        self, engine: Engine, pod: PodInfo, fit: Fit, state: CycleState, number: int, started: float
    ) -> Attempt:
        placement = Placement(pod, fit.node_name, number, fit.held)
        premises = () if self._dry_run else premises_of(placement, self._store)
        return Attempt(placement, engine, fit.plan, state, perf_counter() - started, started, premises)

    def _reject(
        self,
        batch: Batch,
        pod: PodInfo,
        number: int,
        started: float,
        message: str,
        plugins: frozenset[str] | None,
        nomination: Nomination | None = None,
        timings: Sequence[tuple[str, str, float]] = (),
        grouped: bool = False,
    ) -> None:
        """`plugins` is None after an error. A `grouped` pod's nomination is recorded already."""
        victims = nomination.victims if nomination else ()
        anew = bool(nomination and nomination.node_name)
        if nomination and not grouped:
            self._nominate(batch, pod, number, nomination, victims)
        record, took_s = self._store.placement(pod.uid), perf_counter() - started
        engine = self.engines.of(pod)
        decision = Decision(
            pod.pod,
            engine.profile.name,
            message=message if plugins is None else engine.with_wait(pod, message),
            sequence=number,
            algorithm_s=took_s,
            attempt_s=took_s,
            timings=tuple(timings),
            nominated_node_name=record.node_name if record else "",
            victims=tuple(map(self._with_its_node, victims)),
            plugins=plugins or frozenset(),
            error=plugins is None,
            grouped=grouped,
        )
        is_in_doubt = self._tolerance.rejections > self._rejections_before
        units = nomination.units if nomination else ()
        batch.events.append(Rejection(pod, decision, victims, anew, is_in_doubt, units))

    def _with_its_node(self, victim: PodInfo) -> Pod:
        """One that is only assumed does not name it yet."""
        record = None if victim.spec.node_name else self._store.placement(victim.uid)
        return (
            replace(victim.pod, spec=replace(victim.pod.spec, node_name=record.node_name))
            if record
            else victim.pod
        )
