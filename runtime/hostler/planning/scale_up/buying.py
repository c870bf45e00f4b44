"""First purchases: pods go in order to the nodes at hand, and a node is added for one that fits none."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

import numpy as np

from hostler.engine.engine import Fit
from hostler.planning.packing import Floats, Rule, best_aligned, first
from hostler.planning.scale_up.node_groups import NodeGroup
from hostler.planning.scale_up.purchases import FREE, Market, Purchase
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.table import Mask

_SHORTLIST = 3


class Buying:
    """One run of one heuristic. Replicas are one kind of pod, so a refusal is heard once for them all.

    A run gives None as soon as it costs more than the `ceiling`.
    """

    def __init__(self, market: Market, pods: Iterable[PodInfo], ceiling: float) -> None:
        self._cost, self._ceiling = 0.0, ceiling
        self._market, self._sandbox, self._packer = market, market.sandbox, market.packer
        kinds: dict[PodTemplate, list[PodInfo]] = {}
        for pod in pods:
            kinds.setdefault(pod.template, []).append(pod)
        self._kinds = list(kinds.values())
        self._left = np.array([len(kind) for kind in self._kinds])
        self._sizes = np.array([self._packer.size(kind[0]) for kind in self._kinds])
        self._worth = np.array([market.worth(kind[0]) for kind in self._kinds])
        self._nodes: dict[str, NodeGroup] = {}
        self._counts = Counter[NodeGroup]()
        self._placements: list[Placement] = []

    async def first_fit(self, favourite: NodeGroup) -> Purchase | None:
        """Nodes come from one group. Only where that cannot help do they come from the nearest in price."""
        order = sorted(self._market.groups, key=lambda g: (g is not favourite, abs(g.cost - favourite.cost)))
        return await self._run(partial(self._add_first, order))

    async def best_value(self, rule: Rule) -> Purchase | None:
        """Each group's node is filled on trial, and the one that holds most for its price is kept.

        All groups are tried each time that a tenth of the pods has been placed. In between, the last winner
        stays on for as long as its nodes are as good, and then only the best few of the others are tried.
        """
        ranking = list(self._market.groups)
        standard, review_at = math.inf, math.inf

        async def add_node(kind: int) -> bool:
            nonlocal standard, review_at
            is_review = self._left.sum() <= review_at
            if not is_review and await self._buy(ranking[0], kind, rule, standard):
                return True
            offers: dict[NodeGroup, tuple[float, float]] = {}
            for group in self._market.groups if is_review else ranking:
                if offer := await self._offer(group, kind, rule):
                    offers[group] = offer
                if not is_review and len(offers) == _SHORTLIST:
                    break
            if not offers:
                return False
            best_first = sorted(offers, key=offers.__getitem__, reverse=True)
            ranking[:] = best_first + [group for group in ranking if group not in offers]
            standard = 0.98 * offers[ranking[0]][0]
            if is_review:
                review_at = 0.9 * self._left.sum()
            return await self._buy(ranking[0], kind, rule)

        return await self._run(add_node)

    async def in_rounds(self) -> Purchase | None:
        """For pods that spread: a node can fill only in step with others, so a trial would undervalue it.

        The kinds take turns, and a node is added when none can go on. It is valued by sizes alone.
        """
        with self._sandbox.store.forked():
            while self._is_cheap() and (await self._one_of_each_kind() or await self._add_by_size()):
                pass
        return await self._confirmed()

    async def _one_of_each_kind(self) -> bool:
        room = self._packer.free().max(1, initial=0)
        kinds = ((self._left > 0) & (self._sizes <= room).all(1)).nonzero()[0]
        placed = [await self._at_hand(kind, best_aligned) for kind in kinds]
        return any(placed)

    async def _add_by_size(self) -> bool:
        """Add a node for the first kind that one helps."""
        rooms = {group: tuple(room) for group, room in self._market.rooms.items()}  # zones' groups share one
        for kind in self._left.nonzero()[0].tolist():
            held = {room: self._worth_held(kind, np.array(room)) for room in set(rooms.values())}
            values = {group: held[room] / max(group.cost, FREE) for group, room in rooms.items()}
            if await self._add_first(sorted(values, key=values.__getitem__, reverse=True), kind):
                return True
        return False

    def _worth_held(self, kind: int, room: Floats) -> float:
        """The worth of the pods that would fill this room, starting with one of this kind."""
        left = self._left.copy()
        while kind >= 0:
            left[kind], room = left[kind] - 1, room - self._sizes[kind]
            kind = self._choose(left > 0, room, best_aligned)
        return float((self._left - left) @ self._worth)

    async def _run(self, add_node: Callable[[int], Awaitable[bool]]) -> Purchase | None:
        """`add_node` adds a node with a pod of that kind on it, if it can. Kinds that fail get another turn
        for as long as any pod is placed."""
        with self._sandbox.store.forked():
            before = -1
            while self._left.any() and len(self._placements) > before:
                before = len(self._placements)
                for kind in range(len(self._kinds)):
                    while self._left[kind] and self._is_cheap():
                        if not (await self._at_hand(kind, first) or await add_node(kind)):
                            break
        return await self._confirmed()

    def _is_cheap(self) -> bool:
        return self._cost <= self._ceiling

    async def _confirmed(self) -> Purchase | None:
        return await self._market.confirm(self._nodes, self._placements) if self._is_cheap() else None

    async def _offer(self, group: NodeGroup, kind: int, rule: Rule) -> tuple[float, float] | None:
        """The worth that one more node would hold, for its price and in all. None if it refuses the pod."""
        left, count = self._left.copy(), len(self._placements)
        with self._sandbox.store.forked():
            is_filled = await self._open(group, kind) and await self._fill(kind, rule)
        held = float((left - self._left) @ self._worth)
        self._left, self._placements[count:] = left, []
        return (round(held / max(group.cost, FREE), 6), held) if is_filled else None

    async def _buy(self, group: NodeGroup, kind: int, rule: Rule, standard: float = 0) -> bool:
        """Add a node and fill it, unless it holds less than the standard for its price."""
        left, count = self._left.copy(), len(self._placements)
        with self._sandbox.store.forked() as fork:
            name = await self._open(group, kind)
            is_filled = name and await self._fill(kind, rule)
            if is_filled and (left - self._left) @ self._worth >= standard * max(group.cost, FREE):
                fork.commit()
                self._keep(name, group)
                return True
        self._left, self._placements[count:] = left, []
        return False

    async def _add_first(self, groups: list[NodeGroup], kind: int) -> bool:
        """Add a node of the first group that takes the pod, with the pod on it."""
        for group in groups:
            with self._sandbox.store.forked() as fork:
                if (name := await self._open(group, kind)) and await self._on_newest(kind):
                    fork.commit()
                    self._keep(name, group)
                    return True
        return False

    def _next(self, kind: int) -> PodInfo:
        return self._kinds[kind][-int(self._left[kind])]

    def _take(self, kind: int, fit: object) -> bool:
        if isinstance(fit, Fit):
            self._placements.append(self._sandbox.take(self._next(kind), fit))
            self._left[kind] -= 1
        return isinstance(fit, Fit)

    async def _at_hand(self, kind: int, rule: Rule) -> bool:
        return self._take(kind, await self._packer.best(self._next(kind), self._sandbox.everywhere(), rule))

    async def _on_newest(self, kind: int) -> bool:
        return self._take(kind, await self._sandbox.fit_newest(self._next(kind)))

    async def _open(self, group: NodeGroup, kind: int) -> str:
        """Add a node and return its name, unless the group is at its maximum or too small for the pod."""
        if self._counts[group] >= group.max_count or (self._sizes[kind] > self._market.rooms[group]).any():
            return ""
        return await group.add_next(after=self._counts[group])

    def _keep(self, name: str, group: NodeGroup) -> None:
        self._nodes[name] = group
        self._counts[group] += 1
        self._cost += group.cost

    async def _fill(self, kind: int, rule: Rule) -> bool:
        """Put this kind of pod on the newest node, and then whatever else fits."""
        if not await self._on_newest(kind):
            return False
        welcome, room = np.ones(len(self._kinds), bool), self._packer.free()[:, -1]
        while (kind := self._choose(welcome & (self._left > 0), room, rule)) >= 0:
            if await self._on_newest(kind):
                room = room - self._sizes[kind]
            else:
                welcome[kind] = False
        return True

    def _choose(self, among: Mask, room: Floats, rule: Rule) -> int:
        """The kind that suits the room best, or -1. The rules for nodes serve, with the sides swapped."""
        kinds, weights = (among & (self._sizes <= room).all(1)).nonzero()[0], self._packer.weights
        if not len(kinds):
            return -1
        ranks = rule((self._sizes[kinds] * weights).T, room * weights)
        return int(kinds[ranks.argmin()])
