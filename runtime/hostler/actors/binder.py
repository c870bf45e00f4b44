"""The binder: permit, pre_bind, bind and post_bind, all outside the lease.

It takes whatever it is sent at once, so the modeler never waits on it. Pods that wait at permit or pre_bind
have a limit of their own, and cannot use up the bindings in flight. Bindings go out highest priority first,
but no namespace gets all of them.
"""

from typing import NoReturn

import anyio
import structlog
from anyio.abc import TaskGroup

from hostler.actors.mailbox import Reply
from hostler.actors.messages import Bind, Failure, Mailboxes, Outcomes, Publish, WhenIdle
from hostler.cluster.errors import ClusterError, OutcomeUnknown, Refused, Unavailable
from hostler.cluster.protocol import Cluster
from hostler.engine.errors import DeadlineMissed, PluginError
from hostler.framework.handle import WaitingPod
from hostler.framework.profile import LAST_BINDER
from hostler.framework.settings import Settings
from hostler.framework.status import Code, Status
from hostler.objects import Pod
from hostler.scheduling.fair_line import FairLine
from hostler.scheduling.outcomes import Attempt

_log = structlog.get_logger()

_DELETED = Failure("the pod was deleted", error=False)
_NOT_BOUND = (
    "the bind method of {} returned without binding the pod: it must await handle.cluster.bind, or return "
    "Status.SKIP. The pod keeps its room, and is not tried again until the scheduler restarts"
)


class Unbound(Failure, frozen=True):
    """A plugin took the pod and did not bind it. It may have launched the pod's work, and would do so
    again."""


class Binder:
    """`in_flight` counts the attempts that have no outcome yet, and `progress` is set by the next outcome."""

    _tasks: TaskGroup

    def __init__(self, cluster: Cluster, settings: Settings, mail: Mailboxes, publish: Publish) -> None:
        self._cluster = cluster
        self._max_workers, self._mail, self._publish = settings.max_bindings, mail, publish
        self._waiting_room = anyio.CapacityLimiter(settings.max_waiting)
        self._preparing: dict[str, anyio.CancelScope] = {}
        self._ready = FairLine[Attempt](settings.max_bindings)
        self._gone: set[str] = set()
        self._outcomes: list[tuple[Attempt, Failure | None]] = []
        self._idlers: list[Reply[None]] = []
        self._workers = self.in_flight = 0
        self.progress = anyio.Event()
        self.waiting_pods: dict[str, WaitingPod] = {}

    async def run(self) -> None:
        async with anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._report)
            while True:
                message = await self._mail.binder.receive()
                if isinstance(message, Bind):
                    self._accept(message.attempts)
                elif isinstance(message, WhenIdle):
                    self._idlers.append(message.reply)
                    self.progress.set()
                else:
                    self._abort(message.uids)

    def _abort(self, uids: list[str]) -> None:
        """While the cluster stalls, the line for binding must not outgrow the pods that exist."""
        for uid in uids:
            if scope := self._preparing.get(uid):
                scope.cancel()
        self._gone.update(uids)
        if 2 * len(self._gone) > len(self._ready):  # so that the sweep costs little for each pod
            for attempt in self._ready.remove(lambda attempt: attempt.placement.pod.uid in self._gone):
                self._finish(attempt, _DELETED)
            self._gone.clear()

    def _accept(self, attempts: list[Attempt]) -> None:
        self.in_flight += len(attempts)
        for attempt in attempts:
            if attempt.plan.hooks["permit"] or attempt.plan.hooks["pre_bind"]:
                if earlier := self._preparing.get(attempt.placement.pod.uid):
                    earlier.cancel()  # its assumption was forgotten, so it has no room to be bound to
                scope = self._preparing[attempt.placement.pod.uid] = anyio.CancelScope()
                self._tasks.start_soon(self._prepare, attempt, scope)
            else:
                self._line_up(attempt)
        self._add_workers(1)

    def _line_up(self, attempt: Attempt) -> None:
        template = attempt.placement.pod.template
        self._ready.put(attempt, template.namespace, template.priority, attempt.placement.attempt)

    def _add_workers(self, most: int) -> None:
        for _ in range(min(most, len(self._ready), self._max_workers - self._workers)):
            self._workers += 1
            self._tasks.start_soon(self._work)

    async def _work(self) -> None:
        """One that finds work doubles the workers. If bindings do not wait, the new ones find none."""
        if attempt := self._ready.take():
            self._add_workers(self._workers)
        while attempt:
            self._finish(attempt, await _bind(attempt, self._cluster))
            self._ready.done(attempt.placement.pod.template.namespace)
            attempt = self._ready.take()
        self._workers -= 1

    def _finish(self, attempt: Attempt, failure: Failure | None) -> None:
        if not self._outcomes:
            self.progress.set()
        self._outcomes.append((attempt, failure))
        if failure is None and attempt.plan.hooks["post_bind"]:
            self._tasks.start_soon(_post_bind, attempt)

    async def _report(self) -> NoReturn:
        while True:
            await self.progress.wait()
            outcomes, self._outcomes, self.progress = self._outcomes, [], anyio.Event()
            self._publish([attempt.decision() for attempt, failure in outcomes if failure is None])
            await self._mail.modeler.send(Outcomes(outcomes))
            self.in_flight -= len(outcomes)
            while self._idlers and not self.in_flight:
                self._idlers.pop().send(None)

    async def _prepare(self, attempt: Attempt, scope: anyio.CancelScope) -> None:
        failure: Failure | None = _DELETED
        with scope:
            try:
                async with self._waiting_room:
                    failure = await self._permit(attempt) or await _pre_bind(attempt)
            except PluginError as error:
                failure = Failure(str(error))
        if self._preparing.get(attempt.placement.pod.uid) is scope:
            del self._preparing[attempt.placement.pod.uid]
        if failure:
            self._finish(attempt, failure)
        else:
            self._line_up(attempt)
            self._add_workers(1)

    async def _permit(self, attempt: Attempt) -> Failure | None:
        """The pod is among the waiting ones from the start, so that no `allow` can come too early."""
        pod, node_name, deadlines = attempt.placement.pod, attempt.placement.node_name, []
        waiting = self.waiting_pods[pod.uid] = WaitingPod(pod, node_name)
        try:
            for hook in attempt.plan.hooks["permit"]:
                answer = await attempt.engine.driver.call(hook, pod, node_name, attempt.state)
                if status := hook.status(answer, Code.WAIT):
                    if status.rejects:
                        return Failure(f"{hook.plugin} did not permit it: {status.message}", error=False)
                    deadlines.append((anyio.current_time() + status.timeout_s, hook.plugin))
            rejection = await waiting._verdict(deadlines)
            return None if rejection is None else Failure(rejection, error=False)
        finally:
            if self.waiting_pods.get(pod.uid) is waiting:
                del self.waiting_pods[pod.uid]


