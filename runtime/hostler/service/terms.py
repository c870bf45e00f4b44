"""The service's terms: list the cluster, wait for the Lease, schedule, and hand over."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import anyio
import structlog
from anyio.abc import TaskStatus

from hostler.actors.mailbox import SchedulerStopped
from hostler.actors.scheduler import Scheduler, sole_error
from hostler.cluster.errors import ClusterError
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.controllers.running import run_pod_controllers
from hostler.framework.profile import LAST_BINDER, Profile
from hostler.framework.settings import Settings
from hostler.service.connecting import wait_for_server
from hostler.service.reloading import Reloader
from hostler.service.state import ServiceState

_log = structlog.get_logger()

_DRAIN_S, _LAST_WRITES_S = 5.0, 10.0
_RESTART_S = 2.0


class Terms:
    """Each term has a scheduler of its own. What the last one had assumed or was about to bind is void,
    since another leader may have given that room away. A leader also runs the `pod_controllers`, if asked."""

    def __init__(
        self, state: ServiceState, settings: Settings, reloader: Reloader, *, pod_controllers: bool
    ) -> None:
        self._state, self._settings, self._reloader = state, settings, reloader
        self._pod_controllers, self._stop_asked = pod_controllers, False
        self._work: anyio.CancelScope | None = None
        self._has_started = False

    def stop(self) -> None:
        self._stop_asked = True
        if self._work:
            self._work.cancel()

    async def run(self, task_status: TaskStatus[None]) -> None:
        state, leadership = self._state, self._state.leadership
        self._has_started = False
        async with anyio.create_task_group() as terms:
            terms.start_soon(self._serve_terms, task_status)
            with anyio.CancelScope() as self._work:
                if not self._stop_asked:
                    await anyio.sleep_forever()
            _log.info("stopping")
            leading, state.role = state.role == "leader", "stopping"
            settled = not leading or await self._drain(terms.cancel_scope)
            terms.cancel_scope.cancel()
        if leadership and settled:
            await leadership.election.release()
        if state.shadow:
            state.shadow.log_summary()
        if not self._has_started and task_status is not anyio.TASK_STATUS_IGNORED:
            raise RuntimeError("the service has been stopped, and cannot start; make a new Service")

    async def _drain(self, work: anyio.CancelScope) -> bool:
        """Pods that are placed get a while to be bound. Those that still wait then, for a connection, a gang
        or a volume, are left to the next leader, and the `work` ends between two writes.

        False if a binding may still land, so that the next leader had better wait for the Lease's end.
        """
        state, drained = self._state, False
        with anyio.move_on_after(_DRAIN_S), suppress(SchedulerStopped):
            await state.running().pause()
            drained = True
        if not isinstance(state.cluster, KubernetesCluster):
            return True
        if drained or (state.scheduler and not _bind_elsewhere(state.profiles)):
            with anyio.move_on_after(_LAST_WRITES_S):
                async with state.cluster.writes_held():
                    await state.cluster.flush_events()
                    work.cancel()
                    return True
        _log.warning("some bindings did not end in time")
        return False

    async def _serve_terms(self, task_status: TaskStatus[None]) -> NoReturn:
        if isinstance(self._state.cluster, KubernetesCluster):
            await wait_for_server(self._state.cluster)
        await self._serve_term(task_status)
        while True:
            gc.collect()  # the last term's snapshot is old garbage, which the collector seldom gets to
            try:
                await self._serve_term(anyio.TASK_STATUS_IGNORED)
            except* ClusterError as errors:
                _log.warning("cannot start over yet", error=str(sole_error(errors)))
                await anyio.sleep(_RESTART_S)

    async def _serve_term(self, task_status: TaskStatus[None]) -> None:
        state, shadow = self._state, self._state.shadow
        scheduler = Scheduler(
            shadow or state.cluster, state.profiles, self._settings, every_pod=state.every_pod, paused=True
        )
        scheduler.observe(state.hear)
        async with scheduler, anyio.create_task_group() as tasks:
            with state.showing(scheduler):
                tasks.start_soon(self._reloader.run)
                task_status.started()
                self._has_started = True
                if shadow:
                    state.take_role("shadow")
                    await shadow.run(scheduler.inspection)
                elif state.leadership:
                    state.take_role("standby")
                    await state.leadership.lead(scheduler, self._lead)
                else:
                    await scheduler.resume()
                    await self._lead()
            tasks.cancel_scope.cancel()

    async def _lead(self) -> None:
        self._state.take_role("leader")
        await (run_pod_controllers(self._state.cluster) if self._pod_controllers else anyio.sleep_forever())


def _bind_elsewhere(profiles: Sequence[Profile]) -> bool:
    """Whether a binding might go out by another way than our client, as an extender's does."""
    uses = (use for profile in profiles for use in profile.plugins)
    return any(use.serves("bind") and use.name != LAST_BINDER for use in uses)
