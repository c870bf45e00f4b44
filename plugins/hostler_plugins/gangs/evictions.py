"""Making room for a gang at the least cost.

Each member that does not fit preempts by itself, and that is done in a sample of layouts. But the cheapest
victim for one member may be dear for all: one larger gang could make room for many. So the best layouts are
tried again with such a gang evicted first, and in the end each victim that is not needed is given back.
"""

import math
from collections.abc import Sequence, Set
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from hostler import Handle, PodInfo

from .arrangement import Arrangement, Arranger, Unit
from .evictable import Evictable
from .first_victims import promising_victims
from .layouts import Layout, Layouts

_WORK = 512
"""About so many placements go into each of the three stages, beyond its first try."""
_MAX_LAYOUTS, _MAX_RETRIED, _MAX_OFFERS, _MAX_FIRST_VICTIMS = 32, 3, 256, 8


class _Priced(NamedTuple):
    cost: Any
    arrangement: Arrangement


_by_cost = attrgetter("cost")


class _LoneVictims:
    """What stands in for a preemption plugin's ``group_victims``, if it has none."""

    def __init__(self, pod: PodInfo) -> None:
        self._pod = pod

    def ceilings(self) -> list[int]:
        return [self._pod.priority]

    def cost(self, victims: Sequence[PodInfo]) -> list[int]:
        return sorted((victim.priority for victim in victims), reverse=True)

    def units(self, victims: Sequence[PodInfo]) -> list[Unit]:
        return [[victim] for victim in victims]

    def unit_with(self, victims: Sequence[PodInfo]) -> Unit:
        return ()


class Evictions:
    """`needed` members must be placed. `closest` is the try that placed most, of those that failed.

    The trial is clear between tries, so that victims are judged in the cluster as it is.
    """

    def __init__(self, handle: Handle, arranger: Arranger, layouts: Layouts, needed: int) -> None:
        self._handle, self._arranger, self._layouts, self._needed = handle, arranger, layouts, needed
        self.closest: Arrangement | None = None
        arranger.start()
        pods = [pod for pod, _ in arranger.members]
        offers = (each.group_victims for each in handle.plugins("group_victims", at="post_filter"))
        victims_for = next(offers, _LoneVictims)
        self._victims = victims_for(
            min(pods, key=lambda p: (p.spec.preemption_policy != "Never", p.priority))
        )
        self._ceilings = victims_for(max(pods, key=attrgetter("priority"))).ceilings()

    async def make_room(self) -> bool:
        """If so, the trial holds the result."""
        arranger, found, until = self._arranger, list[_Priced](), math.inf
        evictable = Evictable(self._handle, arranger.shapes, arranger.room, self._ceilings, self._needed)
        if evictable.room is None:
            return False
        for layout in self._layouts.best_first(evictable.room, self._needed, evictable.prices):
            if priced := await self._try(layout):
                found.append(priced)
                until = min(until, arranger.work + _WORK)
            if len(found) >= _MAX_LAYOUTS or arranger.work + self._needed > until:
                break
        if (best := await self._retry(sorted(found, key=_by_cost))) is None:
            return False
        best = await self._give_back(best)
        return len((await arranger.restore(best, self._victims.units(best.victims))).rows) >= self._needed

    async def _try(
        self, layout: Layout, evicting: Sequence[Unit] = (), preempt: bool = True
    ) -> _Priced | None:
        arranger, found = self._arranger, []
        for order in arranger.orders(layout):
            tried = await arranger.place(layout, order, self._needed, evicting=evicting, preempt=preempt)
            arranger.start()
            if len(tried.rows) >= self._needed:
                found.append(_Priced((self._victims.cost(tried.victims), -len(tried.rows)), tried))
                if not preempt or len(order) > _WORK // 4:
                    break
            elif not evicting and len(tried.rows) > len(self.closest.rows if self.closest else ()):
                self.closest = tried
        return min(found, key=_by_cost, default=None)

    async def _retry(self, found: list[_Priced]) -> Arrangement | None:
        """With none found, a gang's spare members may have been spent on the wrong nodes."""
        best, until = next(iter(found), None), self._arranger.work + _WORK
        for tried in [each.arrangement for each in found[:_MAX_RETRIED]] or filter(None, [self.closest]):
            if self._arranger.work >= until or len(tried.victims) < (2 if best else 1):
                continue
            offers = map(
                self._victims.unit_with, promising_victims(self._arranger, tried.layout, self._needed)
            )
            for unit in islice(filter(None, dict.fromkeys(islice(offers, _MAX_OFFERS))), _MAX_FIRST_VICTIMS):
                if self._arranger.work >= until:
                    break
                could_win = best is None or self._victims.cost(unit) < best.cost[0]
                if could_win and (priced := await self._try(tried.layout, [unit])):
                    best = min(best or priced, priced, key=_by_cost)
        return best.arrangement if best else None

    async def _give_back(self, best: Arrangement) -> Arrangement:
        """Each unit, the costliest first. Of a gang that is needed, its spare members may be enough."""
        until = self._arranger.work + _WORK - self._needed

        async def without(spared: Set[PodInfo], earlier: Arrangement) -> Arrangement:
            others = [[victim] for victim in earlier.victims if victim not in spared]
            is_worth_it = others and self._arranger.work < until
            priced = await self._try(earlier.layout, others, preempt=False) if is_worth_it else None
            return priced.arrangement if priced else earlier

        for unit in self._victims.units(best.victims):
            if self._arranger.work >= until:
                break
            if (fewer := await without(frozenset(unit), best)) is best and unit[1:]:
                for member in unit:
                    fewer = await without({member}, fewer)
            if sum(map(len, self._victims.units(fewer.victims))) == len(fewer.victims):
                best = fewer
        return best
