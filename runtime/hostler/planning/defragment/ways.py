"""The ways to place one pod: a node, and the pods that must leave it. Nodes are examined only as needed."""

import heapq
from collections.abc import AsyncGenerator, Callable
from itertools import count

import numpy as np

from hostler.engine.engine import Fit
from hostler.planning.defragment.occupancy import Occupancy, least_total, place_prices
from hostler.planning.defragment.units import Unit
from hostler.planning.defragment.victims import Victims, VictimSets, move_count
from hostler.planning.packing import Packer, lift, tightest
from hostler.planning.sandbox import Sandbox
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.table import Mask

_LOOKAHEAD = 6
"""How many nodes are examined for a cheaper way than one that is known."""


class Ways:
    """If it `needs_homes`, only pods that fit another node as it is are lifted."""

    def __init__(self, sandbox: Sandbox, packer: Packer, occupancy: Occupancy, *, needs_homes: bool) -> None:
        self._sandbox, self._packer, self.occupancy = sandbox, packer, occupancy
        self._victim_sets, self._needs_homes = VictimSets(sandbox, packer, occupancy), needs_homes
        self._homes: dict[PodTemplate, tuple[Mask, int]] = {}
        """The nodes that fit the first pod of a template, and its own, of which that says nothing."""

    async def of(
        self, pod: PodInfo, like_count: int, nodes: Mask, allowance: Callable[[], float], may_evict: bool
    ) -> AsyncGenerator[tuple[int, Victims], None]:
        """The cheapest first, while they and the like pods to come may take fewer moves than the `allowance`.

        The store must be the same whenever the next is asked for.
        """
        occupancy, size, weights = self.occupancy, self._packer.size(pod), self._packer.weights
        passing, crowded = (mask & nodes for mask in await self._passing_and_crowded(pod))
        floor = 0.0
        if may_evict:
            least_moves = np.maximum(occupancy.least_moves(size, like_count), ~passing[:, None])
            floor = least_total(least_moves[passing | crowded], like_count)
        rows = passing.nonzero()[0]
        for row in rows[tightest((occupancy.free[rows] * weights).T, size * weights).argsort(kind="stable")]:
            if floor >= allowance():
                return
            yield int(row), ()
        if not may_evict:
            return

        least, prices = least_moves[:, 0], place_prices(least_moves)[:, 0]
        prices = np.where((occupancy.free >= size).all(axis=1), np.maximum(prices, 1), prices)
        rows = (crowded & (least < allowance())).nonzero()[0]
        shortfalls = (size - occupancy.free[rows]).clip(0) @ weights
        unexamined = rows[np.lexsort((shortfalls, occupancy.device_holders[rows], prices[rows]))].tolist()[
            ::-1
        ]
        known: list[tuple[float, int, int, Victims]] = []
        turns, looked_ahead = count(), 0
        while (known or unexamined) and floor < allowance():
            if known and (
                not unexamined or known[0][0] <= prices[unexamined[-1]] or looked_ahead >= _LOOKAHEAD
            ):
                _, _, row, victims = heapq.heappop(known)
                looked_ahead = 0
                if move_count(victims) < allowance():
                    yield row, victims
            elif least[row := unexamined.pop()] < allowance():
                units = [unit for unit in occupancy.on(row) if await self._may_lift(unit, row)]
                looked_ahead += bool(known and units)
                for victims in await self._victim_sets.on(row, pod, units) if units else ():
                    price = prices[row] + move_count(victims) - least[row]
                    heapq.heappush(known, (price, next(turns), row, victims))

    def forget_homes(self) -> None:
        """They were found with the waiting pods of one search in place."""
        self._homes.clear()

    async def could_help(self, pod: PodInfo) -> bool:
        """False if no moves could make room for it anywhere."""
        passing, crowded = await self._passing_and_crowded(pod)
        least_moves = self.occupancy.least_moves(self._packer.size(pod), 1)
        return bool(np.isfinite(least_moves[passing | crowded]).any())

    async def _passing_and_crowded(self, pod: PodInfo) -> tuple[Mask, Mask]:
        """The nodes that pass the filters, and those that might if some of their pods left."""
        outcome = await self._sandbox.feasibility(pod)
        passing, crowded = self._sandbox.passed(outcome), outcome.resolvable()
        if pod.spec.resource_claims or not pod.requests.keys() <= set(self._packer.resources):
            # A lack of devices may be called unresolvable, since kube-scheduler never frees them.
            crowded = crowded | (self.occupancy.device_holders > 0)
        return passing, crowded & ~passing

    async def _may_lift(self, unit: Unit, row: int) -> bool:
        if unit.gang or not self._needs_homes:
            return True
        pod, store = unit.pods[0], self._sandbox.store
        if pod.template not in self._homes:
            with store.forked():
                passing = await self._sandbox.passing(lift(store, pod))
            passing[row] = False
            self._homes[pod.template] = passing, row
        homes, unknown_row = self._homes[pod.template]
        if (has_home := np.count_nonzero(homes) > int(homes[row])) or row == unknown_row:
            return bool(has_home)
        with store.forked():
            return isinstance(await self._sandbox.fit(lift(store, pod), [unknown_row]), Fit)
