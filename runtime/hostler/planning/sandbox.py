"""The cluster on which planners try things out."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import anyio.lowlevel
import numpy as np
from msgspec.structs import replace

from hostler.controllers import settle
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engine, Engines, Fit
from hostler.engine.feasibility import Feasibility
from hostler.errors import InputError, did_you_mean
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod
from hostler.planning.simulate import Pending, Placed
from hostler.planning.upkeep import Upkeep
from hostler.scheduling.groups import GroupFork
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.rules import Group, QueueRules
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore
from hostler.snapshot.table import Mask

Progress = Callable[[int], None]
"""Told how many more times the filters have been run for a pod."""

Steer = Callable[[PodInfo, Mask], Awaitable[Fit | None]]
"""A planner's own choice among the nodes of a mask."""

Placing = tuple[list[Placement], dict[PodInfo, str]]
"""Placements in the order made, and why each other pod was left out."""

_TRIES_PER_PAUSE = 128
_MAX_HINT_LENGTH = 200
_NO_ROOM = "no node has room"


class Sandbox:
    """A cluster that is loaded once for many questions, which must be asked one at a time.

    Its pending pods have been placed as the scheduler would, but nothing is ever preempted. `placed` says
    where they went, and `pending` why the others did not. A plugin's failure is raised as `PluginError`.
    """

    def __init__(self, objects: Sequence[Object], profiles: Sequence[Profile], settings: Settings) -> None:
        self.store = SnapshotStore(objects)
        self.upkeep = Upkeep(self.store)
        peaceful = [replace(profile, points={**profile.points, "post_filter": ()}) for profile in profiles]
        self._engines = Engines(peaceful, self.store, AsyncDriver(), settings)
        self._rules = QueueRules(self._engines, raises=True)
        self._on_progress: Progress | None = None
        self.tries = 0
        self.placed: list[Placed] = []
        self.pending: list[Pending] = []
        self.unplaced: list[PodInfo] = []

    @classmethod
    async def of(
        cls,
        objects: "Iterable[Object] | Sandbox",
        profiles: Sequence[Profile] | None = None,
        settings: Settings | None = None,
        *,
        on_progress: Progress | None = None,
    ) -> "Sandbox":
        """A sandbox is returned as it is, and keeps its own profiles and settings."""
        if isinstance(objects, Sandbox):
            return objects
        settled = settle(objects)
        sandbox = cls(settled, profiles or [Profile.default()], settings or Settings())
        pods = [obj for obj in settled if isinstance(obj, Pod) and not obj.spec.node_name]
        pods = [pod for pod in pods if not pod.finished and not pod.metadata.deletion_timestamp]
        pods.sort(key=lambda pod: pod.metadata.creation_timestamp or "~")  # typed pods are the youngest
        with sandbox.reporting(on_progress):
            placements, refused = await sandbox.schedule(map(PodInfo, pods))
        sandbox.placed = [Placed(each.pod.key, each.node_name) for each in placements]
        sandbox.pending = [Pending(pod.key, message) for pod, message in refused.items()]
        sandbox.unplaced = list(refused)
        sandbox.upkeep.start(placements)
        return sandbox

    @contextmanager
    def reporting(self, on_progress: Progress | None) -> Iterator[None]:
        self._on_progress = on_progress
        try:
            yield
        finally:
            self._on_progress = None

    @contextmanager
    def question(self, on_progress: Progress | None) -> Iterator[None]:
        """The span of one question, which leaves the cluster as it was and counts `tries` from zero."""
        self.tries = 0
        with self.reporting(on_progress), self.store.forked():
            yield

    def check_nodes(self, names: Iterable[str]) -> None:
        """Raises `InputError` for a node that does not exist."""
        for name in names:
            if self.store.row(name) is None:
                hint = did_you_mean(name, (node.name for node in self.store.nodes))
                raise InputError(f"there is no node {name!r}{hint if len(hint) < _MAX_HINT_LENGTH else ''}")

    async def fit(self, pod: PodInfo, rows: Sequence[int] | None = None) -> Fit | Feasibility:
        """The profile's choice among these nodes (default: all), or why none fits. Changes nothing."""
        await self._count_try()
        among = None if rows is None else self.store.nodes.take(rows)
        return await self._engines.of(pod).choose(pod, CycleState(dry_run=True), among)

    async def fit_newest(self, pod: PodInfo) -> Fit | Feasibility:
        """As `fit`, on the node that was added last."""
        return await self.fit(pod, [len(self.store.nodes) - 1])

    def everywhere(self) -> Mask:
        return np.ones(len(self.store.nodes), bool)

    async def passing(self, pod: PodInfo) -> Mask:
        """Which nodes pass the filters."""
        await self._count_try()
        engine, nodes = self._engines.of(pod), self.store.nodes
        plan = engine.plans.of(pod.template)
        rows = (await engine.filtering.feasible(plan, pod, CycleState(dry_run=True), nodes)).passed().rows
        mask = np.zeros(len(nodes), bool)
        mask[slice(None) if rows is None else rows] = True
        return mask

    async def _count_try(self) -> None:
        self.tries += 1
        if self.tries % _TRIES_PER_PAUSE == 0:
            if self._on_progress:
                self._on_progress(_TRIES_PER_PAUSE)
            await anyio.lowlevel.checkpoint()

    def take(self, pod: PodInfo, fit: Fit) -> Placement:
        placement = Placement(pod, fit.node_name, held=fit.held)
        self.store.place(placement)
        return placement

    def line_up(self, pods: Iterable[PodInfo]) -> tuple[list[PodInfo | Group], dict[PodInfo, str]]:
        """Lone pods and groups in the queue's order, and why the other pods may not be tried at all."""
        admitted, refused = [], {}
        for pod in pods:
            verdict = self._rules.admit(pod)
            if isinstance(verdict, Decision):
                refused[pod] = verdict.message
            else:
                admitted.append((*verdict, pod))
        turns: dict[object, PodInfo | Group] = {}
        for _, key, pod in sorted(admitted, key=lambda entry: entry[0]):
            turn = turns.setdefault(key or pod.uid, Group(key, []) if key else pod)
            if isinstance(turn, Group):
                turn.pods.append(pod)
        return list(turns.values()), refused

    async def place(self, turn: PodInfo | Group, steer: Steer | None = None) -> Placing:
        """Place a pod or a group."""
        if isinstance(turn, Group):
            return await self._place_group(turn, steer)
        fit = await (steer(turn, self.everywhere()) if steer else self.fit(turn))
        if isinstance(fit, Fit):
            return [self.take(turn, fit)], {}
        if fit is None:
            return [], {turn: _NO_ROOM}
        message, _ = await self._engines.of(turn).post_filter(turn, fit, CycleState(dry_run=True))
        return [], {turn: message}

    async def _place_group(self, group: Group, steer: Steer | None) -> Placing:
        profile, plugin, _ = group.key
        trial = _SteeredFork(self._engines.by_name[profile], steer)
        await self._count_try()
        with self.store.forked() as fork:
            if refusal := await trial.run(plugin, group.pods):
                return [], dict.fromkeys(group.pods, refusal.message)
            fork.commit()
        placements = [placement for uid in trial.placed if (placement := self.store.placement(uid))]
        return placements, {pod: trial.why_left_out(pod) for pod in group.pods if pod.uid not in trial.placed}

    async def schedule(self, pods: Iterable[PodInfo], steer: Steer | None = None) -> Placing:
        """As `place` for many pods. Those that fail get another turn for as long as any other succeeds."""
        placements: list[Placement] = []
        while True:
            turns, refused = self.line_up(pods)
            before = len(placements)
            for turn in turns:
                placed, left_out = await self.place(turn, steer)
                placements += placed
                refused |= left_out
            if not refused or len(placements) == before:
                return placements, refused
            pods = refused


class _SteeredFork(GroupFork):
    """The group's plugin says which nodes a member may have, and the planner which of those it gets."""

    def __init__(self, engine: Engine, steer: Steer | None) -> None:
        super().__init__(engine, dry_run=True)
        self._steer = steer

    async def place(self, pod: PodInfo, among: Mask | None = None, *, preempt: bool = False) -> str | None:
        if self._steer is None:
            return await super().place(pod, among)
        everywhere = np.ones(len(self._store.nodes), bool)
        fit = await self._steer(pod, everywhere if among is None else among)
        if fit is None:
            return self.refusals.setdefault(pod.uid, _NO_ROOM)
        return await super().place(pod, self._store.nodes.names().is_in([fit.node_name]))
