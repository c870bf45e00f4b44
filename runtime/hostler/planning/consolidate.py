"""Which nodes can be emptied together?

Greedy passes in several orders give a first plan. Then a few of its nodes at a time are traded for others,
for as long as that saves more or moves less. Every plan is made by doing its moves in order on a fork, and
only to nodes that stay, so the order works and no pod moves twice.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

import msgspec
import numpy as np

from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.planning.evictions import Evictions, Move, Obstacle, tenants
from hostler.planning.packing import Packer, Rule, best_aligned, first, tightest
from hostler.planning.prices import price_of, total_of
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Placed
from hostler.scheduling.rules import Group
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask

_KEEP = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_TRADES = (0, 1), (1, 2), (1, 1), (2, 3), (2, 2), (2, 1), (3, 3), (3, 2), (3, 1), (1, 3), (3, 4)
"""How many nodes leave a plan, and how many join it."""

_Steps = list[list[Placement]]


class Kept(msgspec.Struct, frozen=True, gc=False):
    node: str
    reason: str


class Consolidation(msgspec.Struct, frozen=True):
    """`saving` is None unless every node in `remove` has a price. `kept` has the nodes that cannot go however
    much room there is, and `placed` the pending pods, which came first."""

    remove: list[str]
    moves: list[Move]
    saving: float | None
    kept: list[Kept]
    placed: list[Placed]


async def consolidate(
    objects: Iterable[Object] | Sandbox,
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    among: Collection[str] | None = None,
    ignore: Collection[Obstacle] = (),
    effort: int = 15_000,
    on_progress: Progress | None = None,
) -> Consolidation:
    """The greatest saving that it can find, with the fewest moves. Nodes with no price count as the mean.

    `among` names the only nodes that may go. After the first plan, the search ends once the filters have run
    `effort` times, so the result does not depend on the machine.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    with sandbox.question(on_progress):
        search = _Search(sandbox, Evictions(sandbox.store, ignore), among, effort)
        await search.start()
        while await search.trade():
            pass
    moves = [
        Move(placement.pod.key, search.origins[placement.pod.uid], placement.node_name, step)
        for step, placements in enumerate(search.steps, 1)
        for placement in placements
    ]
    names = sorted(sandbox.store.nodes[row].name for row in search.emptied)
    is_priced = any(price is not None for price in search.prices)
    saving = total_of(search.prices[row] for row in search.emptied) if is_priced else None
    return Consolidation(names, moves, saving, search.kept, sandbox.placed)


