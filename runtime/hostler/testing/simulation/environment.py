"""External events: changes to pods and nodes, and scheduler crashes."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import count
from random import Random

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import Conflict, NotFound
from hostler.objects import ZONE_LABEL, Node, Pod
from hostler.testing.random_cluster import random_node, renamed
from hostler.testing.simulation.checker import Checker, is_running
from hostler.testing.simulation.faults import FaultInjector, Log
from hostler.testing.simulation.process import Process
from hostler.testing.simulation.scenario import PluginChoice, equipment, gang_member, pod_kinds, rival

_START_S = 120.0
"""Enough for a process to list every kind, though requests fail and hang."""


class Environment:
    def __init__(self, random: Random, plugins: Sequence[PluginChoice], tasks: TaskGroup, log: Log) -> None:
        self._random, self._plugins, self._tasks, self._numbers = random, plugins, tasks, count()
        self._nodes = [random_node(random, f"node-{n}") for n in range(random.choice((2, 3, 4, 6, 12)))]
        self._kinds = pod_kinds(random)
        self.cluster = EmbeddedCluster(
            [*self._nodes, *equipment(random, self._nodes)], instant_pods=random.random() < 0.5, offline=True
        )
        self.faults, self.checker = FaultInjector(random, log), Checker(self.cluster)
        self._standby: Process | None = None
        self.leader = self._start_process()
        self.leader.lead()
        actions: dict[Callable[[], Awaitable[None]], float] = {
            self._gang_arrives: 1,
            self._rivals_arrive: 1,
            self._pod_is_deleted: 2,
            self._pod_finishes: 1,
            self._pod_is_made_again: 1,
            self._another_scheduler_binds: 1,
            self._node_goes_or_returns: 1.5,
            self._node_changes: 1,
            self._profile_is_reloaded: 0.5,
            self._standby_starts: 0.7,
            self._leader_crashes: 0.5,
            self._stale_standby_takes_over: 0.4,
        }
        self._actions = {action: weight for action, weight in actions.items() if random.random() < 0.7}
        self._actions[self._pods_arrive] = 6

    async def act(self) -> None:
        (action,) = self._random.choices(list(self._actions), list(self._actions.values()))
        self.faults.note(action.__name__.strip("_").replace("_", " "))
        await action()

    async def _pods_arrive(self) -> None:
        self._add_replicas(self._random.choice(self._kinds), self._random.choice((1, 1, 2, 4)))

    async def _gang_arrives(self) -> None:
        size = self._random.randint(2, 3)
        member = gang_member(self._random, f"gang-{next(self._numbers)}", size)
        self._add_replicas(member, size + self._random.randint(-1, 1))

    async def _rivals_arrive(self) -> None:
        *_, last = await self._add_rivals(0, 0)
        if self._random.random() < 0.3:
            self.leader.stall_after(last)

    async def _add_rivals(self, *priorities: int) -> list[Pod]:
        node_name, port = self._random.choice(self._nodes).name, 9000 + next(self._numbers)
        pods = [renamed(rival(node_name, port, each), f"pod-{next(self._numbers)}") for each in priorities]
        self.cluster.add(pods)
        return [await self.cluster.get(Pod, pod.key) for pod in pods]

    def _add_replicas(self, pod: Pod, replicas: int) -> None:
        self.cluster.add([renamed(pod, f"pod-{next(self._numbers)}") for _ in range(replicas)])

    def _some_pod(self, wanted: Callable[[Pod], object] = bool) -> list[Pod]:
        pods = [pod for pod in self.cluster.objects(Pod) if wanted(pod)]
        return self._random.sample(pods, min(1, len(pods)))

    async def _pod_is_deleted(self) -> None:
        for pod in self._some_pod():
            await self.cluster.delete(Pod, pod.key)

    async def _pod_finishes(self) -> None:
        for pod in self._some_pod(lambda pod: pod.status.phase == "Running"):
            await self.cluster.patch(Pod, pod.key, {"status": {"phase": "Succeeded"}}, status=True)

    async def _pod_is_made_again(self) -> None:
        for pod in self._some_pod():
            await self._disturb(pod)

    async def _disturb(self, pod: Pod) -> None:
        """Delete the pod at once, and mostly make an unlike one under its name."""
        with suppress(NotFound):
            await self.cluster.delete(Pod, pod.key, grace_period_s=0)
        if self._random.random() < 0.7:
            self.cluster.add([renamed(self._random.choice(self._kinds), pod.name)])

    async def _another_scheduler_binds(self) -> None:
        for pod in self._some_pod(
            lambda pod: not (is_running(pod) or pod.spec.resource_claims or pod.spec.volumes)
        ):
            with suppress(Conflict):
                await self.cluster.bind(pod, self._random.choice(self._nodes).name)
                self.checker.bound_by_another(await self.cluster.get(Pod, pod.key))

    async def _node_goes_or_returns(self) -> None:
        node = self._random.choice(self._nodes)
        try:
            self.cluster.remove(node)
        except NotFound:
            self.cluster.add([node])

    async def _node_changes(self) -> None:
        """It may grow or shrink, and gain or lose taints and labels, but it stays in its zone."""
        for node in self._random.sample(nodes := self.cluster.objects(Node), min(1, len(nodes))):
            other = random_node(self._random, node.name)
            labels = {key: value for key, value in other.metadata.labels.items() if key != ZONE_LABEL}
            self.cluster.add(
                [replace(other, metadata=replace(node.metadata, labels=node.metadata.labels | labels))]
            )

    async def _profile_is_reloaded(self) -> None:
        self.leader.reload()

    async def _standby_starts(self) -> None:
        self._standby = self._standby or self._start_process()

    async def _leader_crashes(self) -> None:
        """It does so any number of steps into scheduling some pods. The standby, or a new process, takes
        over."""
        await self._pods_arrive()
        for _ in range(self._random.randrange(30)):
            await anyio.lowlevel.checkpoint()
        await self._change_leader()

    async def _stale_standby_takes_over(self) -> None:
        """It has heard of a pod, but not of the more urgent one to which the leader gave that pod's place."""
        standby = self._standby = self._standby or self._start_process()
        with anyio.move_on_after(_START_S):
            await standby.listed.wait()
            await self.leader.resumed.wait()
        heard_of, _ = await self._add_rivals(0, 10)
        standby.stall_after(heard_of)
        await anyio.sleep(self._random.uniform(0, 3))
        await self._change_leader()
        await anyio.sleep(1)

    async def _change_leader(self) -> None:
        await self.leader.crash()
        self.faults.note("the standby leads" if self._standby else "a new process leads")
        self.leader, self._standby = self._standby or self._start_process(), None
        self.leader.lead()

    def _start_process(self) -> Process:
        process = Process(self.cluster, self.faults, self.checker, self._disturb, self._plugins)
        self._tasks.start_soon(process.run)
        return process
