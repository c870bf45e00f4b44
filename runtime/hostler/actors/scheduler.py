"""The supervisor: the actors run in one task group, so if one crashes, all stop and the error surfaces."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Self, TypeVar
from weakref import WeakSet

import anyio
import structlog
from anyio.abc import TaskGroup

from hostler.actors.access import PluginCluster
from hostler.actors.background import BackgroundActor
from hostler.actors.binder import Binder
from hostler.actors.cycle import Cycle
from hostler.actors.decisions import DecisionStream
from hostler.actors.evictor import Evictor
from hostler.actors.informer import Informer
from hostler.actors.inspection import Inspection, Statistics
from hostler.actors.mailbox import SchedulerStopped
from hostler.actors.messages import Barrier, Mailboxes, Publish, WhenIdle, run_on
from hostler.actors.modeler import ModelerActor
from hostler.actors.observers import Observer
from hostler.actors.queue import run_queue
from hostler.actors.release import ReleaseFollower
from hostler.actors.reporter import Reporter
from hostler.actors.snapshot import SnapshotActor, lease
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.protocol import Cluster
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod
from hostler.scheduling.modeler import Modeler
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.placer import Placer
from hostler.scheduling.queue import SchedulingQueue
from hostler.scheduling.rules import QueueRules
from hostler.snapshot.store import SnapshotStore
from hostler.threads import LoopThread

T = TypeVar("T")

_log = structlog.get_logger()

_CLOSING_S = 5.0


class Scheduler(anyio.AsyncContextManagerMixin):
    """Schedules a cluster's pods for as long as the ``async with`` block lasts, on trio or asyncio.

    Entering returns once the cluster has been listed. It takes the pods that name one of its `profiles`, or
    with `every_pod` all pending ones. One that starts `paused` follows the cluster but binds nothing until
    `resume`.

    Unless the `settings` name a version of Kubernetes, it follows the API server's, through upgrades too, or
    that of an embedded cluster's newest kubelet on entering.

    Entering raises `InputError` if a plugin cannot start, and `Refused` if it may not list the cluster.
    Outside the block, the async methods raise `SchedulerStopped`. A call from another thread raises
    RuntimeError.
    """

    _tasks: TaskGroup

    def __init__(
        self,
        cluster: Cluster,
        profiles: Sequence[Profile] | None = None,
        settings: Settings | None = None,
        *,
        every_pod: bool = False,
        paused: bool = False,
        rounds: bool = False,  # move only during `settle`, and then the same way for the same input and seed
    ) -> None:
        self.cluster, self.settings = cluster, settings or Settings()
        self._release, self._switching = ReleaseFollower(cluster, self.settings), anyio.Lock()
        self.profiles = list(profiles or [Profile.default()])
        self._every_pod, self._paused, self._rounds = every_pod, paused, rounds
        self._observers: list[Publish] = []
        self._streams: WeakSet[DecisionStream] = WeakSet()
        self._has_started = self._has_stopped = False
        self._thread = LoopThread("the scheduler")

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        with self._thread.claimed():
            async with self._running():
                yield self

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        await self._release.start()
        self.settings = self._release.settings
        self._assemble()
        self._has_started, self._has_stopped = True, False
        try:
            async with anyio.create_task_group() as self._tasks:
                for actor in self._modeler, self._snapshot, self._binder, self._evictor, self._reporter:
                    self._tasks.start_soon(actor.run, name=type(actor).__name__)
                self._tasks.start_soon(self._background.run)
                self._tasks.start_soon(run_queue, self._queue, self._mail)
                self._tasks.start_soon(self._cycle.run)
                await self._informer.follow(self._tasks, watched_kinds(self.profiles))
                self._tasks.start_soon(self._release.run, self._upgrade)
                if not self._rounds:
                    await self._warm_up()
                if not (self._paused or self._rounds):
                    await self.resume()
                yield
                self._tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            error = sole_error(group)
            raise error from error.__cause__
        finally:
            self._has_stopped = True
            for mailbox in self._mail.by_name().values():
                mailbox.close()
            for stream in self._streams:
                stream._end()
            await self._close(self._placer.engines)

    async def _warm_up(self) -> None:
        engines = self._placer.engines
        for error in await self._snapshot.read(
            lambda _: [e for each in engines for e in each.plans.warm_up()]
        ):
            _log.warning("a plugin failed to warm up", error=str(error))

    async def _close(self, engines: Engines) -> None:
        for hook in (hook for engine in engines for hook in engine.plans.retire()):
            with anyio.move_on_after(_CLOSING_S, shield=True):
                try:
                    await self._driver.call(hook, CycleState())
                except PluginError as error:
                    _log.warning("a plugin failed to close", error=str(error))

    def _assemble(self) -> None:
        cluster, settings = self.cluster, self.settings
        self._mail = Mailboxes(settings.mailbox_size)
        self._background = BackgroundActor(self._mail)
        self._store, self._driver = SnapshotStore(), AsyncDriver(self._background)
        self._informer = Informer(cluster, self._mail, self._names(self.profiles))
        known_pods = partial(self._informer.known, Pod)
        self._reporter = Reporter(cluster, known_pods, settings.assumption_s, defers=not self._rounds)
        self._binder = Binder(
            cluster, settings, self._mail, self._publish, self._informer.known, self._reporter.expect
        )
        self._informer.on_change = self._binder.hear
        self._placer = Placer(self._engines(self.profiles, settings), named_only=not self._every_pod)
        self._cycle = Cycle(self._placer, settings, self._mail, self._publish)
        rules = QueueRules(self._placer.engines)
        self._queue = SchedulingQueue(rules, settings, self._publish, rounds=self._rounds)
        self._modeler = ModelerActor(cluster, settings, self._mail, self._publish)
        self._snapshot = SnapshotActor(self._store, self._mail)
        self._evictor = Evictor(
            cluster, self._mail, self._binder, self._informer, self._snapshot, self._reporter
        )
        self.inspection = Inspection(
            self._mail,
            self._informer,
            self._queue,
            self._modeler.modeler,
            self._snapshot,
            self._placer,
            self._binder,
        )

    def _engines(self, profiles: Sequence[Profile], settings: Settings) -> Engines:
        access = PluginCluster(
            self.cluster,
            self._informer,
            self._mail,
            lambda job: self._tasks.start_soon(job),
            self.settings.assumption_s,
        )
        clock = self.cluster.clock if isinstance(self.cluster, EmbeddedCluster) else None
        waiting = self._binder.waiting_pods
        return Engines(profiles, self._store, self._driver, settings, access, waiting, clock)

    def _names(self, profiles: Sequence[Profile]) -> set[str] | None:
        return None if self._every_pod else {profile.name for profile in profiles}

    def _publish(self, decisions: Sequence[Decision]) -> None:
        for hear in self._reporter.hear, *self._observers, *(stream._hear for stream in self._streams):
            hear(decisions)

    def _check_running(self) -> None:
        self._thread.check()
        if self._has_stopped or not self._has_started:
            raise SchedulerStopped("the scheduler is not running; use it inside `async with`")

    def observe(self, observer: Callable[[Sequence[Decision]], None]) -> None:
        """Have a quick function called with each batch of decisions. It may be added before entering.

        What it raises is logged. Raises TypeError for an async function.
        """
        self._observers.append(Observer(observer))

    def decisions(self, limit: int = 100_000) -> DecisionStream:
        """Every decision from now on, for ``async for``. Raises `DecisionsLost` if over `limit` go unread."""
        self._thread.check()
        self._streams.add(stream := DecisionStream(limit))
        if self._has_stopped:
            stream._end()
        return stream

    async def resume(self, seen: Mapping[type[Object], str] | None = None) -> None:
        """Try pods again, after `pause` or a `paused` start."""
        self._check_running()
        # A new leader names the resource versions that include the last leader's bindings.
        for kind, version in (seen or {}).items():
            await self._informer.catch_up(kind, version)
        self._tasks.start_soon(self._evictor.take_over)
        await self._admit()

    async def pause(self) -> None:
        """Try no more pods, and return when the bindings in flight have ended."""
        self._check_running()
        await run_on(self._mail.queue, SchedulingQueue.close)
        await self._mail.queue.ask(WhenIdle)
        await self.with_modeler(lambda modeler: None)  # by now the last batch has gone on to the binder
        await self._mail.binder.ask(WhenIdle)
        self._informer.leads = False

    async def _admit(self) -> bool:
        self._informer.leads = True
        return await run_on(self._mail.queue, lambda queue: bool(queue.admit(anyio.current_time())))

    async def settle(self, between_rounds: Callable[[], Awaitable[bool]] | None = None) -> None:
        """Resume, and run until nothing but a timer could let another pod be scheduled.

        It returns only when the program's other tasks are idle too.
        """
        self._check_running()
        while True:
            await self._mail.queue.ask(WhenIdle)
            await anyio.wait_all_tasks_blocked()
            if self._snapshot.lent_since is not None:
                await self._mail.snapshot.ask(Barrier)  # the lease is held by something that waits
                continue
            if between_rounds and await between_rounds():  # it says whether it changed the cluster
                continue
            binding, progress = self._binder.in_flight, self._binder.progress
            probing, probed = self._background.job_count, self._background.progress
            if not await self._admit():
                if binding:
                    await progress.wait()
                elif probing and self._rounds:  # there is no backoff, so only a probe can free its pod
                    await probed.wait()
                else:
                    return

    async def reload(self, profiles: Sequence[Profile]) -> None:
        """Switch to other profiles, and give every waiting pod a try.

        On `InputError` or `Refused`, the old ones stay.
        """
        self._check_running()
        async with self._switching:
            engines = self._engines(profiles, self.settings)
            try:
                await self._informer.follow(self._tasks, watched_kinds(profiles))
            except BaseException:
                await self._close(engines)
                raise
            async with lease(self._mail, is_query=True):
                old, self._placer.engines, self.profiles = self._placer.engines, engines, list(profiles)
            await self._replaced(old)

    async def _upgrade(self, settings: Settings) -> None:
        """New engines count the snapshot's pods anew, so they are made on a lease that is not reverted."""
        async with self._switching:
            async with lease(self._mail, is_query=False):
                old = self._placer.engines
                try:
                    self._placer.engines, self.settings = self._engines(self.profiles, settings), settings
                finally:
                    self._store.follow(self.settings.features)
            await self._replaced(old)

    async def _replaced(self, old: Engines) -> None:
        rules = QueueRules(self._placer.engines)
        await run_on(self._mail.queue, lambda queue: queue.set_rules(rules, anyio.current_time()))
        await self._informer.set_names(self._names(self.profiles))
        await self._close(old)

    async def with_modeler(self, operations: Callable[[Modeler], T]) -> T:
        """Run a function on the modeler in one message, so that nothing happens between its operations."""
        self._check_running()
        return await run_on(self._mail.modeler, operations)

    def statistics(self) -> Statistics:
        """Counts of what is inside, at once even if an actor is stuck. After the block, the last ones."""
        self._thread.check()
        if not self._has_started:
            self._check_running()
        return self.inspection.statistics()


def watched_kinds(profiles: Sequence[Profile]) -> list[type[Object]]:
    """The kinds, besides nodes and pods, that the profiles' plugins read."""
    kinds: list[type[Object]] = []
    for plugin in (use.plugin for profile in profiles for use in profile.plugins):
        kinds += [*plugin.watches, *(plugin.depends.kinds if plugin.depends else ())]
    return list(dict.fromkeys(kinds))


def sole_error(group: BaseException) -> BaseException:
    """The one error in a group, as it was raised; the group itself if there are several."""
    error = group
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
