"""Carrying out one plan of `consolidate` on the sandbox.

A plan is made by doing its moves in order, and only to nodes that stay. So the order works, and no pod moves
twice. Nodes go by their rows.
"""

from collections import Counter
from collections.abc import Collection

import numpy as np

from hostler.planning.evictions import Evictions, tenants
from hostler.planning.packing import Floats, Packer, Rule, tightest
from hostler.planning.sandbox import Sandbox
from hostler.scheduling.rules import Group
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask

Steps = list[list[Placement]]
"""Where pods land, in order. Those of one step are evicted together."""


class Emptying:
    """Each public method leaves the sandbox as it was.

    By row, `pods` has the pods that would have to move, and `loads` their summed sizes. `slack` is the whole
    cluster's free room, and `costs` what each node's going takes from it: its own free room, and its load.
    """

    def __init__(self, sandbox: Sandbox, evictions: Evictions) -> None:
        self._sandbox, self._store, self._evictions = sandbox, sandbox.store, evictions
        self.pods = [tenants(view) for view in self._store.nodes]
        everyone = [pod for pods in self.pods for pod in pods]
        self.packer = Packer(sandbox, everyone, (view.allocatable for view in self._store.nodes))
        free = self.packer.free()
        self.loads: Floats = np.reshape([self.packer.total(pods) for pods in self.pods], free.T.shape)
        self.slack: Floats = free.sum(1)
        self.costs: Floats = free.T + self.loads

    async def exactly(self, rows: Collection[int]) -> Steps | None:
        """Empty these nodes, or give None."""
        pods = [pod for row in sorted(rows) for pod in self.pods[row]]
        if self._evictions.forbidden(pods, Counter()):
            return None
        staying = self._sandbox.everywhere()
        staying[list(rows)] = False
        with self._store.forked():
            begun = await self._move_groups(pods, staying, tightest)
            if begun is None:
                return None
            steps, lone = begun
            packed = await self.packer.pack(lone, staying, self._sandbox.upkeep.evict)
        return None if packed is None else steps + [[placement] for placement in packed]

    async def greedily(self, order: list[int], rule: Rule) -> tuple[frozenset[int], Steps]:
        """Empty one node after another, and return those that went.

        Nodes whose turn may yet come take pods only as a last resort, since they must then stay.
        """
        remaining, staying = self._sandbox.everywhere(), self._likely_to_stay(order)
        steps: Steps = []
        slack, spent, receivers = self.slack, Counter[str](), set[str]()
        with self._store.forked():
            for row in order:
                if self._store.nodes[row].name in receivers or (self.costs[row] > slack).any():
                    staying[row] = True
                    continue
                spent_after, made = spent.copy(), None
                remaining[row] = staying[row] = False
                if not self._evictions.forbidden(self.pods[row], spent_after):
                    made = await self._empty(row, staying, remaining, rule)
                if made is None:
                    remaining[row] = staying[row] = True
                    continue
                slack, spent = slack - self.costs[row], spent_after
                steps += made
                for name in {placement.node_name for step in made for placement in step} - receivers:
                    receivers.add(name)
                    staying[self._store.row(name)] = True
        return frozenset((~remaining).nonzero()[0].tolist()), steps

    def _likely_to_stay(self, order: list[int]) -> Mask:
        """The nodes that would be left if only the sum of the free room mattered."""
        staying, slack = self._sandbox.everywhere(), self.slack
        for row in order:
            if (self.costs[row] <= slack).all():
                slack, staying[row] = slack - self.costs[row], False
        return staying

    async def _empty(self, row: int, staying: Mask, remaining: Mask, rule: Rule) -> Steps | None:
        packer, sandbox = self.packer, self._sandbox
        with self._store.forked() as fork:
            begun = await self._move_groups(self.pods[row], remaining, rule)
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
    ) -> tuple[Steps, list[PodInfo]] | None:
        """Move those that are in groups, and return the others, largest first. None means failure."""
        turns, refused = self._sandbox.line_up(pods)
        if refused:
            return None
        steps = []
        for group in (turn for turn in turns if isinstance(turn, Group)):
            members = [self._sandbox.upkeep.evict(pod) for pod in group.pods]
            if (step := await self.packer.place_group(Group(group.key, members), among, rule)) is None:
                return None
            steps.append(step)
        return steps, self.packer.largest_first(turn for turn in turns if isinstance(turn, PodInfo))
