"""The domains to which some members could go together, the most promising first."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby

import numpy as np

from hostler import Ints, Mask, SnapshotView

from .room import Room, Shape
from .topology import Domains, domains_of, levels_from

Prices = Callable[[Sequence[Shape], Domains], Sequence[Ints]]
"""Keys by which to order domains where room must be made, the weightiest first."""


@dataclass(frozen=True)
class Scope:
    """Members that must share a domain at each `required` level, and should at the `preferred` one.

    `running` and `nominated` have the row of each such member that has a node, or is nominated for one.
    """

    shapes: list[Shape]
    required: tuple[str, ...]
    preferred: str
    running: list[int]
    nominated: list[int]

    @property
    def size(self) -> int:
        return sum(len(shape.pods) for shape in self.shapes)


@dataclass(frozen=True)
class Region:
    """One domain, or all nodes if there is no `mask`. It `holds` no more of the scope's members.

    If it is wider than they prefer, `parts` has the numbers of its `narrow` domains, in the order to fill.
    """

    mask: Mask | None
    holds: int
    narrow: Ints | None = None
    parts: Sequence[int] = ()


class Regions:
    """A scope's regions `within` some nodes. `room` bounds what they hold, and `left` guesses it."""

    def __init__(
        self, snapshot: SnapshotView, scope: Scope, within: Mask | None, room: Room, left: Room
    ) -> None:
        self._snapshot, self._scope, self._room, self._left = snapshot, scope, room, left
        required = domains_of(snapshot, scope.required).ids
        for domain, _ in Counter(filter(None, required[scope.running].tolist())).most_common(1):
            within = required == domain if within is None else within & (required == domain)
        self._within = within
        preferred = levels_from(snapshot, scope.preferred) if scope.preferred else []
        fixed = {level for key in scope.required for level in levels_from(snapshot, key)}
        keys = [(*scope.required, level) for level in preferred if level not in fixed]
        self._levels = [self._domains(each) for each in (*keys, scope.required)]

    def _domains(self, keys: Sequence[str]) -> Domains:
        domains = domains_of(self._snapshot, keys)
        return domains if self._within is None else domains._replace(ids=domains.ids * self._within)

    def best_first(self, prices: Prices | None = None) -> Iterator[Region]:
        """Without `prices`: where most members fit, at the narrowest level, where they were nominated, in the
        fewest narrow domains, and then the fullest, which keeps the roomy ones for larger gangs."""
        scope = self._scope
        if not (scope.required or scope.preferred) and self._within is None:
            yield Region(None, int(self._room.holds(scope.shapes, self._levels[0])[-1]))
            return
        table = np.concatenate([self._describe(level, prices) for level in range(len(self._levels))], axis=1)
        in_order = table[:, np.lexsort(table[-3::-1])].T
        if not len(in_order):
            yield Region(np.zeros(len(self._snapshot.nodes), bool), 0)
        for key, equals in groupby(map(np.ndarray.tolist, in_order), lambda line: line[:-4]):
            level = int(key[-2])
            regions = (self._region(level, int(domain), int(holds)) for *_, domain, holds in equals)
            if level and not prices:
                regions = (region for region in sorted(regions, key=self._parts_needed))
            yield from regions

    def _describe(self, level: int, prices: Prices | None) -> Ints:
        """A column for each domain: its sort keys, its number, and what it holds."""
        scope, domains = self._scope, self._levels[level]
        ids, numbers = domains.ids, np.arange(domains.size)
        is_open = (np.bincount(ids, minlength=domains.size) > 0) & (numbers > 0)
        if scope.running and level < len(self._levels) - 1:
            is_open &= np.bincount(ids[scope.running], minlength=domains.size) == len(scope.running)
        holds = self._room.holds(scope.shapes, domains)
        likely = holds if self._left is self._room else self._left.holds(scope.shapes, domains)
        nominated = np.bincount(ids[scope.nominated], minlength=domains.size)
        free = self._left.free.get(max(scope.shapes, key=lambda shape: len(shape.pods)).main_resource)
        spare = np.bincount(ids, None if free is None else free.astype(float), domains.size)
        keys = (*prices(scope.shapes, domains), -likely) if prices else (-likely,)
        lines = *keys, np.full(domains.size, level), -nominated, spare, domains.by_name, numbers, holds
        return np.array(lines)[:, is_open]

    def _region(self, level: int, domain: int, holds: int) -> Region:
        mask = self._levels[level].ids == domain
        if not (level and holds):
            return Region(mask, holds)
        parts = self._fewest(self._levels[0], mask, holds)
        for wider in range(level - 1, 0, -1):  # few blocks too, where that costs no more racks
            chosen = self._fewest(self._levels[wider], mask, holds)
            inside = mask & np.isin(self._levels[wider].ids, chosen[0])
            closer = self._fewest(self._levels[0], inside, holds)
            if len(closer[0]) <= len(parts[0]) and self._narrow_holds[closer[0]].sum() >= holds:
                mask, parts = inside, (closer[0], [each for each in chain(*parts) if each not in closer[0]])
        return Region(self._levels[level].ids == domain, holds, self._levels[0].ids, [*chain(*parts)])

    def _fewest(self, domains: Domains, among: Mask, count: int) -> tuple[list[int], list[int]]:
        """Those with running members, then the largest, and last the smallest that takes the rest. And the
        others, in case they hold less than they seem to."""
        is_narrow = domains is self._levels[0]
        holds = self._narrow_holds if is_narrow else self._left.holds(self._scope.shapes, domains)
        numbers = np.unique(domains.ids[among])
        numbers = numbers[(numbers > 0) & (holds[numbers] > 0)]
        is_new = ~np.isin(numbers, domains.ids[self._scope.running])
        order = numbers[np.lexsort((domains.by_name[numbers], -holds[numbers], is_new))]
        sums = holds[order].cumsum()
        last = int(np.searchsorted(sums, count))
        if len(order) - np.count_nonzero(is_new) <= last < len(order):
            enough = holds[order[last:]] >= count - (sums[last - 1] if last else 0)
            smallest = last + int(np.argmin(holds[order[last:]][enough]))
            order[[last, smallest]] = order[[smallest, last]]
        return order[: last + 1].tolist(), order[last + 1 :].tolist()

    @cached_property
    def _narrow_holds(self) -> Ints:
        return self._left.holds(self._scope.shapes, self._levels[0])

    def _parts_needed(self, region: Region) -> int:
        return int(np.searchsorted(self._narrow_holds[list(region.parts)].cumsum(), region.holds))
