"""External events: changes to pods, nodes and volumes, and scheduler crashes.

Some take several steps, to reach a moment that chance alone would seldom hit.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from msgspec.structs import replace

from hostler.cluster.errors import Conflict, NotFound
from hostler.objects import ZONE_LABEL, Node, PersistentVolume, Pod
from hostler.testing.random_cluster import random_node
from hostler.testing.simulation import scenario
from hostler.testing.simulation.environment import Environment
from hostler.testing.simulation.rules import is_running

_Weights = dict[Callable[[], Awaitable[None]], float]

_START_S = 120.0
"""Enough for a process to list every kind, though requests fail and hang."""


class Actions:
    def __init__(self, environment: Environment) -> None:
        self._environment, self._random = environment, environment.random
        self._cluster, self._faults = environment.cluster, environment.faults
        weights: _Weights = {
            self._gang_arrives: 1,
            self._rivals_arrive: 1,
            self._pod_is_deleted: 2,
            self._pod_finishes: 1,
            self._pod_is_made_again: 1,
            self._pod_waits_for_finalizer: 0.5,
            self._another_scheduler_binds: 1,
            self._node_goes_or_returns: 1.5,
            self._node_changes: 1,
            self._node_goes_in_mid_binding: 0.4,
            self._volume_is_slow: 0.5,
            self._preemption_is_disturbed: 0.7,
            self._profile_is_reloaded: 0.5,
            self._standby_starts: 0.7,
            self._leader_crashes: 0.5,
            self._stale_standby_takes_over: 0.4,
        }
        self._weights = {action: weight for action, weight in weights.items() if self._random.random() < 0.7}
        self._weights[self._pods_arrive] = 6
        self._last_weights: _Weights = {self._volume_is_slow: 1, self._preemption_is_disturbed: 1}
        if environment.teams:
            self._last_weights = {self._reclaim_is_disturbed: 1}
            self._weights |= {self._pods_arrive: 1, self._jobs_arrive: 10, self._reclaim_is_disturbed: 1.5}

    async def act(self, *, is_last: bool) -> None:
        """The last action is one that a later crash would hide, as that ends every wait."""
        weights = self._last_weights if is_last else self._weights
        (action,) = self._random.choices(list(weights), list(weights.values()))
        self._faults.note(action.__name__.strip("_").replace("_", " "))
        with suppress(NotFound, Conflict):  # what it was to change has gone meanwhile
            await action()

    async def _work_arrives(self) -> None:
        await (self._jobs_arrive() if self._environment.teams else self._pods_arrive())

    async def _pods_arrive(self) -> None:
        kind = self._random.choice(self._environment.kinds)
        self._environment.add_replicas(kind, self._random.choice((1, 1, 2, 4)))

    async def _jobs_arrive(self) -> None:
        for _ in range(self._random.randint(1, 2)):
            self._environment.add_job()

    async def _reclaim_is_disturbed(self) -> None:
        """The leader crashes just after an eviction, which may be the first of a gang's."""
        await self._jobs_arrive()
        if await self._faults.happens("evicted", within_s=10):
            await self._environment.change_leader()

    async def _gang_arrives(self) -> None:
        size = self._random.randint(2, 3)
        member = scenario.gang_member(self._random, f"gang-{next(self._environment.numbers)}", size)
        self._environment.add_replicas(member, size + self._random.randint(-1, 1))

    async def _rivals_arrive(self) -> None:
        *_, last = await self._add_rivals(0, 0)
        if self._random.random() < 0.3:
            self._environment.leader.stall_after(last)

    async def _add_rivals(self, *priorities: int) -> list[Pod]:
        environment = self._environment
        node_name, port = self._random.choice(environment.nodes).name, 9000 + next(environment.numbers)
        keys = [environment.add_replicas(scenario.rival(node_name, port, each), 1)[0] for each in priorities]
        return [await self._cluster.get(Pod, key) for key in keys]

    def _some_pod(self, wanted: Callable[[Pod], object] = bool) -> list[Pod]:
        pods = [pod for pod in self._cluster.objects(Pod) if wanted(pod)]
        return self._random.sample(pods, min(1, len(pods)))

    async def _pod_is_deleted(self) -> None:
        for pod in self._some_pod():
            await self._cluster.delete(Pod, pod.key)

    async def _pod_finishes(self) -> None:
        for pod in self._some_pod(lambda pod: pod.status.phase == "Running"):
            await self._cluster.patch(Pod, pod.key, {"status": {"phase": "Succeeded"}}, status=True)

    async def _pod_is_made_again(self) -> None:
        for pod in self._some_pod():
            await self._environment.replace_pod(pod)

    async def _pod_waits_for_finalizer(self) -> None:
        for pod in self._some_pod(lambda pod: not pod.spec.node_name):
            await self._delete_with_finalizer(pod)

    async def _delete_with_finalizer(self, pod: Pod) -> None:
        deleted = replace(pod.metadata, deletion_timestamp=self._cluster.clock.now, finalizers=("a.io/b",))
        self._cluster.update(pod, replace(pod, metadata=deleted))

    async def _another_scheduler_binds(self) -> None:
        for pod in self._some_pod(
            lambda pod: not (is_running(pod) or pod.spec.resource_claims or pod.spec.volumes)
        ):
            await self._bind_anywhere(pod)

    async def _bind_anywhere(self, pod: Pod) -> None:
        await self._cluster.bind(pod, self._random.choice(self._environment.nodes).name)
        self._environment.checker.bound_by_another(await self._cluster.get(Pod, pod.key))

    async def _node_goes_or_returns(self) -> None:
        node = self._random.choice(self._environment.nodes)
        try:
            self._cluster.remove(node)
        except NotFound:
            self._cluster.add([node])

    async def _node_changes(self) -> None:
        """It may grow or shrink, and gain or lose taints and labels, but it stays in its zone."""
        for node in self._random.sample(nodes := self._cluster.objects(Node), min(1, len(nodes))):
            other = random_node(self._random, node.name)
            other = teams.equipped(other) if (teams := self._environment.teams) else other
            labels = {key: value for key, value in other.metadata.labels.items() if key != ZONE_LABEL}
            self._cluster.add(
                [replace(other, metadata=replace(node.metadata, labels=node.metadata.labels | labels))]
            )

    async def _node_goes_in_mid_binding(self) -> None:
        await self._work_arrives()
        if await self._faults.happens("chosen", within_s=2):
            await self._last_chosen_node_goes()

    async def _last_chosen_node_goes(self) -> None:
        for _, node_name in self._environment.leader.reserved[-1:]:
            await self._cluster.delete(Node, node_name)

    async def _volume_is_slow(self) -> None:
        """While a pod waits for its volume, its node may go, or the volume may be taken from its claim."""
        environment, name = self._environment, f"data-{next(self._environment.numbers)}"
        environment.stop_controllers(self._random.uniform(3, 15))
        home = self._random.choice((None, self._random.choice(environment.nodes).name))
        self._cluster.add(scenario.storage(name, home))
        environment.add_replicas(scenario.volume_user(name), 1)
        await anyio.sleep(2)
        if self._random.random() < 0.5:
            await self._last_chosen_node_goes()
            return
        for volume in self._cluster.objects(PersistentVolume):
            if volume.spec.claim_ref and volume.status.phase == "Available":
                await self._cluster.patch(PersistentVolume, volume.name, {"spec": {"claimRef": None}})

    async def _preemption_is_disturbed(self) -> None:
        """Something happens just after a preemptor's first victim has been evicted."""
        environment = self._environment
        names = [node.name for node in self._random.sample(environment.nodes, 2)]
        ports = [9000 + next(environment.numbers) for _ in range(self._random.choice((1, 3)))]
        for name in names:
            for each in ports:
                environment.add_replicas(scenario.rival(name, each, 0), 1)
        await anyio.sleep(1)
        (key,) = environment.add_replicas(scenario.preemptor(names, ports), 1)
        if not await self._faults.happens("evicted", within_s=10):
            return
        pod = await self._cluster.get(Pod, key)
        await self._random.choice(
            (
                lambda: self._cluster.delete(Node, pod.status.nominated_node_name),
                lambda: self._delete_with_finalizer(pod),
                lambda: self._bind_anywhere(pod),
                environment.change_leader,
            )
        )()

    async def _profile_is_reloaded(self) -> None:
        self._environment.leader.reload()

    async def _standby_starts(self) -> None:
        self._environment.standby()

    async def _leader_crashes(self) -> None:
        """It does so any number of steps into scheduling some pods."""
        await self._work_arrives()
        for _ in range(self._random.randrange(30)):
            await anyio.lowlevel.checkpoint()
        await self._environment.change_leader()

    async def _stale_standby_takes_over(self) -> None:
        """It has heard of a pod, but not of the more urgent one to which the leader gave that pod's place."""
        standby = self._environment.standby()
        with anyio.move_on_after(_START_S):
            await standby.listed.wait()
            await self._environment.leader.resumed.wait()
        heard_of, _ = await self._add_rivals(0, 10)
        standby.stall_after(heard_of)
        await anyio.sleep(self._random.uniform(0, 3))
        await self._environment.change_leader()
        await anyio.sleep(1)
