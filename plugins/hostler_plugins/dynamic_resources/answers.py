"""One demand's outcome on each site, so that only nodes in a state not met before are searched."""

import numpy as np

from hostler import Ints, Mask
from hostler_plugins.dynamic_resources.demand import Demand, Refusal
from hostler_plugins.dynamic_resources.search import TIMED_OUT, Budget, Pick, Search
from hostler_plugins.dynamic_resources.sites import Site

_UNKNOWN, _FITS, _FIRST_REFUSAL = 0, 1, 2


class Answers:
    """Sites never change, so an answer holds for as long as the inventory keeps its list of them."""

    def __init__(self, demand: Demand, timeout_s: float) -> None:
        self.demand, self._timeout_s = demand, timeout_s
        self._sites: list[Site] = []
        self._codes = np.zeros(0, np.int32)
        self._refusals: list[Refusal] = []
        self._code_of: dict[tuple[str, int | None], int] = {}

    def refusals(self, sites: list[Site], numbers: Ints) -> list[tuple[Refusal, Mask]]:
        """Each reason, with a mask of the given sites that it applies to."""
        if sites is not self._sites:
            self._sites, self._codes, self._refusals, self._code_of = sites, self._codes[:0], [], {}
        if len(self._codes) < len(sites):
            self._codes = np.pad(self._codes, (0, len(sites) * 5 // 4 + 16 - len(self._codes)))
        codes = self._codes.take(numbers)
        if unknown := sorted(set(numbers[codes == _UNKNOWN].tolist())):
            cut_short = self._search(unknown)
            codes = self._codes.take(numbers)
            self._codes[cut_short] = _UNKNOWN
        found = range(_FIRST_REFUSAL, _FIRST_REFUSAL + len(self._refusals))
        if len(found) > 2:
            found = np.unique(codes[codes != _FITS]).tolist()
        return [(self._refusals[code - _FIRST_REFUSAL], codes == code) for code in found]

    def picks(self, site: Site) -> list[Pick]:
        """The devices on a site that is known to fit. The search ended in time before, so it has no limit."""
        return Search(self.demand, site, Budget(float("inf"))).run()

    def _search(self, numbers: list[int]) -> list[int]:
        """Returns the sites that timed out on what others had left of the time, and deserve another try."""
        budget, cut_short = Budget(self._timeout_s), []
        for number in numbers:
            had_s = budget.left_s
            try:
                Search(self.demand, self._sites[number], budget).run()
                self._codes[number] = _FITS
            except Refusal as refusal:
                self._codes[number] = self._code(refusal)
                if refusal.reason == TIMED_OUT and had_s < self._timeout_s:
                    cut_short.append(number)
        return cut_short

    def _code(self, refusal: Refusal) -> int:
        key = refusal.reason, refusal.claim
        if key not in self._code_of:
            self._code_of[key] = _FIRST_REFUSAL + len(self._refusals)
            self._refusals.append(Refusal(*key))  # a fresh one, without the search's frames
        return self._code_of[key]