async def _pre_bind(attempt: Attempt) -> Failure | None:
    for hook in attempt.plan.hooks["pre_bind"]:
        arguments = attempt.placement.pod, attempt.placement.node_name, attempt.state
        if status := hook.status(await attempt.engine.driver.call(hook, *arguments)):
            return Failure(f'running PreBind plugin "{hook.plugin}": {status.message}')
    return None


async def _bind(attempt: Attempt, cluster: Cluster) -> Failure | None:
    placement = attempt.placement
    try:
        for hook in attempt.plan.hooks["bind"]:
            answer = await attempt.engine.driver.call(hook, placement.pod, placement.node_name, attempt.state)
            if answer is not Status.SKIP:
                if status := hook.status(answer):
                    return Failure(f"{hook.plugin} did not bind it: {status.message}", check_first=True)
                if hook.plugin != LAST_BINDER and await _is_unbound(placement.pod.pod, cluster):
                    return Unbound(_NOT_BOUND.format(hook.plugin), check_first=True)
                return None
    except PluginError as error:
        unknown = isinstance(error, DeadlineMissed) or isinstance(error.__cause__, OutcomeUnknown)
        never_sent = isinstance(error.__cause__, Refused | Unavailable) and not unknown
        return Failure(str(error), check_first=not never_sent, may_yet_land=unknown)
    return Failure("no bind plugin of the profile took the pod")


async def _is_unbound(pod: Pod, cluster: Cluster) -> bool:
    try:
        current = await cluster.get(Pod, pod.key)
    except ClusterError:
        return False
    return current.metadata.uid == pod.metadata.uid and not current.spec.node_name


async def _post_bind(attempt: Attempt) -> None:
    pod, node_name = attempt.placement.pod, attempt.placement.node_name
    for hook in attempt.plan.hooks["post_bind"]:
        try:
            await attempt.engine.driver.call(hook, pod, node_name, attempt.state)
        except PluginError as error:
            _log.warning("post_bind failed", pod=pod.key, error=str(error))
