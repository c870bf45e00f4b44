"""What preemption needs to know of devices: where evictions might help, and whose."""

from typing import NamedTuple

import numpy as np

from hostler import Ints, Mask, PodInfo, SnapshotView
from hostler_plugins.dynamic_resources.demand import Demand, Refusal
from hostler_plugins.dynamic_resources.inventory import Inventory
from hostler_plugins.dynamic_resources.pools import DeviceState
from hostler_plugins.dynamic_resources.sites import Site


class Shortage(NamedTuple):
    """So many devices are `lacking` at least. For each claim that has some: its users, and how many."""

    lacking: int
    claims: list[tuple[list[PodInfo], int]]


class DeviceNeed:
    """The devices that one demand could use. It counts them, and leaves constraints to a trial."""

    def __init__(self, demand: Demand) -> None:
        self._options = demand.options
        self._count = sum(
            min(0 if way.request.admin_access else 1 if way.wants_all else way.request.count for way in ways)
            for ways in demand.requests
        )
        self._sites, self._could_help = list[Site](), np.zeros(0, bool)

    def could_help(self, sites: list[Site], numbers: Ints) -> Mask:
        """Which of these sites have enough suitable devices, if all were free."""
        if sites is not self._sites:
            self._sites, self._could_help = sites, self._could_help[:0]
        if new := sites[len(self._could_help) :]:
            self._could_help = np.concatenate([self._could_help, [*map(self._has_enough, new)]])
        return self._could_help.take(numbers)

    def shortage(self, snapshot: SnapshotView, row: int) -> Shortage:
        """On a node where the demand is not met."""
        inventory = snapshot.index(Inventory)
        number = inventory.site_numbers()[row]
        suitable = [state for state in inventory.sites[number].states if self._suits(state)]
        is_countable = not any(state.draws or _is_shared(state) for state in suitable)
        count = self._count - sum(not state.in_use for state in suitable) if is_countable else 1
        claims = []
        for claim, held in inventory.claims_near(row, self._suits):
            records = (snapshot.placement(user.uid) for user in claim.status.reserved_for)
            claims.append(([each.pod for each in records if each and not each.nominated], held))
        return Shortage(max(count, 1), claims)

    def _has_enough(self, site: Site) -> bool:
        suitable = [state for state in site.states if self._suits(state)]
        return len(suitable) >= self._count or any(map(_is_shared, suitable))

    def _suits(self, state: DeviceState) -> bool:
        try:
            return any((terms := option.terms(state.model)) and terms.tolerated for option in self._options)
        except Refusal:
            return False


def _is_shared(state: DeviceState) -> bool:
    return state.model.device.allow_multiple_allocations
