"""The one object that a program embeds."""

import gc
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Self

import anyio
from anyio.abc import TaskStatus
from msgspec.structs import replace
from prometheus_client.registry import Collector
from starlette.types import ASGIApp

from hostler.actors.inspection import Statistics
from hostler.actors.observers import Observer
from hostler.actors.scheduler import Scheduler, sole_error
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.cluster.protocol import Cluster
from hostler.controllers import pod_reports, run_controllers
from hostler.errors import InputError
from hostler.framework.config import Config, load_config
from hostler.framework.profile import Profile
from hostler.objects import Pod
from hostler.scheduling.outcomes import Decision
from hostler.service.app import make_app
from hostler.service.event_log import EventStream
from hostler.service.events import PodEvent, PodListing
from hostler.service.gauges import Exposition
from hostler.service.guards import guard_for, guard_mounted
from hostler.service.leadership import Leadership
from hostler.service.listener import Listener, listening
from hostler.service.reloading import Reloader
from hostler.service.shadow import Shadow
from hostler.service.state import ServiceState
from hostler.service.terms import Terms
from hostler.threads import LoopThread

_LOOPBACK = Listener()


class Service(anyio.AsyncContextManagerMixin):
    """What ``hostler serve`` runs, for trio and asyncio programs. It handles no signals.

    Use it in an ``async with`` block, or call `run` and `stop`. From another thread, `stop`, `observe` and
    `reread_config` work, and the rest raises RuntimeError.

    `config` is what ``--config`` takes, or profiles; a file is followed for changes. `scheduler_name` renames
    the first profile. With no `listener`, it opens no socket. On an `EmbeddedCluster` it takes every pending
    pod, and runs that cluster's controllers too. With `shadow` it writes nothing, and judges the bindings of
    other schedulers.

    Without the stand-in `kubelet`, the program runs the pods and reports on them. `pod_controllers` is for a
    real API server with no kube-controller-manager: the leader then makes and frees claims, and marks the
    pods of lost nodes, which stay until they are reported stopped.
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
        kubelet: bool = True,
        pod_controllers: bool = False,
    ) -> None:
        if config is None or isinstance(config, str | Path):
            config = load_config(config)
        elif not isinstance(config, Config):
            config = Config(profiles=list(config))
        self._scheduler_name, self._listener, self._kubelet = scheduler_name, listener, kubelet
        self._cluster, profiles, leadership = cluster, self._named(config.profiles), None
        elects = leader_elect and config.leader_election.enabled and not shadow
        if elects and isinstance(cluster, KubernetesCluster):
            leadership = Leadership(cluster, config.leader_election, profiles)
            cluster = leadership.cluster
        self._state = state = ServiceState(cluster, profiles, Shadow(cluster) if shadow else None, leadership)
        if isinstance(cluster, EmbeddedCluster) and not kubelet:
            cluster.storage.instant_pods = False
        self._reloader = Reloader(config.path, self.reload, state.metrics.count_reload)
        pod_controllers = pod_controllers and not isinstance(cluster, EmbeddedCluster)
        self._terms = Terms(state, config.settings, self._reloader, pod_controllers=pod_controllers)
        self._thread = LoopThread("the service")
        self.metrics: Collector = Exposition(state, self._thread)
        """A Prometheus collector, for a registry of the program's own. Any thread may collect."""
        self._routes = make_app(state, self.metrics)
        self.app: ASGIApp = guard_mounted(self._routes, self._thread)
        """The page and all routes, to mount in a server on the same event loop. It asks for no token."""
        self.url = ""
        """Where it listens, once it does."""

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        try:
            async with anyio.create_task_group() as tasks:
                await tasks.start(self.run)
                yield self
                self.stop()
        except BaseExceptionGroup as group:
            error = sole_error(group)
            raise error from error.__cause__

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Serve until `stop`. It counts as started once the cluster is listed, as the leader or not.

        Cancelling is like a crash: nothing is lost, but a standby must wait for the Lease to run out.
        """
        state, listener = self._state, self._listener
        try:
            with self._thread.claimed():
                client = state.leadership.cluster.opened() if state.leadership else nullcontext()
                async with client, anyio.create_task_group() as tasks:
                    if listener:
                        app = guard_for(listener, state.cluster)(self._routes)
                        self.url = await tasks.start(listening, app, listener)
                    if isinstance(state.cluster, EmbeddedCluster) and not state.shadow:
                        await tasks.start(partial(run_controllers, state.cluster, kubelet=self._kubelet))
                    tasks.start_soon(state.watchdog.run, state.statistics)
                    tasks.start_soon(state.keep_timeline)
                    await self._terms.run(task_status)
                    tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            error = sole_error(group)
            raise error from error.__cause__
        finally:
            state.events.close()

    def stop(self) -> None:
        """Have `run` finish the bindings in flight, release the Lease and return."""
        self._thread.call(self._terms.stop)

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

    @property
    def scheduler(self) -> Scheduler:
        """Raises `SchedulerStopped` while there is none. A replica that loses the Lease makes a new one."""
        return self._state.running()

    @property
    def role(self) -> str:
        """``starting``, ``leader``, ``standby``, ``shadow`` or ``stopping``."""
        return self._state.role

    def statistics(self) -> Statistics:
        """Those of the `scheduler`."""
        return self.scheduler.statistics()

    def observe(self, observer: Callable[[Sequence[Decision]], None]) -> None:
        """Have a quick function called with every decision, as `Scheduler.observe` does."""
        self._state.observers.append(Observer(observer))

    def events(self, after: str | None = None) -> AsyncIterator[PodEvent]:
        """The events of its pods after a cursor, or from now on. It ends when the service does.

        Reading raises `Expired` if events have been missed. Then call `list_pods`.
        """
        self._thread.check()
        return EventStream(
            self._state.events, self._state.events.cursor() if after is None else after, self._thread
        )

    async def list_pods(self) -> PodListing:
        """The latest event of each of its pods, and the cursor to pass to `events`."""
        self._thread.check()
        return await self._state.events.listing()

    async def report_started(self, pod: Pod) -> None:
        """The pod is Running and Ready. Like the other reports, it does nothing to one that has ended."""
        self._thread.check()
        await pod_reports.report_started(self._cluster, pod, self._state.clock.now)

    async def report_finished(self, pod: Pod, *, succeeded: bool = True) -> None:
        """The pod has ended, and its room is free. It stays on record unless it was being deleted."""
        self._thread.check()
        await pod_reports.report_finished(self._cluster, pod, self._state.clock.now, succeeded=succeeded)

    async def report_stopped(self, pod: Pod) -> None:
        """An evicted or lost pod no longer runs. It is removed, and only then is its room free."""
        self._thread.check()
        await pod_reports.report_stopped(self._cluster, pod)

    def _named(self, profiles: Sequence[Profile]) -> list[Profile]:
        if not profiles:
            raise InputError("there must be at least one profile")
        return [replace(profiles[0], name=self._scheduler_name or profiles[0].name), *profiles[1:]]
