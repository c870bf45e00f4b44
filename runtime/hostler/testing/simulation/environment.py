"""The cluster of one run, its controllers, and the scheduler processes that come and go."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from random import Random

import anyio
from anyio.abc import TaskGroup

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import Conflict, NotFound
from hostler.cluster.protocol import WatchEvent
from hostler.controllers import run_controllers
from hostler.objects import Pod, seconds_of
from hostler.testing.random_cluster import random_node, renamed
from hostler.testing.simulation.checker import Checker
from hostler.testing.simulation.faults import FaultInjector, Log
from hostler.testing.simulation.process import Process
from hostler.testing.simulation.scenario import PluginChoice, equipment, pod_kinds
from hostler.testing.simulation.teams import Teams


class Environment:
    """`nodes` are those that it began with, and `kinds` the pods to make replicas of."""

    def __init__(
        self, random: Random, plugins: Sequence[PluginChoice], tasks: TaskGroup, log: Log, *, has_teams: bool
    ) -> None:
        self.random, self.numbers, self._plugins, self._tasks = random, count(), plugins, tasks
        self.teams = teams = Teams(random) if has_teams else None
        if teams:
            self.nodes = teams.nodes()
        else:
            self.nodes = [random_node(random, f"node-{n}") for n in range(random.choice((2, 3, 4, 6, 12)))]
        self.kinds = pod_kinds(random)
        self.cluster = EmbeddedCluster(
            [*self.nodes, *equipment(random, self.nodes), *(teams.objects() if teams else ())],
            instant_pods=random.random() < 0.3,
            offline=True,
        )
        self.faults = FaultInjector(random, log)
        self.checker = Checker(self.cluster, teams, self.faults.note)
        self._controllers, self._down_s = anyio.CancelScope(), 0.0
        tasks.start_soon(self._run_controllers, random.choice((0, 10, 30)))
        self._ending: set[str] = set()
        self._standby: Process | None = None
        self.leader = self._start_process()
        self.leader.lead()

    async def _run_controllers(self, grace_period_s: float) -> None:
        while True:
            with self._controllers:
                await run_controllers(self.cluster, stop_delay_s=grace_period_s)
            self._controllers = anyio.CancelScope()
            await anyio.sleep(self._down_s)

    def stop_controllers(self, down_s: float) -> None:
        """Meanwhile no volume is made or bound, and no pod starts or stops."""
        self._down_s = down_s
        self._controllers.cancel()

    def add_replicas(self, pod: Pod, replicas: int) -> list[str]:
        """Returns their keys."""
        pod = self.teams.limited(pod) if self.teams else pod
        pods = [renamed(pod, f"pod-{next(self.numbers)}") for _ in range(replicas)]
        self.cluster.add(pods)
        return [each.key for each in pods]

    def add_job(self, team: str = "", *, is_small: bool = False) -> None:
        assert self.teams
        self.add_replicas(*self.teams.job(f"gang-{next(self.numbers)}", team, is_small=is_small))

    async def run_jobs(self) -> None:
        """A pod that has a time limit ends at it, or sooner. Time passes though the controllers are down."""
        with self.cluster.clock.running():
            for _ in range(3):  # One team comes first, and borrows.
                self.add_job("team-0")
            await self.cluster.watch(Pod, "0", self._plan_ends)

    async def _plan_ends(self, events: Sequence[WatchEvent[Pod]]) -> None:
        for pod in (event.object for event in events):
            if (
                pod.status.start_time
                and pod.spec.active_deadline_seconds
                and pod.metadata.uid not in self._ending
            ):
                self._ending.add(pod.metadata.uid)
                run_s = pod.spec.active_deadline_seconds * self.random.choice((0.4, 1, 1))
                self._tasks.start_soon(self._end, pod, seconds_of(pod.status.start_time) + run_s)

    async def _end(self, pod: Pod, end_s: float) -> None:
        await anyio.sleep(max(end_s - self.cluster.clock.now_s, 0))
        ended = {"metadata": {"uid": pod.metadata.uid}, "status": {"phase": "Succeeded"}}
        with suppress(NotFound, Conflict):
            if not (await self.cluster.get(Pod, pod.key)).metadata.deletion_timestamp:
                await self.cluster.patch(Pod, pod.key, ended, status=True)

    async def replace_pod(self, pod: Pod) -> None:
        """Delete the pod at once, and mostly make an unlike one under its name."""
        with suppress(NotFound):
            await self.cluster.delete(Pod, pod.key, grace_period_s=0)
        if self.random.random() < 0.7:
            self.cluster.add([renamed(self.random.choice(self.kinds), pod.name)])

    def standby(self) -> Process:
        self._standby = self._standby or self._start_process()
        return self._standby

    async def change_leader(self) -> None:
        """The leader crashes, and the standby or a new process takes over."""
        await self.leader.crash()
        self.checker.preemptions.term += 1
        self.faults.note("the standby leads" if self._standby else "a new process leads")
        self.leader, self._standby = self.standby(), None
        self.leader.lead()

    def _start_process(self) -> Process:
        process = Process(self.cluster, self.faults, self.checker, self.replace_pod, self._plugins)
        self._tasks.start_soon(process.run)
        return process
