"""Could these nodes be emptied if pods were packed tightly? It is tried on the snapshot alone.

That only proposes nodes, since the scheduler packs as its profile says. Nodes go by their rows.
"""

from collections import Counter
from collections.abc import Collection

import numpy as np

from hostler.planning.evictions import Evictions, tenants
from hostler.planning.packing import Floats, Packer, Rule, lift, tightest
from hostler.planning.sandbox import Sandbox
from hostler.scheduling.rules import Group
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask


class Emptying:
    """Each public method leaves the sandbox as it was.

    By row, `pods` has the pods that would have to move, and `loads` their summed sizes. `costs` is what each
    node's going takes from the cluster's free room: its own free room, and its load. `charges` are those with
    the `other_costs` beside them, and together they may not exceed the `slack`.
    """

    def __init__(
        self, sandbox: Sandbox, evictions: Evictions, other_costs: Floats, other_slack: Floats
    ) -> None:
        self._sandbox, self._store, self._evictions = sandbox, sandbox.store, evictions
        self.pods = [tenants(view) for view in self._store.nodes]
        everyone = [pod for pods in self.pods for pod in pods]
        self.packer = Packer(sandbox, everyone, (view.allocatable for view in self._store.nodes))
        free = self.packer.free()
        self.loads: Floats = np.reshape([self.packer.total(pods) for pods in self.pods], free.T.shape)
        self.slack: Floats = np.hstack([free.sum(1), other_slack])
        self.costs: Floats = free.T + self.loads
        self.charges: Floats = np.hstack([self.costs, other_costs])

    async def can_empty(self, rows: Collection[int]) -> bool:
        pods = [pod for row in sorted(rows) for pod in self.pods[row]]
        if self._evictions.forbidden(pods, Counter()):
            return False
        staying = self._sandbox.everywhere()
        staying[list(rows)] = False
        with self._store.forked():
            begun = await self._move_groups(pods, staying, tightest)
            return begun is not None and await self.packer.pack(begun[1], staying, self._lift) is not None

    async def greedily(self, order: list[int], rule: Rule) -> frozenset[int]:
        """Empty one node after another, and return those that went.

        Nodes whose turn may yet come take pods only as a last resort, since they must then stay.
        """
        remaining, staying = self._sandbox.everywhere(), self._likely_to_stay(order)
        slack, spent, receivers = self.slack, Counter[str](), set[str]()
        with self._store.forked():
            for row in order:
                if self._store.nodes[row].name in receivers or (self.charges[row] > slack).any():
                    staying[row] = True
                    continue
                spent_after, used = spent.copy(), None
                remaining[row] = staying[row] = False
                if self._evictions.wait or not self._evictions.forbidden(self.pods[row], spent_after):
                    used = await self._empty(row, staying, remaining, rule)
                if used is None:
                    remaining[row] = staying[row] = True
                    continue
                slack, spent = slack - self.charges[row], spent_after
                for name in used - receivers:
                    receivers.add(name)
                    staying[self._store.row(name)] = True
        return frozenset((~remaining).nonzero()[0].tolist())

    def _likely_to_stay(self, order: list[int]) -> Mask:
        """The nodes that would be left if only the sum of the free room mattered."""
        staying, slack = self._sandbox.everywhere(), self.slack
        for row in order:
            if (self.charges[row] <= slack).all():
                slack, staying[row] = slack - self.charges[row], False
        return staying

    def _lift(self, pod: PodInfo) -> PodInfo:
        return lift(self._store, pod)

    async def _empty(self, row: int, staying: Mask, remaining: Mask, rule: Rule) -> set[str] | None:
        """The names of the nodes that took its pods. None means failure."""
        packer = self.packer
        with self._store.forked() as fork:
            begun = await self._move_groups(self.pods[row], remaining, rule)
            if begun is None:
                return None
            used, lone = begun
            for pod in map(self._lift, lone):
                fit = await packer.best(pod, staying, rule) or await packer.best(pod, remaining & ~staying)
                if fit is None:
                    return None
                used.add(self._sandbox.take(pod, fit).node_name)
            fork.commit()
        return used

    async def _move_groups(
        self, pods: list[PodInfo], among: Mask, rule: Rule
    ) -> tuple[set[str], list[PodInfo]] | None:
        """Move those that are in groups. Returns the nodes that took them, and the others, largest first."""
        turns, refused = self._sandbox.line_up(pods)
        if refused:
            return None
        used: set[str] = set()
        for group in (turn for turn in turns if isinstance(turn, Group)):
            members = Group(group.key, [self._lift(pod) for pod in group.pods])
            if (placements := await self.packer.place_group(members, among, rule)) is None:
                return None
            used.update(placement.node_name for placement in placements)
        return used, self.packer.largest_first(turn for turn in turns if isinstance(turn, PodInfo))
