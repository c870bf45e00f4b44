"""Can these nodes go? They are cordoned, and their pods evicted and placed one at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from hostler.engine.engine import Fit
from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Taint
from hostler.planning.evictions import Evictions, Move, Obstacle, tenants
from hostler.planning.packing import Packer
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Placed
from hostler.scheduling.rules import Group
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Blocked(msgspec.Struct, frozen=True, gc=False):
    pod: str
    node: str
    reason: str


class Drain(msgspec.Struct, frozen=True):
    """The `nodes` can go if nothing is `blocked`. `placed` are the pending pods, which came first."""

    nodes: list[str]
    moves: list[Move]
    blocked: list[Blocked]
    placed: list[Placed]


async def drain(
    objects: Iterable[Object] | Sandbox,
    nodes: Iterable[str],
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    ignore: Collection[Obstacle] = (),
    on_progress: Progress | None = None,
) -> Drain:
    """Where the scheduler would put each pod of these nodes, or what keeps it there.

    `ignore` may hold ``budget``, ``no-controller``, ``local-storage`` and ``safe-to-evict``.
    Raises `InputError` for a node that does not exist.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    names = list(dict.fromkeys(nodes))
    sandbox.check_nodes(names)
    with sandbox.question(on_progress):
        return await _Draining(sandbox, names).run(Evictions(sandbox.store, ignore))


async def drain_each(
    objects: Iterable[Object] | Sandbox,
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    by: str | None = None,
    among: Collection[str] | None = None,
    ignore: Collection[Obstacle] = (),
    on_progress: Progress | None = None,
) -> dict[str, Drain]:
    """The drain of each node alone, by its name, or of the nodes that share each value of the label `by`.

    `among` names the only nodes to consider. Raises `InputError` if none has the label.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    sandbox.check_nodes(among or ())
    domains, evictions, drains = defaultdict(list), Evictions(sandbox.store, ignore), {}
    for node in sandbox.store.nodes:
        if (by is None or by in node.labels) and (among is None or node.name in among):
            domains[node.name if by is None else node.labels[by]].append(node.name)
    if by is not None and not domains:
        raise InputError(f"no node has the label {by!r}")
    with sandbox.question(on_progress):
        for domain, names in sorted(domains.items()):
            with sandbox.store.forked():
                drains[domain] = await _Draining(sandbox, names).run(evictions)
    return drains


class _Draining:
    """One drain, carried out on the sandbox. The caller reverts it."""

    def __init__(self, sandbox: Sandbox, names: list[str]) -> None:
        self._sandbox, self._store, self._names = sandbox, sandbox.store, names
        self._staying = ~self._store.nodes.names().is_in(names)
        self._moves: list[Move] = []

    async def run(self, evictions: Evictions) -> Drain:
        views = [self._store.node(name) for name in self._names]
        for node in filter(None, (view.node for view in views)):
            taints = tuple(dict.fromkeys((*node.spec.taints, _CORDON)))
            self._store.put(replace(node, spec=replace(node.spec, unschedulable=True, taints=taints)))
        pods = [pod for view in views for pod in tenants(view)]
        pods = Packer(self._sandbox, pods, (view.allocatable for view in views)).largest_first(pods)
        reasons = evictions.forbidden(pods, Counter())
        stuck = await self._move_in_turns([pod for pod in pods if pod not in reasons])
        reasons |= await self._explain(await self._move_together(stuck))
        blocked = [Blocked(pod.key, pod.spec.node_name, reason) for pod, reason in reasons.items()]
        return Drain(self._names, self._moves, sorted(blocked, key=lambda b: b.pod), self._sandbox.placed)

    async def _move_in_turns(self, pods: list[PodInfo]) -> list[PodInfo]:
        """Returns the pods that found no node, even after all others had moved."""
        while True:
            turns, refused = self._sandbox.line_up(pods)
            stuck = list(refused)
            for members in map(_members, turns):
                if await self._move(members):
                    stuck += members
            if len(stuck) in (0, len(pods)):
                return stuck
            pods = stuck

    async def _move_together(self, stuck: list[PodInfo]) -> list[PodInfo]:
        """Pods that hold each other back, as by affinity, may move if all leave first. Returns the rest."""
        hopeful = stuck
        while len(hopeful) > 1:
            if not (failed := await self._move(hopeful)):
                moved = set(hopeful)
                return [pod for pod in stuck if pod not in moved]
            hopeful = [pod for pod in hopeful if pod.uid not in failed]
        return stuck

    async def _move(self, pods: list[PodInfo]) -> set[str]:
        """One step: all of these pods move, or none does. Returns the UIDs of those that found no node."""
        with self._store.forked() as fork:
            placements, left_out = await self._sandbox.schedule(self._evict(pods), self._elsewhere)
            if left_out:
                return {pod.uid for pod in left_out}
            fork.commit()
        origins = {pod.uid: pod.spec.node_name for pod in pods}
        step = self._moves[-1].step + 1 if self._moves else 1
        self._moves += [Move(p.pod.key, origins[p.pod.uid], p.node_name, step) for p in placements]
        return set()

    async def _elsewhere(self, pod: PodInfo, allowed: Mask) -> Fit | None:
        """The cordon is not enough: a pod may tolerate it."""
        fit = await self._sandbox.fit(pod) if allowed.all() else None
        if fit is None or (isinstance(fit, Fit) and fit.node_name in self._names):
            fit = await self._sandbox.fit(pod, (allowed & self._staying).nonzero()[0].tolist())
        return fit if isinstance(fit, Fit) else None

    async def _explain(self, stuck: list[PodInfo]) -> dict[PodInfo, str]:
        turns, refused = self._sandbox.line_up(stuck)
        reasons: dict[PodInfo, str] = {}
        for members in map(_members, [*turns, *refused]):
            with self._store.forked():
                _, left_out = await self._sandbox.schedule(self._evict(members))
            messages = {pod.uid: message for pod, message in left_out.items()}
            otherwise = "its group does not fit" if left_out else "only a node that is to go would take it"
            reasons |= {pod: f"no room: {messages.get(pod.uid, otherwise)}" for pod in members}
        for pod in await self._freed_by_deletion(stuck):
            reasons[pod] += " It would fit once the drained nodes are deleted."
        return reasons

    async def _freed_by_deletion(self, stuck: list[PodInfo]) -> list[PodInfo]:
        """A cordoned node still counts as a place to spread over, which surprises many."""
        if not any(pod.spec.topology_spread_constraints for pod in stuck):
            return []
        with self._store.forked():
            replacements = self._evict(stuck)
            for name in self._names:
                self._store.remove_node_info(name)
            placements, _ = await self._sandbox.schedule(replacements)
        freed = {placement.pod.uid for placement in placements}
        return [pod for pod in stuck if pod.uid in freed]

    def _evict(self, pods: list[PodInfo]) -> list[PodInfo]:
        return [self._sandbox.upkeep.evict(pod) for pod in pods]


def _members(turn: PodInfo | Group) -> list[PodInfo]:
    return turn.pods if isinstance(turn, Group) else [turn]
