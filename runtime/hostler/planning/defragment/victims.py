"""The sets of pods whose leaving makes room for a pod on one node. Sizes propose them, and filters decide."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from hostler.engine.engine import Fit
from hostler.planning.defragment.occupancy import Occupancy
from hostler.planning.defragment.units import Unit
from hostler.planning.packing import Floats, Packer, lift
from hostler.planning.sandbox import Sandbox
from hostler.snapshot.pod_info import PodInfo

Victims = tuple[Unit, ...]

_MAX_SETS = 24
_MAX_BRANCHES = 400


def move_count(victims: Sequence[Unit]) -> int:
    return sum(len(unit.pods) for unit in victims)


def weight(packer: Packer, units: Sequence[Unit]) -> float:
    return sum(float(packer.size(pod) @ packer.weights) for unit in units for pod in unit.pods)


class VictimSets:
    def __init__(self, sandbox: Sandbox, packer: Packer, occupancy: Occupancy) -> None:
        self._sandbox, self._packer, self._occupancy = sandbox, packer, occupancy

    async def on(self, row: int, pod: PodInfo, units: Sequence[Unit]) -> list[Victims]:
        """Sets of these units from which none can be left out. The caller must still ask the filters."""
        covers = self._covers(row, pod, units)
        if not covers or await self._suffices(covers[0], pod, row):
            return covers
        # Something other than size is in the way: devices, a port, or a rule about other pods.
        devices = {unit: sum(map(self._occupancy.device_count, unit.pods)) for unit in units}
        likely = [unit for unit in units if devices[unit] or unit in covers[0]]
        if not await self._suffices(likely, pod, row):
            if len(likely) == len(units) or not await self._suffices(units, pod, row):
                return []
            likely = list(units)
        likely.sort(key=lambda unit: (-len(unit.pods), devices[unit], weight(self._packer, [unit])))
        found = [await self._trimmed(order, pod, row) for order in (likely, likely[::-1])]
        return list({frozenset(each): each for each in (*found, *covers[1:])}.values())

    def _covers(self, row: int, pod: PodInfo, units: Sequence[Unit]) -> list[Victims]:
        """The sets that free enough by size, the smallest first. Of like pods, the first ones are taken."""
        here, shortfall = self._occupancy.on(row), self._packer.size(pod) - self._occupancy.free[row]
        if not (is_short := shortfall > 0).any():
            return [()]
        shares = {unit: self._packer.total(here[unit])[is_short] / shortfall[is_short] for unit in units}
        useful = [unit for unit in units if shares[unit].any()]
        useful.sort(key=lambda unit: -shares[unit].clip(max=1).sum() / len(unit.pods))
        branches = islice(_branches(useful, shares, (), 0 * shortfall[is_short]), _MAX_BRANCHES)
        return sorted(
            filter(None, branches), key=lambda each: (move_count(each), weight(self._packer, each))
        )[:_MAX_SETS]

    async def _trimmed(self, victims: Sequence[Unit], pod: PodInfo, row: int) -> Victims:
        """Spare each in turn, if the pod still fits."""
        needed = tuple(victims)
        for unit in victims:
            if await self._suffices(rest := tuple(each for each in needed if each != unit), pod, row):
                needed = rest
        return needed

    async def _suffices(self, victims: Sequence[Unit], pod: PodInfo, row: int) -> bool:
        with self._sandbox.store.forked():
            for each in (each for unit in victims for each in unit.pods):
                lift(self._sandbox.store, each)
            return isinstance(await self._sandbox.fit(pod, [row]), Fit)


def _branches(
    units: Sequence[Unit], shares: dict[Unit, Floats], taken: Victims, covered: Floats
) -> Iterator[Victims]:
    """Each minimal set whose shares add up to 1, and an empty one for each dead end."""
    enough = 1 - 1e-12
    if (covered >= enough).all():
        yield () if any((covered - shares[unit] >= enough).all() for unit in taken) else taken
    elif (sum((shares[unit] for unit in units), covered) < enough).any():
        yield ()
    else:
        seen: set[Hashable] = set()
        for position, unit in enumerate(units):
            if unit.kind not in seen:
                rest = [each for each in units[position + 1 :] if each.kind not in seen]
                yield from _branches(rest, shares, (*taken, unit), covered + shares[unit])
                seen.add(unit.kind)
