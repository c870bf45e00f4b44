"""The commonest demand needs no search: so many devices of one sort, where none affects another."""

from hostler_plugins.dynamic_resources.demand import Demand, Option
from hostler_plugins.dynamic_resources.pools import Stock
from hostler_plugins.dynamic_resources.search import MAX_DEVICES_PER_CLAIM
from hostler_plugins.dynamic_resources.sites import Site

_MAX_STOCKS = 4096


class Supply(dict[Stock, int]):
    """How many of an option's devices each stock can provide."""

    def __init__(self, option: Option) -> None:
        self._option, self._count = option, option.request.count

    @classmethod
    def of(cls, demand: Demand) -> "Supply | None":
        """None for a demand that is not so simple."""
        if len(demand.options) != 1 or demand.attributes:
            return None
        (option,) = demand.options
        unusual = option.wants_all or option.request.admin_access
        return None if unusual or option.request.count > MAX_DEVICES_PER_CLAIM else cls(option)

    def suffices(self, site: Site) -> bool:
        """For a `plain` site. It looks at the devices that a search would, so the same selectors fail."""
        lacking = self._count
        for stock in site.stocks:
            lacking -= self[stock]
            if lacking <= 0:
                return True
        return False

    def __missing__(self, stock: Stock) -> int:
        supply, terms = 0, None if stock.taken else self._option.terms(stock.model)
        if terms and terms.tolerated:
            supply = self._count if stock.model.device.allow_multiple_allocations else 1
            for amount, left in zip(terms.amounts, stock.left, strict=True):
                supply = 0 if amount > left else min(supply, left // amount) if amount > 0 else supply
        if len(self) >= _MAX_STOCKS:
            self.clear()
        self[stock] = supply
        return supply