class _Search:
    """Nodes go by their rows. `emptied` and `steps` are the best plan so far."""

    def __init__(
        self, sandbox: Sandbox, evictions: Evictions, among: Collection[str] | None, effort: int
    ) -> None:
        self._sandbox, self._store, self._evictions, self._effort = sandbox, sandbox.store, evictions, effort
        views = list(self._store.nodes)
        self._pods = [tenants(view) for view in views]
        self.origins = {pod.uid: pod.spec.node_name for pods in self._pods for pod in pods}
        everyone = [pod for pods in self._pods for pod in pods]
        self._packer = packer = Packer(sandbox, everyone, (view.allocatable for view in views))
        self.prices = [price_of(view.node) for view in views if view.node]
        known = [price for price in self.prices if price is not None]
        self._worth = [(float(np.mean(known)) if known else 1.0) if p is None else p for p in self.prices]
        self.kept: list[Kept] = []
        self._candidates: list[int] = []
        for row, view in sorted(enumerate(views), key=lambda entry: entry[1].name):
            if reason := self._why_kept(view, self._pods[row]):
                self.kept.append(Kept(view.name, reason))
            elif among is None or view.name in among:
                self._candidates.append(row)
        # A node that goes takes its free room with it, and its pods take that of others.
        free = packer.free()
        self._loads = [packer.total(pods) for pods in self._pods]
        self._slack, self._costs = free.sum(1), free.T + np.reshape(self._loads, free.T.shape)
        self._failed: list[frozenset[int]] = []
        self._looks = 0
        self.emptied: frozenset[int] = frozenset()
        self.steps: _Steps = []

    def _why_kept(self, view: NodeView, pods: list[PodInfo]) -> str | None:
        if view.node and view.node.metadata.annotations.get(_KEEP) == "true":
            return f'it has the annotation {_KEEP}: "true"'
        if _CONTROL_PLANE in view.labels:
            return "it is part of the control plane"
        forbidden = self._evictions.forbidden(pods, Counter())
        return next((f"pod {pod.key}: {reason}" for pod, reason in forbidden.items()), None)

    def _merit(self, rows: Collection[int]) -> tuple[float, int, int]:
        saving = round(sum(self._worth[row] for row in rows), 9)
        return saving, len(rows), -sum(len(self._pods[row]) for row in rows)

    def _offer(self, rows: frozenset[int], steps: _Steps) -> None:
        if self._merit(rows) > self._merit(self.emptied):
            self.emptied, self.steps = rows, steps

    def _has_effort(self, moves: int) -> bool:
        return self._sandbox.tries + self._looks // 16 + moves <= self._effort

    async def start(self) -> None:
        weights, worth = self._packer.weights, self._worth
        by_load = sorted(self._candidates, key=lambda row: float(self._loads[row] @ weights))
        by_count = sorted(by_load, key=lambda row: len(self._pods[row]))
        by_yield = sorted(by_count, key=lambda row: -worth[row] / (float(self._costs[row] @ weights) + 1e-12))
        by_price = sorted(by_load, key=lambda row: -worth[row])
        passes = (by_yield, best_aligned), (by_load, first), (by_yield, tightest), (by_price, tightest)
        for number, (order, rule) in enumerate(passes):
            if number == 0 or self._has_effort(len(self.steps)):
                with self._store.forked():
                    self._offer(*await self._greedy(order, rule))
        self._candidates = by_yield

    async def _greedy(self, order: list[int], rule: Rule) -> tuple[frozenset[int], _Steps]:
        """Empty one node after another. Nodes whose turn may yet come take pods only as a last resort."""
        remaining, staying = np.ones(len(self._pods), bool), np.ones(len(self._pods), bool)
        slack = self._slack
        for row in order:
            if (self._costs[row] <= slack).all():
                slack, staying[row] = slack - self._costs[row], False
        steps: _Steps = []
        slack, spent, receivers = self._slack, Counter[str](), set[str]()
        for row in order:
            if self._store.nodes[row].name in receivers or (self._costs[row] > slack).any():
                staying[row] = True
                continue
            budgets, made = spent.copy(), None
            remaining[row] = staying[row] = False
            if not self._evictions.forbidden(self._pods[row], budgets):
                made = await self._empty(row, staying, remaining, rule)
            if made is None:
                remaining[row] = staying[row] = True
                continue
            slack, spent = slack - self._costs[row], budgets
            steps += made
            for name in {placement.node_name for step in made for placement in step} - receivers:
                receivers.add(name)
                staying[self._store.row(name)] = True
        return frozenset((~remaining).nonzero()[0].tolist()), steps

    async def _empty(self, row: int, staying: Mask, remaining: Mask, rule: Rule) -> _Steps | None:
        packer, sandbox = self._packer, self._sandbox
        with self._store.forked() as fork:
            begun = await self._move_groups(self._pods[row], remaining, rule)
            if begun is None:
                return None
            steps, lone = begun
            for pod in map(sandbox.upkeep.evict, lone):
                fit = await packer.best(pod, staying, rule) or await packer.best(pod, remaining & ~staying)
                if fit is None:
                    return None
                steps.append([sandbox.take(pod, fit)])
            fork.commit()
        return steps

    async def _move_groups(
        self, pods: list[PodInfo], among: Mask, rule: Rule
    ) -> tuple[_Steps, list[PodInfo]] | None:
        """Move those that are in groups, and return the others, largest first. None means failure."""
        turns, refused = self._sandbox.line_up(pods)
        steps = []
        for group in (turn for turn in turns if isinstance(turn, Group)):
            members = [self._sandbox.upkeep.evict(pod) for pod in group.pods]
            if (step := await self._packer.place_group(Group(group.key, members), among, rule)) is None:
                return None
            steps.append(step)
        lone = self._packer.largest_first(turn for turn in turns if isinstance(turn, PodInfo))
        return None if refused else (steps, lone)

    async def trade(self) -> bool:
        """Take the first better set of nodes that can be emptied. False if there is none."""
        for rows in self._better_sets():
            pods = [pod for row in sorted(rows) for pod in self._pods[row]]
            among = np.ones(len(self._pods), bool)
            among[list(rows)] = False
            self._looks += len(pods)
            with self._store.forked():
                allowed = not self._evictions.forbidden(pods, Counter())
                if allowed and (begun := await self._move_groups(pods, among, tightest)):
                    lone = await self._packer.pack(begun[1], among, self._sandbox.upkeep.evict)
                    if lone is not None:
                        self._offer(rows, begun[0] + [[placement] for placement in lone])
                        return True
            self._failed.append(rows)
        return False

    def _better_sets(self) -> Iterator[frozenset[int]]:
        """Those that the free room allows, and that hold no set which has failed."""
        inside = [row for row in reversed(self._candidates) if row in self.emptied]
        outside = [row for row in self._candidates if row not in self.emptied]
        slack = self._slack - self._costs[inside].sum(0)
        for leaving_count, joining_count in _TRADES:
            for leaving in combinations(inside, leaving_count):
                loss, room = self._merit(leaving), slack + self._costs[list(leaving)].sum(0)
                small = np.compress((self._costs[outside] <= room).all(1), outside).tolist()
                self._looks += 1 + len(outside) // 16
                if not self._has_effort(len(self.steps)):
                    return
                for joining in combinations(small, joining_count):
                    self._looks += 1
                    if not self._has_effort(len(self.steps)):
                        return
                    if self._merit(joining) > loss and (self._costs[list(joining)].sum(0) <= room).all():
                        rows = self.emptied.difference(leaving).union(joining)
                        if not any(failed <= rows for failed in self._failed):
                            yield rows
