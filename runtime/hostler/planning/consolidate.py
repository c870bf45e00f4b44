"""Which nodes can be emptied together?

Greedy passes in several orders give a first plan. Then a few of its nodes at a time are traded for others,
for as long as that saves more or moves less. This module chooses the nodes, and `emptying` moves their pods.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations
from statistics import fmean

import msgspec
import numpy as np

from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.planning.emptying import Emptying, Steps
from hostler.planning.evictions import Evictions, Move, Obstacle
from hostler.planning.packing import best_aligned, first, tightest
from hostler.planning.prices import price_of, total_of
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Placed
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo

_KEEP = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_TRADES = (0, 1), (1, 2), (1, 1), (2, 3), (2, 2), (2, 1), (3, 3), (3, 2), (3, 1), (1, 3), (3, 4)
"""How many nodes leave a plan, and how many join it."""
_LOOKS_PER_TRY = 16
"""Looking at this many sets of nodes takes about as long as one run of the filters."""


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
    `effort` times, so the result does not depend on the machine. Raises `InputError`.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    sandbox.check_nodes(among or ())
    views, evictions = list(sandbox.store.nodes), Evictions(sandbox.store, ignore)
    prices = [price_of(view.node) if view.node else None for view in views]
    emptying, candidates, kept = Emptying(sandbox, evictions), [], []
    for row, view in sorted(enumerate(views), key=lambda entry: entry[1].name):
        if among is None or view.name in among:
            if reason := _why_kept(view, emptying.pods[row], evictions):
                kept.append(Kept(view.name, reason))
            else:
                candidates.append(row)
    search = _Search(sandbox, emptying, _worths(prices), effort)
    with sandbox.question(on_progress):
        await search.run(candidates)
    origins = {pod.uid: views[row].name for row in search.emptied for pod in emptying.pods[row]}
    moves = [
        Move(placement.pod.key, origins[placement.pod.uid], placement.node_name, step)
        for step, placements in enumerate(search.steps, 1)
        for placement in placements
    ]
    is_priced = any(price is not None for price in prices)
    saving = total_of(prices[row] for row in search.emptied) if is_priced else None
    return Consolidation(
        sorted(views[row].name for row in search.emptied), moves, saving, kept, sandbox.placed
    )


def _why_kept(view: NodeView, pods: list[PodInfo], evictions: Evictions) -> str | None:
    if view.node and view.node.metadata.annotations.get(_KEEP) == "true":
        return f'it has the annotation {_KEEP}: "true"'
    if _CONTROL_PLANE in view.labels:
        return "it is part of the control plane"
    forbidden = evictions.forbidden(pods, Counter())
    return next((f"pod {pod.key}: {reason}" for pod, reason in forbidden.items()), None)


def _worths(prices: list[float | None]) -> list[float]:
    mean = fmean([price for price in prices if price is not None] or [1.0])
    return [mean if price is None else price for price in prices]


class _Search:
    """Nodes go by their rows. `emptied` and `steps` are the best plan so far."""

    def __init__(self, sandbox: Sandbox, emptying: Emptying, worths: list[float], effort: int) -> None:
        self._sandbox, self._emptying, self._worths, self._effort = sandbox, emptying, worths, effort
        self._failed: list[frozenset[int]] = []
        self._looks = 0
        self.emptied: frozenset[int] = frozenset()
        self.steps: Steps = []

    async def run(self, candidates: list[int]) -> None:
        emptying, worths = self._emptying, self._worths
        loads, costs = emptying.loads @ emptying.packer.weights, emptying.costs @ emptying.packer.weights
        by_load = sorted(candidates, key=lambda row: loads[row])
        by_count = sorted(by_load, key=lambda row: len(emptying.pods[row]))
        by_yield = sorted(by_count, key=lambda row: -worths[row] / (costs[row] + 1e-12))
        by_price = sorted(by_load, key=lambda row: -worths[row])
        self._offer(*await emptying.greedily(by_yield, best_aligned))
        for order, rule in (by_load, first), (by_yield, tightest), (by_price, tightest):
            if self._has_effort():
                self._offer(*await emptying.greedily(order, rule))
        while await self._trade(by_yield):
            pass

    def _merit(self, rows: Collection[int]) -> tuple[float, int, int]:
        saving = round(sum(self._worths[row] for row in rows), 9)
        return saving, len(rows), -sum(len(self._emptying.pods[row]) for row in rows)

    def _offer(self, rows: frozenset[int], steps: Steps) -> None:
        if self._merit(rows) > self._merit(self.emptied):
            self.emptied, self.steps = rows, steps

    def _has_effort(self) -> bool:
        """Whether enough is left to make one more plan of the present size."""
        return self._sandbox.tries + self._looks // _LOOKS_PER_TRY + len(self.steps) <= self._effort

    async def _trade(self, candidates: list[int]) -> bool:
        """Take the first better set of nodes that can be emptied. False if there is none."""
        for rows in self._better_sets(candidates):
            self._looks += sum(len(self._emptying.pods[row]) for row in rows)
            if (steps := await self._emptying.exactly(rows)) is not None:
                self._offer(rows, steps)
                return True
            self._failed.append(rows)
        return False

    def _better_sets(self, candidates: list[int]) -> Iterator[frozenset[int]]:
        """Those that the free room allows, and that hold no set which has failed."""
        inside = [row for row in reversed(candidates) if row in self.emptied]
        outside = [row for row in candidates if row not in self.emptied]
        costs = self._emptying.costs
        slack = self._emptying.slack - costs[inside].sum(0)
        for leaving_count, joining_count in _TRADES:
            for leaving in combinations(inside, leaving_count):
                loss, room = self._merit(leaving), slack + costs[list(leaving)].sum(0)
                small = np.compress((costs[outside] <= room).all(1), outside).tolist()
                self._looks += 1 + len(outside) // 16
                if not self._has_effort():
                    return
                for joining in combinations(small, joining_count):
                    self._looks += 1
                    if not self._has_effort():
                        return
                    if self._merit(joining) > loss and (costs[list(joining)].sum(0) <= room).all():
                        rows = self.emptied.difference(leaving).union(joining)
                        if not any(failed <= rows for failed in self._failed):
                            yield rows
