"""One scheduling cycle: choose a node for a pod and take its room there, or say why not.

Decisions are sequential: each pod's record is in the snapshot before the next pod is tried.
"""

from collections.abc import Sequence
from itertools import count
from time import perf_counter

import structlog

from hostler.engine.engine import Engine, Engines, Fit
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.framework.events import Change
from hostler.framework.handle import Nomination
from hostler.scheduling.groups import GroupFork
from hostler.scheduling.outcomes import Attempt, Decision, Rejection
from hostler.scheduling.rules import Group
from hostler.scheduling.updates import set_record
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo

_log = structlog.get_logger()

_TIMED_CYCLES = 32
"""One cycle in this many records how long each plugin took."""


class Batch:
    """What came of some cycles: the pods to bind, and for the queue all that happened, in order."""

    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.events: list[Rejection | Change] = []
        self.nominated = False


class Placer:
    """A plugin's failure becomes a rejection of that pod alone, and leaves the snapshot as it was.

    With `dry_run`, as in planners, ``reserve`` does not run and plugins write nothing to the cluster.
    """

    def __init__(self, engines: Engines, *, dry_run: bool = False) -> None:
        self.engines, self._dry_run = engines, dry_run
        self._store, self._attempts = engines.first.store, count(1)

    async def place(self, pod: PodInfo, batch: Batch) -> None:
        if self._is_placed(pod):
            return
        engine, number, started = self.engines.of(pod), next(self._attempts), perf_counter()
        state = CycleState(record_timings=number % _TIMED_CYCLES == 1, dry_run=self._dry_run)
        try:
            fit = await engine.choose(pod, state)
            if not isinstance(fit, Fit):
                plugins = fit.plugins
                message, nomination = await engine.post_filter(pod, fit, state)
                nomination = nomination or self._hopeless(pod)
                self._reject(batch, pod, number, started, message, plugins, nomination, timings=state.timings)
                return
            attempt = self._attempt(engine, pod, fit, state, number, started)
            if attempt.plan.hooks["reserve"] and (refusal := await self._reserve([attempt])):
                self._reject(batch, pod, number, started, refusal[1], frozenset([refusal[0]]))
                return
        except PluginError as error:
            self._reject(batch, pod, number, started, str(error), None)
            return
        batch.events += set_record(self._store, pod.uid, attempt.placement)
        batch.attempts.append(attempt)

    async def place_group(self, group: Group, batch: Batch) -> None:
        """All of the group's placements are kept, or none. If any needs evictions, all become nominations."""
        pods, started = [pod for pod in group.pods if not self._is_placed(pod)], perf_counter()
        if not pods:
            return
        engine, numbers = self.engines.of(pods[0]), {pod.uid: next(self._attempts) for pod in pods}
        trial, refusal = GroupFork(engine, dry_run=self._dry_run), None
        try:
            with self._store.forked():
                status = await trial.run(group.key[1], pods)
            attempts = [
                self._attempt(engine, pod, *trial.placed[pod.uid], numbers[pod.uid], started)
                for pod in pods
                if pod.uid in trial.placed and not status
            ]
            refusal = (
                ("", status.message) if status else None if trial.victims else await self._reserve(attempts)
            )
        except PluginError as error:
            for pod in pods:
                self._reject(batch, pod, numbers[pod.uid], started, str(error), None)
            return
        plugins = frozenset([*trial.plugins, group.key[1], *(refusal or ())[:1]]) - {""}
        awaited = tuple(victim for victims in trial.victims.values() for victim in victims)
        by_uid = {} if refusal else {attempt.placement.pod.uid: attempt for attempt in attempts}
        for pod in pods:
            attempt, number = by_uid.get(pod.uid), numbers[pod.uid]
            if attempt is None:
                message = refusal[1] if refusal else trial.why_left_out(pod)
                self._reject(batch, pod, number, started, message, plugins, self._stale(pod))
            elif awaited:
                nomination = Nomination(attempt.placement.node_name, trial.victims.get(pod.uid, ()))
                message = "its group waits for pods of lower priority to be evicted"
                self._reject(batch, pod, number, started, message, plugins, nomination, awaited)
            else:
                batch.events += set_record(self._store, pod.uid, attempt.placement)
                batch.attempts.append(attempt)

    def _stale(self, pod: PodInfo) -> Nomination | None:
        """A group that does not fit holds nothing, unless its victims are still on their way out."""
        record = self._store.placement(pod.uid)
        return None if record and any(map(self._store.placement, record.victims)) else Nomination()

    def _hopeless(self, pod: PodInfo) -> Nomination | None:
        """A nomination that no plugin renews, as when preemption has been turned off, lasts only while pods
        are leaving its node. Otherwise it would hold that room for good."""
        record = self._store.placement(pod.uid)
        row = self._store.row(record.node_name) if record else None
        is_leaving = row is not None and any(other.terminating for other in self._store.nodes[row].pods)
        return self._stale(pod) if record and not is_leaving else None

    def _is_placed(self, pod: PodInfo) -> bool:
        """Somebody else may have bound it since it left the queue."""
        record = self._store.placement(pod.uid)
        return record is not None and not record.nominated

    def _attempt(
        self, engine: Engine, pod: PodInfo, fit: Fit, state: CycleState, number: int, started: float
    ) -> Attempt:
        placement = Placement(pod, fit.node_name, number, fit.held)
        return Attempt(placement, engine, fit.plan, state, perf_counter() - started, started)

    async def _reserve(self, attempts: Sequence[Attempt]) -> tuple[str, str] | None:
        """The plugin that refused and why, or None. After a refusal or an error, nothing stays reserved."""
        begun: list[Attempt] = []
        try:
            for attempt in () if self._dry_run else attempts:
                begun.append(attempt)
                for hook in attempt.plan.hooks["reserve"]:
                    arguments = attempt.placement.pod, attempt.placement.node_name, attempt.state
                    if status := hook.status(await attempt.engine.driver.call(hook, *arguments)):
                        return hook.plugin, f"{hook.plugin} did not reserve: {status.message}"
            begun.clear()
            return None
        finally:
            for attempt in reversed(begun):
                await unreserve(attempt)

    def _reject(
        self,
        batch: Batch,
        pod: PodInfo,
        number: int,
        started: float,
        message: str,
        plugins: frozenset[str] | None,
        nomination: Nomination | None = None,
        awaited: Sequence[PodInfo] = (),
        timings: Sequence[tuple[str, str, float]] = (),
    ) -> None:
        """`plugins` is None after an error."""
        victims = nomination.victims if nomination else ()
        anew = bool(nomination and nomination.node_name)
        if nomination and anew:
            self._nominate(batch, pod, nomination.node_name, number, awaited or victims)
        elif nomination:
            batch.events += set_record(self._store, pod.uid, None)
        record, took_s = self._store.placement(pod.uid), perf_counter() - started
        decision = Decision(
            pod.pod,
            self.engines.of(pod).profile.name,
            message=message,
            sequence=number,
            algorithm_s=took_s,
            attempt_s=took_s,
            timings=tuple(timings),
            nominated_node_name=record.node_name if record else "",
            victims=tuple(victim.pod for victim in victims),
            plugins=plugins or frozenset(),
            error=plugins is None,
        )
        batch.events.append(Rejection(pod, decision, victims, anew))

    def _nominate(
        self, batch: Batch, pod: PodInfo, node_name: str, number: int, victims: Sequence[PodInfo]
    ) -> None:
        """Pods of lower priority that were nominated for the node may no longer fit it, so they look
        again."""
        for other in list(self._store.nominated_for(node_name)):
            if other.pod.priority < pod.priority:
                batch.events += set_record(self._store, other.pod.uid, None)
        uids = tuple(victim.uid for victim in victims)
        batch.events += set_record(self._store, pod.uid, Placement(pod, node_name, number, (), True, uids))
        batch.nominated = True


async def unreserve(attempt: Attempt) -> None:
    """Tell every plugin, last first, that the pod will not be bound. A failure here stops no other plugin."""
    pod, node_name = attempt.placement.pod, attempt.placement.node_name
    for hook in reversed(attempt.plan.hooks["unreserve"]):
        try:
            await attempt.engine.driver.call(hook, pod, node_name, attempt.state)
        except PluginError as error:
            _log.warning("unreserve failed", pod=pod.key, error=str(error))
