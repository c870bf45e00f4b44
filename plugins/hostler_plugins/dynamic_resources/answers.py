"""One demand's outcome on each site, so that only nodes in a state not met before are searched."""

import numpy as np

from hostler import Ints, Mask
from hostler_plugins.dynamic_resources.demand import Demand, Refusal, preference
from hostler_plugins.dynamic_resources.eviction import DeviceNeed
from hostler_plugins.dynamic_resources.search import CANNOT_ALLOCATE, TIMED_OUT, Budget, Pick, Search
from hostler_plugins.dynamic_resources.sites import Site
from hostler_plugins.dynamic_resources.supply import Supply

_UNKNOWN, _FITS, _TOO_FEW = range(3)
"""Codes from `_TOO_FEW` on are refusals."""


class Answers:
    """Sites never change, so an answer holds for as long as the inventory keeps its list of them."""

    _codes: Ints
    _preferences: Ints

    def __init__(self, demand: Demand, timeout_s: float) -> None:
        self.demand, self._timeout_s = demand, timeout_s
        self.need = DeviceNeed(demand)
        self._supply = Supply.of(demand)
        self._start_over([])

    def refusals(self, sites: list[Site], numbers: Ints) -> list[tuple[Refusal, Mask]]:
        """Each reason, with a mask of the given sites that it applies to."""
        if sites is not self._sites:
            self._start_over(sites)
        if len(self._codes) < len(sites):
            self._codes = np.pad(self._codes, (0, len(sites) * 5 // 4 + 16 - len(self._codes)))
            self._preferences = np.pad(self._preferences, (0, len(self._codes) - len(self._preferences)))
        codes = self._codes.take(numbers)
        if unknown := sorted(set(numbers[codes == _UNKNOWN].tolist())):
            cut_short = self._search(unknown)
            codes = self._codes.take(numbers)
            self._codes[cut_short] = _UNKNOWN
        found = self._refusals if len(self._refusals) == 1 else np.unique(codes[codes != _FITS]).tolist()
        return [(self._refusals[code], codes == code) for code in found]

    def preferences(self, sites: list[Site], numbers: Ints) -> Ints:
        """For each of the given sites, the sum of `preference` over the options that would be chosen."""
        self.refusals(sites, numbers)
        return self._preferences.take(numbers)

    def picks(self, site: Site) -> list[Pick]:
        """The devices on a site that is known to fit. The search ended in time before, so it has no limit."""
        return Search(self.demand, site, Budget(float("inf"))).run()

    def _start_over(self, sites: list[Site]) -> None:
        self._sites: list[Site] = sites
        self._codes, self._preferences = np.zeros((2, 0), np.int64)
        self._refusals: dict[int, Refusal] = {_TOO_FEW: Refusal(CANNOT_ALLOCATE)}
        self._code_of: dict[tuple[str, int | None], int] = {(CANNOT_ALLOCATE, None): _TOO_FEW}

    def _search(self, numbers: list[int]) -> list[int]:
        """Returns the sites that timed out on what others had left of the time, and deserve another try."""
        budget, cut_short, supply = Budget(self._timeout_s), [], self._supply
        for number in numbers:
            site, had_s = self._sites[number], budget.left_s
            try:
                if supply is not None and site.plain:
                    self._codes[number] = _FITS if supply.suffices(site) else _TOO_FEW
                else:
                    chosen = {pick.option for pick in Search(self.demand, site, budget).run()}
                    self._preferences[number] = sum(preference(o.spec, {o.name}) for o in chosen)
                    self._codes[number] = _FITS
            except Refusal as refusal:
                self._codes[number] = self._code(refusal)
                if refusal.reason == TIMED_OUT and had_s < self._timeout_s:
                    cut_short.append(number)
        return cut_short

    def _code(self, refusal: Refusal) -> int:
        key = refusal.reason, refusal.claim
        if key not in self._code_of:
            code = self._code_of[key] = _TOO_FEW + len(self._refusals)
            self._refusals[code] = Refusal(*key)  # a fresh one, without the search's frames
        return self._code_of[key]
