"""What nodes cost."""

import math
from collections.abc import Iterable

from hostler.errors import InputError
from hostler.objects import Node

PRICE = "hostler/price"


def price_of(node: Node) -> float | None:
    """The node's price annotation, in whatever unit all nodes share. Raises `InputError`."""
    text = node.metadata.annotations.get(PRICE)
    if text is None:
        return None
    try:
        price = float(text)
    except ValueError:
        price = math.nan
    if not 0 <= price < math.inf:
        field = f"metadata.annotations[{PRICE}]"
        raise InputError(f"Node {node.name}: {field}: {text!r} is not a number from 0 up")
    return price


def total_of(prices: Iterable[float | None]) -> float | None:
    """The sum without binary noise, or None if any price is unknown."""
    listed = list(prices)
    return None if None in listed else float(f"{math.fsum(filter(None, listed)):.12g}")
