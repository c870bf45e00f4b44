"""The service's life: listen, list the cluster, wait for the Lease, schedule, and hand over."""

import gc
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import anyio
import structlog
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from hostler.actors.mailbox import SchedulerStopped
from hostler.actors.scheduler import Scheduler, sole_error
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import ClusterError
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.cluster.protocol import Cluster
from hostler.controllers import run_controllers
from hostler.errors import InputError
from hostler.framework.config import Config, load_config
from hostler.framework.profile import LAST_BINDER, Profile
from hostler.scheduling.outcomes import Decision
from hostler.service.app import make_app
from hostler.service.guards import guard_for
from hostler.service.leadership import Leadership
from hostler.service.listener import Listener, listening
from hostler.service.reloading import Reloader
from hostler.service.shadow import Shadow
from hostler.service.state import ServiceState
from hostler.service.versions import check_gates, check_version

_log = structlog.get_logger()

_DRAIN_S, _LAST_WRITES_S = 5.0, 10.0
_RESTART_S = 2.0
_LOOPBACK = Listener()


class Service:
    """What ``hostler serve`` runs, for trio and asyncio programs. It handles no signals: call `stop`.

    `config` is what ``--config`` takes, or profiles; a file is followed for changes. `scheduler_name` renames
    the first profile. With no `listener`, there is no HTTP. On an `EmbeddedCluster` it takes every pending
    pod, and runs that cluster's controllers too. With `shadow` it writes nothing, and judges the bindings of
    other schedulers.
    """

    def __init__(
        self,
        cluster: Cluster,
        config: str | Path | Sequence[Profile] | Config | None = None,
        *,
        listener: Listener | None = _LOOPBACK,
        scheduler_name: str | None = None,
        leader_elect: bool = True,
        shadow: bool = False,
    ) -> None:
        if config is None or isinstance(config, str | Path):
            config = load_config(config)
        elif not isinstance(config, Config):
            config = Config(profiles=list(config))
        self._scheduler_name, self._settings, self._listener = scheduler_name, config.settings, listener
        self._state = ServiceState(cluster, self._named(config.profiles), Shadow(cluster) if shadow else None)
        elects = leader_elect and config.leader_election.enabled and not shadow
        if elects and isinstance(cluster, KubernetesCluster):
            self._state.leadership = Leadership(cluster, config.leader_election, self._state.profiles)
        self._reloader = Reloader(config.path, self.reload, self._state.metrics.count_reload)
        self._observers: list[Callable[[Sequence[Decision]], None]] = [self._state.hear]
        self._stop_asked = False
        self._work: anyio.CancelScope | None = None
        self.url = ""
        """Where it listens, once it does."""

    def observe(self, observer: Callable[[Sequence[Decision]], None]) -> None:
        """Have a quick function called with every decision. Add it before `run`."""
        self._observers.append(observer)

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Serve until `stop`. It counts as started once the cluster is listed, as the leader or not.

        Cancelling is like a crash: nothing is lost, but a standby must wait for the Lease to run out.
        """
        state, listener = self._state, self._listener
        try:
            async with anyio.create_task_group() as tasks:
                if listener:
                    app = guard_for(listener, state.cluster)(make_app(state))
                    self.url = await tasks.start(listening, app, listener)
                if isinstance(state.cluster, EmbeddedCluster) and not state.shadow:
                    state.cluster.clock.advance_to(time.time())
                    await tasks.start(run_controllers, state.cluster)
                tasks.start_soon(state.watchdog.run, state.statistics)
                tasks.start_soon(state.keep_timeline)
                await self._work_until_stopped(task_status)
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            error = sole_error(group)
            raise error from error.__cause__

    def stop(self) -> None:
        """Have `run` finish the bindings in flight, release the Lease and return."""
        self._stop_asked = True
        if self._work:
            self._work.cancel()

    def reread_config(self) -> None:
        """Read the configuration file again soon, even if it has not changed."""
        self._reloader.ask()

    async def reload(self, profiles: Sequence[Profile]) -> None:
        """Switch to other profiles. On `InputError` or `ClusterError` the old ones stay."""
        state, profiles = self._state, self._named(profiles)
        if state.leadership:
            state.leadership.check_covers(profiles)
        await state.running().reload(profiles)
        state.profiles = profiles
        gc.collect()  # the old profiles' caches

    def _named(self, profiles: Sequence[Profile]) -> list[Profile]:
        if not profiles:
            raise InputError("there must be at least one profile")
        return [replace(profiles[0], name=self._scheduler_name or profiles[0].name), *profiles[1:]]

    async def _work_until_stopped(self, task_status: TaskStatus[None]) -> None:
        state, leadership = self._state, self._state.leadership
        async with anyio.create_task_group() as terms:
            terms.start_soon(self._serve_terms, terms, task_status)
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

    async def _serve_terms(self, tasks: TaskGroup, task_status: TaskStatus[None]) -> NoReturn:
        """Each term has a scheduler of its own. What the last one had assumed or was about to bind is void,
        since another leader may have given that room away."""
        if isinstance(self._state.cluster, KubernetesCluster):
            await check_version(self._state.cluster)
            tasks.start_soon(check_gates, self._state.cluster)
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
        every_pod = bool(shadow) or isinstance(state.cluster, EmbeddedCluster)
        scheduler = Scheduler(
            shadow or state.cluster, state.profiles, self._settings, every_pod=every_pod, paused=True
        )
        for observer in self._observers:
            scheduler.observe(observer)
        async with scheduler, anyio.create_task_group() as tasks:
            with state.showing(scheduler):
                tasks.start_soon(self._reloader.run)
                task_status.started()
                if shadow:
                    state.take_role("shadow")
                    await shadow.run(scheduler.inspection)
                elif state.leadership:
                    state.take_role("standby")
                    await state.leadership.lead(scheduler, lambda: state.take_role("leader"))
                else:
                    await scheduler.resume()
                    state.take_role("leader")
                    await anyio.sleep_forever()
            tasks.cancel_scope.cancel()


def _bind_elsewhere(profiles: Sequence[Profile]) -> bool:
    """Whether a binding might go out by another way than our client, as an extender's does."""
    uses = (use for profile in profiles for use in profile.plugins)
    return any(use.serves("bind") and use.name != LAST_BINDER for use in uses)
