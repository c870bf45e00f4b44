"""A proposal in the making: the nodes added so far, and the pods that are still to be placed."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from hostler.engine.engine import Fit
from hostler.planning.packing import Floats, Rule, best_aligned
from hostler.planning.scale_up.node_groups import NodeGroup
from hostler.planning.scale_up.proposals import Problem, Proposal
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.table import Mask


class PartialPlan:
    """Replicas are one kind of pod, so a refusal is heard once for them all.

    Kinds go by number, in the order of the pods, and `left` counts the pods of each that have no node yet.
    Nodes and placements go into the sandbox, which the caller must have forked.
    """

    def __init__(self, problem: Problem, pods: Iterable[PodInfo], ceiling: float) -> None:
        self.problem, self._sandbox, self._packer = problem, problem.sandbox, problem.packer
        self._cost, self._ceiling = 0.0, ceiling
        kinds: dict[PodTemplate, list[PodInfo]] = {}
        for pod in pods:
            kinds.setdefault(pod.template, []).append(pod)
        self._kinds = list(kinds.values())
        self.left = np.array([len(kind) for kind in self._kinds])
        self._sizes = np.array([self._packer.size(kind[0]) for kind in self._kinds])
        self._worths = np.array([problem.worth(kind[0]) for kind in self._kinds])
        self._nodes: dict[str, NodeGroup] = {}
        self._counts = Counter[NodeGroup]()
        self._placements: list[Placement] = []

    @property
    def is_affordable(self) -> bool:
        return self._cost <= self._ceiling

    async def confirmed(self) -> Proposal | None:
        """Call it once the fork is reverted. None if it costs more than the ceiling."""
        return await self.problem.confirm(self._nodes, self._placements) if self.is_affordable else None

    def kinds_within(self, room: Floats) -> Mask:
        """The kinds that have pods left, and are small enough."""
        within: Mask = (self.left > 0) & (self._sizes <= room).all(1)
        return within

    async def place_at_hand(self, kind: int, rule: Rule) -> bool:
        """Place one pod on a node that is already there."""
        pod, among = self._next(kind), self._sandbox.everywhere()
        if pod.template in self.problem.on_new_nodes:
            among = self._sandbox.store.nodes.names().is_in(list(self._nodes))
        return self._take(kind, await self._packer.best(pod, among, rule))

    async def add_first(self, groups: Iterable[NodeGroup], kind: int) -> bool:
        """Add a node of the first group that takes the pod, with the pod on it."""
        for group in groups:
            with self._sandbox.store.forked() as fork:
                if (name := await self._open(group, kind)) and await self._place_on_newest(kind):
                    fork.commit()
                    self._keep(name, group)
                    return True
        return False

    async def add_filled(self, group: NodeGroup, kind: int, rule: Rule, least: float) -> float | None:
        """Add a node, and fill it with a pod of this kind and then whatever fits.

        Returns the worth that it holds, or None if it refuses the pod. It is kept only if that is at `least`.
        """
        left, count, held = self.left.copy(), len(self._placements), None
        with self._sandbox.store.forked() as fork:
            if (name := await self._open(group, kind)) and await self._place_on_newest(kind):
                await self._fill(rule)
                held = float((left - self.left) @ self._worths)
                if held >= least:
                    fork.commit()
                    self._keep(name, group)
                    return held
        self.left = left
        del self._placements[count:]
        return held

    def worth_by_size(self, kind: int, room: Floats) -> float:
        """What `add_filled` would put in this room if only sizes mattered."""
        left = self.left.copy()
        while kind >= 0:
            left[kind], room = left[kind] - 1, room - self._sizes[kind]
            kind = self._choose(self.kinds_within(room) & (left > 0), room, best_aligned)
        return float((self.left - left) @ self._worths)

    def _next(self, kind: int) -> PodInfo:
        return self._kinds[kind][-int(self.left[kind])]

    def _take(self, kind: int, fit: object) -> bool:
        if not isinstance(fit, Fit):
            return False
        self._placements.append(self._sandbox.take(self._next(kind), fit))
        self.left[kind] -= 1
        return True

    async def _place_on_newest(self, kind: int) -> bool:
        return self._take(kind, await self._sandbox.fit_newest(self._next(kind)))

    async def _open(self, group: NodeGroup, kind: int) -> str | None:
        """Add a node and return its name, unless the group is at its maximum or too small for the pod."""
        if (self._sizes[kind] > self.problem.rooms[group]).any() or group.spare(self._counts) < 1:
            return None
        return await group.add_next(after=self._counts[group])

    def _keep(self, name: str, group: NodeGroup) -> None:
        self._nodes[name] = group
        self._counts[group] += 1
        self._cost += group.cost

    async def _fill(self, rule: Rule) -> None:
        """Put on the newest node whatever fits."""
        room = self._packer.free()[:, -1]
        welcome = self.kinds_within(room)
        while (kind := self._choose(welcome, room, rule)) >= 0:
            if await self._place_on_newest(kind):
                room = room - self._sizes[kind]
                welcome &= self.kinds_within(room)
            else:
                welcome[kind] = False

    def _choose(self, among: Mask, room: Floats, rule: Rule) -> int:
        """The kind that suits the room best, or -1. The rules for nodes serve, with the sides swapped."""
        kinds, weights = among.nonzero()[0], self._packer.weights
        if not len(kinds):
            return -1
        ranks = rule((self._sizes[kinds] * weights).T, room * weights)
        return int(kinds[ranks.argmin()])
