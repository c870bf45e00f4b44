"""The nodes on which evicting units looks cheapest, so that few of them need a trial."""

import math
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count

from hostler import Mask, Status
from hostler_plugins.preemption.lower_bounds import LowerBounds
from hostler_plugins.preemption.node_search import NodeSearch
from hostler_plugins.preemption.preemptor import Preemptor
from hostler_plugins.preemption.units import Unit, UnitCost
from hostler_plugins.preemption.victims import Cost

FEW_NODES = 32
"""Among so few, every node is estimated, and the victims' age decides ties."""
_PATIENCE = 8
"""Among more, so many trials in a row may find nothing cheaper."""


class Shortlist:
    """It draws on `rows`, which come with their lower bounds, until it has a `sample` that might do.

    A gang's members use one list in turn. Its costs are then out of date, but only decide what is tried.
    """

    def __init__(self, rows: Iterator[tuple[int, Cost]], sample: int) -> None:
        self._rows, self._sample = rows, sample
        self._heap: list[tuple[UnitCost, int, int]] = []
        self._turns = count()
        self._bound: Cost | None = None  # of the last row drawn
        self.changed: Iterable[int] = ()
        """Rows that may have become cheaper since the last search."""

    async def search(
        self, preemptor: Preemptor, bounds: LowerBounds, candidates: Mask, most: int
    ) -> dict[int, list[Unit]]:
        """The victims on up to `most` rows. It ends sooner once no estimate is lower than a cost."""
        handle, cost_of, heap = preemptor.handle, preemptor.units.cost, self._heap
        is_large, wants_all = candidates.sum() > FEW_NODES, bool(handle.plugins("narrow_victims"))
        is_bounded = is_large and preemptor.policy.is_by_priority and not wants_all
        criteria = -1 if is_large else None
        most_failures = math.inf if preemptor.policy.is_by_priority else self._sample  # nothing foresees them
        found, tried = dict[int, list[Unit]](), set[int]()
        lowest: UnitCost | None = None
        improved_at = 0

        def at(row: int) -> NodeSearch:
            return NodeSearch(preemptor, handle.snapshot.nodes[row], bounds.shortfall_at(row))

        async def estimate(row: int) -> None:
            await handle.pause()
            if isinstance(likely := at(row).estimate(), Status):
                preemptor.reasons.update(likely.reasons)
            else:
                heappush(heap, (cost_of(*likely), next(self._turns), row))

        for row in self.changed:
            if candidates[row]:
                await estimate(row)
        while len(found) < most and len(tried) - len(found) < most_failures:
            while len(heap) + len(found) < self._sample and not (is_bounded and self._rest_is_beaten(lowest)):
                row, self._bound = next(self._rows, (-1, None))
                if self._bound is None:
                    break
                if candidates[row]:
                    await estimate(row)
            if not heap or (lowest and not wants_all and lowest[:criteria] <= heap[0][0][:criteria]):
                break
            if candidates[row := heappop(heap)[2]] and row not in tried:
                tried.add(row)
                if isinstance(victims := await at(row).victims(), Status):
                    preemptor.reasons.update(victims.reasons)
                else:
                    found[row] = victims
                    if lowest is None or cost_of(*victims)[:criteria] < lowest[:criteria]:
                        lowest, improved_at = cost_of(*victims), len(found)
                    elif is_large and not wants_all and len(found) - improved_at >= _PATIENCE:
                        break
        for row, victims in found.items():
            heappush(heap, (cost_of(*victims), next(self._turns), row))
        return found

    def _rest_is_beaten(self, lowest: UnitCost | None) -> bool:
        """Whether no row that is yet to be drawn can be cheaper, but by age."""
        best = lowest or (self._heap[0][0] if self._heap else None)
        if best is None or self._bound is None:
            return False
        return (best.violations, best.top_priority, best.weight, best.victim_count) <= self._bound[:4]
