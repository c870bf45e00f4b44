"""Prefers cheap nodes, by the price that the planners use.

Prices are ranked and not scaled, so that one very dear node does not make all others look alike.
"""

import math

import msgspec
import numpy as np
import structlog

from hostler import (
    EVERY_NODE,
    MAX_SCORE,
    Depends,
    InputError,
    Ints,
    Nodes,
    NodeView,
    Plugin,
    PodInfo,
    PodTemplate,
    price_of,
)

_log = structlog.get_logger()


class CheapestNodeArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    per: str | None = None
    """A resource, such as ``cpu``, to compare the price of one unit and not of the whole node."""


class CheapestNode(Plugin):
    """The lowest price scores 100 and the highest 0, in even steps. No price counts as dearer than any."""

    args: CheapestNodeArgs
    depends = Depends(pods=False, reach=EVERY_NODE)

    def signature(self, pod: PodTemplate) -> object:
        return ()

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Ints:
        return nodes.narrow(self.handle.snapshot.nodes.derived((__name__, self.args.per), self._ranked))

    def _ranked(self) -> Ints:
        prices = self.handle.snapshot.nodes.column((__name__, self.args.per), self._price, float)
        levels, ranks = np.unique(prices, return_inverse=True)
        dearest = len(levels) - 1
        return MAX_SCORE * (dearest - ranks.astype(np.int64)) // max(dearest, 1)

    def _price(self, view: NodeView) -> float:
        try:
            price = price_of(view.node) if view.node else None
        except InputError as error:  # one node's typo must not stop every pod
            _log.warning("a node counts as having no price", error=str(error))
            return math.inf
        units = view.allocatable.get(self.args.per, 0) if self.args.per else 1
        if price is None or not units:
            return math.inf
        return float(f"{price / units:.12g}")  # 0.3 for 3 and 0.1 for 1 are the same price
