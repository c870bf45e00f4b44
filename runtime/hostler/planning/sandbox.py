"""The cluster on which planners work: a world in which to carry plans out, and its snapshot to search on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import anyio.lowlevel
import numpy as np

from hostler.cluster.embedded import EmbeddedCluster
from hostler.controllers.refusals import OS_LABEL
from hostler.engine.engine import Fit
from hostler.engine.feasibility import Feasibility
from hostler.errors import InputError, did_you_mean
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Node, Object, Pod
from hostler.planning.simulate import Pending, Placed, Preempted, outcome_of
from hostler.planning.starting_point import has_no_execute, is_departing, starting_point
from hostler.scheduling.groups import Steer
from hostler.scheduling.offline import OfflineLoop
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.rules import Group
from hostler.snapshot.ledger import Fork
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask
from hostler.world import World

Progress = Callable[[int], None]
"""Told how many more times the filters have been run for a pod."""

Placing = tuple[list[Placement], dict[PodInfo, str]]
"""Placements in the order made, and why each other pod was left out."""

_TRIES_PER_PAUSE = 128
_MAX_HINT_LENGTH = 200


class Sandbox:
    """A cluster that is loaded once for many questions, which must be asked one at a time.

    Loading runs the cluster until nothing more happens: terminating pods end, rollouts go as far as they can,
    and pending pods are scheduled. `placed` says where those pods went, `preempted` what they evicted, and
    `pending` why the others have no node. A plugin's failure is raised as `PluginError`.
    """

    def __init__(self, objects: Iterable[Object], profiles: Sequence[Profile], settings: Settings) -> None:
        cluster = EmbeddedCluster(starting_point(objects), history_size=_TRIES_PER_PAUSE, offline=True)
        self.world = World.forkable(cluster, profiles, settings, self._hear)
        self.store, self.engines = self.world.scheduler.store, self.world.scheduler.engines
        self._departing = [node.name for node in cluster.objects(Node) if is_departing(node)]
        self._evicting = [node.name for node in cluster.objects(Node) if has_no_execute(node)]
        self.has_mixed_os = len({view.labels.get(OS_LABEL) for view in self.store.nodes} - {None}) > 1
        self.decisions: list[Decision] = []
        """Those made in the world. A fork that is reverted takes its own away."""
        self._messages: dict[str, str] = {}
        self._on_progress: Progress | None = None
        self.tries = 0
        self.placed: list[Placed] = []
        self.pending: list[Pending] = []
        self.preempted: list[Preempted] = []
        self.failures: list[str] = []

    @classmethod
    async def of(
        cls,
        objects: "Iterable[Object] | Sandbox",
        profiles: Sequence[Profile] | None = None,
        settings: Settings | None = None,
        *,
        on_progress: Progress | None = None,
        now_s: float = 0.0,
    ) -> "Sandbox":
        """Load these objects. Given a sandbox, it returns that, with its own profiles and settings.

        The clock starts at the objects' newest timestamp, or at the Unix time `now_s` if that is later.
        """
        if isinstance(objects, Sandbox):
            return objects
        sandbox = cls(objects, profiles or [Profile.default()], settings or Settings())
        sandbox.world.cluster.clock.advance_to(now_s)
        with sandbox._reporting(on_progress):
            await sandbox._end_terminating_pods()
            await sandbox.world.settle()
        start = outcome_of(sandbox.world, sandbox.decisions)
        sandbox.placed, sandbox.pending = start.placed, start.pending
        sandbox.preempted, sandbox.failures = start.preempted, start.failures
        return sandbox

    async def _end_terminating_pods(self) -> None:
        for pod in self.world.cluster.objects(Pod):
            if pod.metadata.deletion_timestamp and not pod.metadata.finalizers:
                await self.world.cluster.delete(Pod, pod.key)

    @property
    def departing(self) -> list[str]:
        """The nodes that were being removed from the start, and are still there."""
        return [name for name in self._departing if self.world.has_node(name)]

    @property
    def evicting(self) -> list[str]:
        """The nodes that had a NoExecute taint from the start, and are still there."""
        return [name for name in self._evicting if self.world.has_node(name)]

    @property
    def unplaced(self) -> list[PodInfo]:
        """The pods that are pending in the world now."""
        return list(self.world.scheduler.pending.values())

    def why_pending(self, pod: Pod) -> str:
        lacking = self.world.failure_of(pod.key)
        return self._messages[pod.metadata.uid] + (
            f" A claim for it was refused: {lacking}" if lacking else ""
        )

    def _hear(self, decisions: Sequence[Decision]) -> None:
        self.decisions += decisions
        self._messages |= {each.pod.metadata.uid: each.message for each in decisions if not each.node_name}
        for _ in decisions:
            self._count_try()

    @contextmanager
    def _reporting(self, on_progress: Progress | None) -> Iterator[None]:
        outer, self._on_progress = self._on_progress, on_progress
        try:
            yield
        finally:
            self._on_progress = outer

    @contextmanager
    def question(self, on_progress: Progress | None) -> Iterator[None]:
        """The span of one question, which leaves the cluster as it was and counts `tries` from zero.

        One that is asked in a fork is part of another, and goes on with its count and its progress.
        """
        if not self.store.fork_depth:
            self.tries = 0
        with self._reporting(on_progress or self._on_progress), self.forked():
            yield

    @contextmanager
    def forked(self) -> Iterator[Fork]:
        """A fork of the whole world. A search needs only the cheaper ``store.forked()``."""
        count = len(self.decisions)
        with self.world.forked() as fork:
            try:
                yield fork
            finally:
                del self.decisions[len(self.decisions) if fork.is_kept else count :]

    @contextmanager
    def other_ties(self, draw: int) -> Iterator[None]:
        """Have the scheduler break ties as it would with another seed."""
        for engine in self.engines:
            engine.seed += draw
        try:
            yield
        finally:
            for engine in self.engines:
                engine.seed -= draw

    def check_nodes(self, names: Iterable[str]) -> None:
        """Raises `InputError` for a node that does not exist."""
        for name in names:
            if self.store.row(name) is None:
                hint = did_you_mean(name, (node.name for node in self.store.nodes))
                raise InputError(f"there is no node {name!r}{hint if len(hint) < _MAX_HINT_LENGTH else ''}")

    async def fit(self, pod: PodInfo, rows: Sequence[int] | None = None) -> Fit | Feasibility:
        """The profile's choice among these nodes (default: all), or why none fits. Changes nothing."""
        await self._try()
        among = None if rows is None else self.store.nodes.take(rows)
        return await self.engines.of(pod).choose(pod, CycleState(dry_run=True), among)

    async def fit_newest(self, pod: PodInfo) -> Fit | Feasibility:
        """As `fit`, on the node that was added last."""
        return await self.fit(pod, [len(self.store.nodes) - 1])

    def everywhere(self) -> Mask:
        return np.ones(len(self.store.nodes), bool)

    async def feasibility(self, pod: PodInfo, state: CycleState | None = None) -> Feasibility:
        """What the filters say of every node. It holds only until the next try."""
        await self._try()
        state = CycleState(dry_run=True) if state is None else state
        engine = self.engines.of(pod)
        pod = pod.under(engine.features)
        return await engine.filtering.feasible(engine.plans.of(pod.template), pod, state, self.store.nodes)

    async def passing(self, pod: PodInfo, state: CycleState | None = None) -> Mask:
        """Which nodes pass the filters."""
        return self.passed(await self.feasibility(pod, state))

    def passed(self, outcome: Feasibility) -> Mask:
        rows, mask = outcome.passed().rows, np.zeros(len(self.store.nodes), bool)
        mask[slice(None) if rows is None else rows] = True
        return mask

    def _count_try(self) -> bool:
        self.tries += 1
        if (is_due := self.tries % _TRIES_PER_PAUSE == 0) and self._on_progress:
            self._on_progress(_TRIES_PER_PAUSE)
        return is_due

    async def _try(self) -> None:
        if self._count_try():
            await anyio.lowlevel.checkpoint()

    def take(self, pod: PodInfo, fit: Fit) -> Placement:
        placement = Placement(pod, fit.node_name, held=fit.held)
        self.store.place(placement)
        return placement

    def line_up(self, pods: Sequence[PodInfo]) -> tuple[list[PodInfo | Group], dict[PodInfo, str]]:
        """Lone pods and groups in the queue's order, and why the other pods may not be tried at all."""
        refusals: list[Decision] = []
        loop = OfflineLoop(self.engines, refusals.extend)
        loop.add(pods)
        return loop.queue.take(len(pods)), _by_pod(pods, refusals)

    async def schedule(self, pods: Sequence[PodInfo], steer: Steer | None = None) -> Placing:
        """Place pods in the snapshot alone, and evict none."""
        decisions: list[Decision] = []
        loop = OfflineLoop(self.engines, decisions.extend, preempt=False, steer=steer)
        loop.add(pods)
        placements: list[Placement] = []
        while batch := await loop.advance():
            placements += (attempt.placement for attempt in batch.attempts)
        return placements, _by_pod(pods, decisions)


def _by_pod(pods: Iterable[PodInfo], decisions: Iterable[Decision]) -> dict[PodInfo, str]:
    """The message of each pod whose last decision gave it no node."""
    last = {each.pod.metadata.uid: each for each in decisions}
    return {pod: each.message for pod in pods if (each := last.get(pod.uid)) and not each.node_name}
