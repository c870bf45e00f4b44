"""The commonest demand needs no search: so many devices of one sort, where none affects another."""

from hostler_plugins.dynamic_resources.demand import Demand, Option
from hostler_plugins.dynamic_resources.pools import DeviceState
from hostler_plugins.dynamic_resources.search import MAX_DEVICES_PER_CLAIM
from hostler_plugins.dynamic_resources.sites import Site

_MAX_STATES = 4096


class Supply(dict[DeviceState, int]):
    """How much of an option's count a device in each state can provide."""

    def __init__(self, option: Option, may_share_twice: bool) -> None:
        self._option, self._count = option, option.request.count
        self._most_shares = self._count if may_share_twice else 1

    @classmethod
    def of(cls, demand: Demand) -> "Supply | None":
        """None for a demand that is not so simple."""
        if len(demand.options) != 1 or demand.attributes:
            return None
        (option,) = demand.options
        unusual = option.wants_all or option.request.admin_access or demand.has_choices
        return (
            None
            if unusual or option.request.count > MAX_DEVICES_PER_CLAIM
            else cls(option, demand.may_share_twice)
        )

    def suffices(self, site: Site) -> bool:
        """For a `plain` site. It looks at the devices that a search would, so the same selectors fail."""
        lacking = self._count
        for state in site.states:
            lacking -= self[state]
            if lacking <= 0:
                return True
        return False

    def __missing__(self, state: DeviceState) -> int:
        supply, terms = 0, None if state.taken else self._option.terms(state.model)
        if terms and terms.tolerated:
            supply = self._most_shares if state.model.device.allow_multiple_allocations else 1
            for amount, left in zip(terms.amounts, state.left, strict=True):
                supply = 0 if amount > left else min(supply, left // amount) if amount > 0 else supply
        if len(self) >= _MAX_STATES:
            self.clear()
        self[state] = supply
        return supply
