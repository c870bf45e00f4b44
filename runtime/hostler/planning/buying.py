"""First purchases: pods go in order to the nodes at hand, and a node is added for one that fits none."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable

import numpy as np

from hostler.engine.engine import Fit
from hostler.planning.node_groups import NodeGroup
from hostler.planning.packing import Rule, first
from hostler.planning.purchases import Market, Purchase
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo, PodTemplate


class Buying:
    """One run of one heuristic. Replicas are one kind of pod, so a refusal is heard once for them all."""

    def __init__(self, market: Market, pods: Iterable[PodInfo]) -> None:
        self._market, self._sandbox, self._packer = market, market.sandbox, market.packer
        kinds: dict[PodTemplate, list[PodInfo]] = {}
        for pod in pods:
            kinds.setdefault(pod.template, []).append(pod)
        self._kinds = list(kinds.values())
        self._left = np.array([len(kind) for kind in self._kinds])
        self._sizes = np.array([self._packer.size(kind[0]) for kind in self._kinds])
        self._nodes: dict[str, NodeGroup] = {}
        self._counts = Counter[NodeGroup]()
        self._placements: list[Placement] = []

    async def first_fit(self, favourite: NodeGroup) -> Purchase:
        """Nodes come from one group. Only where that cannot help do they come from the nearest in price."""
        order = sorted(self._market.groups, key=lambda g: (g is not favourite, abs(g.cost - favourite.cost)))

        async def add_node(kind: int) -> bool:
            for group in order:
                with self._sandbox.store.forked() as fork:
                    if (name := await self._open(group, kind)) and await self._try(kind):
                        fork.commit()
                        self._keep(name, group)
                        return True
            return False

        return await self._run(add_node)

    async def best_value(self, rule: Rule) -> Purchase:
        """Each group's node is filled on trial, and the one that holds most for its price is kept."""
        worth = np.array([self._market.worth(kind[0]) for kind in self._kinds])

        async def add_node(kind: int) -> bool:
            offers = []
            for group in self._market.groups:
                left, count = self._left.copy(), len(self._placements)
                with self._sandbox.store.forked():
                    if await self._open(group, kind) and await self._fill(kind, rule):
                        held = float((left - self._left) @ worth)
                        offers.append((round(held / max(group.cost, 1e-9), 6), held, group))
                self._left, self._placements[count:] = left, []
            if not offers:
                return False
            group = max(offers, key=lambda offer: offer[:2])[2]
            self._keep(await self._open(group, kind), group)
            return await self._fill(kind, rule)

        return await self._run(add_node)

    async def _run(self, add_node: Callable[[int], Awaitable[bool]]) -> Purchase:
        with self._sandbox.store.forked():
            before = -1
            while self._left.any() and len(self._placements) > before:
                before = len(self._placements)
                for kind in range(len(self._kinds)):
                    while self._left[kind] and (await self._at_hand(kind) or await add_node(kind)):
                        pass
        return await self._market.confirm(self._nodes, self._placements)

    def _next(self, kind: int) -> PodInfo:
        return self._kinds[kind][-int(self._left[kind])]

    def _take(self, kind: int, fit: object) -> bool:
        if isinstance(fit, Fit):
            self._placements.append(self._sandbox.take(self._next(kind), fit))
            self._left[kind] -= 1
        return isinstance(fit, Fit)

    async def _at_hand(self, kind: int) -> bool:
        return self._take(kind, await self._packer.best(self._next(kind), self._market.everywhere(), first))

    async def _try(self, kind: int) -> bool:
        """On the newest node."""
        return self._take(
            kind, await self._sandbox.fit(self._next(kind), [len(self._sandbox.store.nodes) - 1])
        )

    async def _open(self, group: NodeGroup, kind: int) -> str:
        """Add a node and return its name, unless the group is at its maximum or too small for the pod."""
        if self._counts[group] >= group.max_count or (self._sizes[kind] > self._market.rooms[group]).any():
            return ""
        name = next(group.free_names())
        await group.add(name)
        return name

    def _keep(self, name: str, group: NodeGroup) -> None:
        self._nodes[name] = group
        self._counts[group] += 1

    async def _fill(self, kind: int, rule: Rule) -> bool:
        """Put this kind of pod on the newest node, and then whatever else fits."""
        if not await self._try(kind):
            return False
        welcome, room = np.ones(len(self._kinds), bool), self._packer.free()[:, -1]
        while len(kinds := (welcome & (self._left > 0) & (self._sizes <= room).all(1)).nonzero()[0]):
            # The angle between room and pod is the same from either side, so a rule can rank pods too.
            weights = self._packer.weights
            kind = kinds[rule((self._sizes[kinds] * weights).T, room * weights).argmin()]
            if await self._try(kind):
                room = room - self._sizes[kind]
            else:
                welcome[kind] = False
        return True
