"""One life of one scheduler: it starts as a standby, leads when told to, and ends in a crash."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import anyio
from anyio.abc import TaskGroup

from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.framework.plugin import Plugin
from hostler.framework.profile import Profile
from hostler.objects import Pod, ResourceClaim
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.testing.simulation.checker import Checker
from hostler.testing.simulation.faults import FaultInjector, FaultyCluster
from hostler.testing.simulation.history import Horizon
from hostler.testing.simulation.scenario import PluginChoice, random_profile, random_settings
from hostler.testing.simulation.team_witness import batch_profile


class Process:
    """`reserved` has each UID and node that plugins were told to reserve, and not yet to unreserve."""

    _tasks: TaskGroup

    def __init__(
        self,
        cluster: EmbeddedCluster,
        faults: FaultInjector,
        checker: Checker,
        disturb: Callable[[Pod], Awaitable[None]],
        plugins: Sequence[PluginChoice],
    ) -> None:
        self._cluster, self._faults, self._checker = cluster, faults, checker
        self._view = FaultyCluster(cluster, faults, checker, disturb, lambda job: self._tasks.start_soon(job))
        self._plugins: list[PluginChoice] = [*plugins, self._witness(), _faulty_plugin(faults)]
        self._life, self._leads, self._ended = anyio.CancelScope(), anyio.Event(), anyio.Event()
        self._reload, self.listed, self.resumed = anyio.Event(), anyio.Event(), anyio.Event()
        self.reserved: list[tuple[str, str]] = []
        self._cycle_began_s = 0.0
        settings = random_settings(faults.random)
        self.scheduler = Scheduler(self._view, [self._profile()], settings, every_pod=True, paused=True)
        self.scheduler.observe(lambda decisions: checker.decided(decisions, self._horizon()))

    async def run(self) -> None:
        with self._life:
            async with anyio.create_task_group() as self._tasks, self.scheduler:
                self.listed.set()
                await self._leads.wait()
                version = (await self._cluster.list(Pod)).resource_version
                await self.scheduler.resume({Pod: version, ResourceClaim: version})
                self.resumed.set()
                while True:
                    await self._reload.wait()
                    self._reload = anyio.Event()
                    await self.scheduler.reload([self._profile()])
        self._ended.set()

    def lead(self) -> None:
        self._leads.set()

    def stall_after(self, pod: Pod) -> None:
        """It hears of this pod, and then of no other for a while."""
        self._view.stall(pod.metadata.resource_version)

    def reload(self) -> None:
        self._reload.set()

    async def crash(self) -> None:
        """Its writes that have not landed by now never do, as a Lease outlasts the requests made under it."""
        self._life.cancel()
        await self._ended.wait()

    def _profile(self) -> Profile:
        teams = self._checker.teams
        profile = (
            batch_profile(self._checker, teams, self._cluster)
            if teams
            else random_profile(self._faults.random)
        )
        for plugin in self._plugins:
            profile = (
                profile.with_plugin(*plugin) if isinstance(plugin, tuple) else profile.with_plugin(plugin)
            )
        return profile

    def _horizon(self) -> Horizon:
        """What it had been told when it took the lease for its latest try."""
        return self._view.horizon(anyio.current_time() - self._cycle_began_s)

    def _witness(self) -> type[Plugin]:
        process = self

        class Witness(Plugin):
            def pre_filter(self, pod: PodInfo) -> None:
                process._cycle_began_s = process.scheduler._snapshot.lent_since or 0

            def reserve(self, pod: PodInfo, node_name: str) -> None:
                process._view.choices[pod.uid, node_name] = process._checker.chosen(
                    pod.pod, node_name, process._horizon()
                )
                process._faults.note("chosen", f"{node_name} for {pod.key}")
                process.reserved.append((pod.uid, node_name))

            def unreserve(self, pod: PodInfo, node_name: str) -> None:
                if (pod.uid, node_name) in process.reserved:
                    process.reserved.remove((pod.uid, node_name))

        return Witness


def _faulty_plugin(faults: FaultInjector) -> type[Plugin]:
    """A plugin that raises or hangs. It leaves some pods alone, so that they take the paths with no
    waiting."""

    async def misbehave(self: Plugin, pod: PodInfo, *_: Any) -> None:
        if faults.injects("plugin raises", pod.key):
            raise RuntimeError("an injected fault")
        if faults.injects("plugin hangs", pod.key):
            await anyio.sleep(faults.random.choice((0.5, 1000)))

    class FaultyPlugin(Plugin):
        timeout_s = 2.0
        filter_nodes = reserve = unreserve = permit = pre_bind = post_bind = misbehave

        def applies(self, pod: PodTemplate) -> bool:
            return pod.labels.get("app") not in ("web", "db")

    return FaultyPlugin
