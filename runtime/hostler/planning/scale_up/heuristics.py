"""First proposals: pods go in order to the nodes at hand, and a node is added for one that fits none.

Each heuristic fills a `PartialPlan`, and stops as soon as that costs more than its ceiling.
"""

import math
from collections.abc import Awaitable, Callable
from functools import partial

import numpy as np

from hostler.planning.packing import Rule, best_aligned, first
from hostler.planning.scale_up.node_groups import NodeGroup
from hostler.planning.scale_up.partial_plan import PartialPlan

_SHORTLIST = 5
_GOOD_ENOUGH = 0.98
"""The share of its first node's value that a winning group's further nodes must reach."""
_LEFT_AT_REVIEW = 0.9
"""All groups are tried again when this share of the pods is left."""


async def first_fit(plan: PartialPlan, favourite: NodeGroup) -> None:
    """Nodes come from one group. Only where that cannot help do they come from the nearest in price."""
    order = sorted(plan.problem.groups, key=lambda g: (g is not favourite, abs(g.cost - favourite.cost)))
    await _kind_by_kind(plan, partial(plan.add_first, order))


async def best_value(plan: PartialPlan, rule: Rule) -> None:
    """Each group's node is filled on trial, and the one that holds most for its price is kept."""
    await _kind_by_kind(plan, _BestValue(plan, rule).add_node)


async def round_robin(plan: PartialPlan) -> None:
    """For pods that spread: a node can fill only in step with others, so a trial would undervalue it.

    The kinds take turns, and a node is added when none can go on. It is valued by sizes alone.
    """
    while plan.is_affordable:
        kinds = plan.kinds_within(plan.problem.packer.free().max(1, initial=0)).nonzero()[0]
        placed = [await plan.place_at_hand(kind, best_aligned) for kind in kinds.tolist()]
        if not any(placed) and not await _add_by_size(plan):
            return


async def _add_by_size(plan: PartialPlan) -> bool:
    """Add a node for the first kind that one helps. Groups with the same room are valued once."""
    rooms = {group: tuple(room) for group, room in plan.problem.rooms.items()}
    for kind in plan.left.nonzero()[0].tolist():
        held = {room: plan.worth_by_size(kind, np.array(room)) for room in set(rooms.values())}
        values = {group: held[room] / group.nonzero_cost for group, room in rooms.items()}
        if await plan.add_first(sorted(values, key=values.__getitem__, reverse=True), kind):
            return True
    return False


async def _kind_by_kind(plan: PartialPlan, add_node: Callable[[int], Awaitable[bool]]) -> None:
    """Kinds that fail get another turn for as long as any pod is placed."""
    left_before = math.inf
    while 0 < plan.left.sum() < left_before:
        left_before = plan.left.sum()
        for kind in range(len(plan.left)):
            while plan.left[kind] and plan.is_affordable:
                if not (await plan.place_at_hand(kind, first) or await add_node(kind)):
                    break


class _BestValue:
    """Trials are dear, so all groups get one only at a review. Between reviews the last winner stays on for
    as long as its nodes are as good, and then only the best few groups are tried."""

    def __init__(self, plan: PartialPlan, rule: Rule) -> None:
        self._plan, self._rule = plan, rule
        self._ranking = plan.problem.groups
        self._standard = self._review_at = math.inf

    async def add_node(self, kind: int) -> bool:
        plan = self._plan
        is_review = plan.left.sum() <= self._review_at
        if not is_review and await self._buy(kind, self._standard):
            return True
        offers = await self._offers(kind, is_review)
        if not offers:
            return False
        best_first = sorted(offers, key=offers.__getitem__, reverse=True)
        self._ranking = best_first + [group for group in self._ranking if group not in offers]
        self._standard = _GOOD_ENOUGH * offers[best_first[0]][0]
        if is_review:
            self._review_at = _LEFT_AT_REVIEW * plan.left.sum()
        return await self._buy(kind, 0)

    async def _offers(self, kind: int, is_review: bool) -> dict[NodeGroup, tuple[float, float]]:
        """The worth that a node of each group would hold: for its price, and in all."""
        offers = {}
        for group in self._plan.problem.groups if is_review else self._ranking:
            held = await self._plan.add_filled(group, kind, self._rule, least=math.inf)
            if held is not None:
                offers[group] = round(held / group.nonzero_cost, 6), held
            if len(offers) == _SHORTLIST and not is_review:
                break
        return offers

    async def _buy(self, kind: int, standard: float) -> bool:
        """Add a node of the winner, unless it holds less than the standard for its price."""
        winner = self._ranking[0]
        least = standard * winner.nonzero_cost
        held = await self._plan.add_filled(winner, kind, self._rule, least)
        return held is not None and held >= least
