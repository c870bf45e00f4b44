"""How does a profile do on a trace? The real actors and device allocator run on the embedded cluster.

The scheduler works in rounds, so placing takes no time, and a waiting pod is tried again at the moment that
room is freed. The same trace and seed give the same result.
"""

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter

import anyio
import msgspec

from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.load.trace_objects import NAMESPACE, cluster_objects, gpu_indexes, pod_objects
from hostler.load.traces import Trace, TracePod
from hostler.objects import Pod, ResourceClaim, ResourceSlice
from hostler.planning.simulate import Pending
from hostler.scheduling.outcomes import Decision
from hostler.world import World


class Stay(msgspec.Struct, frozen=True, gc=False):
    """A pod held `gpu_milli` of each of these `gpus` from `start_s` until `end_s`, or with None for good."""

    pod: str
    node: str
    gpus: list[int]
    gpu_milli: int
    waited_s: float
    start_s: float
    end_s: float | None


class Replay(msgspec.Struct, frozen=True):
    """`placed` is in the order decided. `pending` pods were never placed."""

    placed: list[Stay]
    pending: list[Pending]


async def replay(
    trace: Trace,
    profile: Profile,
    settings: Settings | None = None,
    *,
    on_progress: Callable[[int], None] = lambda count: None,
) -> Replay:
    """It sleeps until each event of a timed trace, so run it on a virtual clock, in an event loop of its own.

    `on_progress` is told how many more pods have had their first try. Raises `InputError`.
    """
    allocates = any(ResourceSlice in use.plugin.watches for use in profile.at("filter"))
    if not allocates and any(pod.gpu_count for pod in trace.pods):
        raise InputError(f"the profile {profile.name!r} cannot allocate GPUs without DynamicResources")
    cluster = EmbeddedCluster(cluster_objects(trace), history_size=50_000 + 4 * len(trace.pods), offline=True)
    run = _Run(trace, cluster, on_progress)
    if not trace.timed:
        run.arrive(trace.pods)
    async with World.with_actors(cluster, [profile], settings, run.hear) as world:
        await (run.in_time if trace.timed else run.at_once)(world)
    return Replay(run.placed, [Pending(*each) for each in run.refusals.items()])


class _Run:
    def __init__(self, trace: Trace, cluster: EmbeddedCluster, on_progress: Callable[[int], None]) -> None:
        self._trace, self._cluster, self._on_progress = trace, cluster, on_progress
        self._pods = {pod.name: pod for pod in trace.pods}
        self._bound: list[Decision] = []
        self._departures: list[tuple[float, str]] = []
        self.placed: list[Stay] = []
        self.refusals: dict[str, str] = {}

    def hear(self, decisions: Sequence[Decision]) -> None:
        self._on_progress(sum(decision.pod.key not in self.refusals for decision in decisions))
        for decision in decisions:
            if decision.node_name:
                self._bound.append(decision)
                self.refusals.pop(decision.pod.key, None)
            else:
                self.refusals[decision.pod.key] = decision.message

    def arrive(self, pods: Sequence[TracePod]) -> None:
        self._cluster.add(obj for pod in pods for obj in pod_objects(pod))

    async def at_once(self, world: World[Scheduler]) -> None:
        """The first round tries every pod in order. Those that it refuses are taken away before the next."""
        withdrawn: set[str] = set()

        async def withdraw() -> bool:
            refused = [key for key in self.refusals if key not in withdrawn]
            withdrawn.update(refused)
            for key in refused:
                await self._cluster.delete(Pod, key)
            return bool(refused)

        await world.settle(withdraw)
        await self._record(0.0)

    async def in_time(self, world: World[Scheduler]) -> None:
        arrivals, origin = deque(sorted(self._trace.pods, key=attrgetter("arrival_s"))), anyio.current_time()
        departures = self._departures
        while times := [*([arrivals[0].arrival_s] if arrivals else ()), *(at for at, _ in departures[:1])]:
            now_s = min(times)
            await anyio.sleep_until(origin + now_s)
            while departures and departures[0][0] <= now_s:
                await self._cluster.delete(Pod, heapq.heappop(departures)[1])
            if not self.refusals and not (arrivals and arrivals[0].arrival_s <= now_s):
                continue  # nobody waits for the room, and the next round takes in these departures first
            while arrivals and arrivals[0].arrival_s <= now_s:
                self.arrive([arrivals.popleft()])
            await world.settle()
            await self._record(now_s)

    async def _record(self, now_s: float) -> None:
        """Note the pods that have been bound since the last call, with the GPUs that their claims got."""
        for decision in sorted(self._bound, key=attrgetter("sequence")):
            pod, timed = self._pods[decision.pod.name], self._trace.timed
            gpus = [
                index
                for name in decision.pod.claim_names()
                for index in gpu_indexes(await self._cluster.get(ResourceClaim, f"{NAMESPACE}/{name}"))
            ]
            end_s = now_s + pod.duration_s if timed and pod.duration_s is not None else None
            waited_s = now_s - pod.arrival_s if timed else 0.0
            key = decision.pod.key
            self.placed.append(Stay(key, decision.node_name, gpus, pod.gpu_milli, waited_s, now_s, end_s))
            if end_s is not None:
                heapq.heappush(self._departures, (end_s, key))
        self._bound.clear()
