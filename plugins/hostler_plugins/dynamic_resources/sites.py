"""What a node can reach, as the search sees it. Nodes whose devices are alike, and alike in use, share
one."""

from collections import Counter
from collections.abc import Sequence

from hostler_plugins.dynamic_resources.pools import Shelf, Stock

Shelves = tuple[tuple[Shelf, tuple[int, ...]], ...]
"""Each pool in reach, with the positions of the devices in it that are."""


class Site:
    """Devices are known by their place in `stocks`, and counters by their shelf and number.

    On a `plain` site, each device can be judged alone: no counters, binding conditions or invalid pool.
    """

    __slots__ = ("counters_left", "incomplete", "invalid", "plain", "shelf_of", "stocks")

    def __init__(self, shelves: Shelves) -> None:
        self.stocks: Sequence[Stock] = [shelf.stocks[at] for shelf, positions in shelves for at in positions]
        self.shelf_of = [number for number, (_, positions) in enumerate(shelves) for _ in positions]
        self.invalid = [shelf.invalid for shelf, _ in shelves]
        self.incomplete = next((shelf.incomplete for shelf, _ in shelves if shelf.incomplete), "")
        self.counters_left = [_counters_left(shelf) for shelf, _ in shelves]
        special = any(stock.draws or stock.model.device.binding_conditions for stock in self.stocks)
        self.plain = not special and not any(self.invalid)


def _counters_left(shelf: Shelf) -> Sequence[int]:
    """Devices that the node cannot reach draw on the counters too."""
    if len(shelf.counters) == 1:
        return shelf.counters
    drawn: Counter[int] = Counter()
    for stock in shelf.stocks:
        if stock.in_use:
            drawn.update(dict(stock.draws))
    return [total - drawn[number] for number, total in enumerate(shelf.counters)]
