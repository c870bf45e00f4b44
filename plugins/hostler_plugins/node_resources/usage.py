"""What the two resource scorers share: which resources count, and how much of them the nodes have."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from hostler import Ints, Mask, Nodes

Floats = NDArray[np.float64]

BASIC = ("cpu", "memory", "ephemeral-storage")

EXACT_LIMIT = 2**46
"""Floats divide several times as fast as integers. Up to this capacity they hold every step of a percentage
exactly, and the quotient has the same whole part."""


class ResourceWeight(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1


CPU_AND_MEMORY = (ResourceWeight("cpu"), ResourceWeight("memory"))


def scored(resources: Iterable[ResourceWeight], requests: Mapping[str, int]) -> list[tuple[str, int, int]]:
    """Each resource's name, weight and request. Others than the basic ones count only if the pod asks for
    them."""
    return [
        (resource.name, resource.weight, requests.get(resource.name, 0))
        for resource in resources
        if resource.name in BASIC or (requests.get(resource.name) and resource.name != "pods")
    ]


class Capacity(msgspec.Struct, frozen=True):
    """One resource on some nodes. The `divisor` is 1 where there is none. `present` is None if all have."""

    amounts: Floats
    divisor: Floats
    present: Mask | None

    def used(self, before: Floats, request: int) -> Floats:
        """What would be in use with the pod added, up to the capacity."""
        used: Floats = before + float(min(request, EXACT_LIMIT))
        return np.minimum(used, self.amounts, out=used)


def capacity_of(nodes: Nodes, resource: str) -> Capacity | None:
    """None if some node has more than `EXACT_LIMIT`."""
    return nodes.derived(("capacity", resource), lambda: _capacity(nodes.allocatable(resource)))


def _capacity(whole: Ints) -> Capacity | None:
    if whole.max(initial=0) > EXACT_LIMIT:
        return None
    amounts = whole.astype(float)
    if amounts.all():
        return Capacity(amounts, amounts, None)
    return Capacity(amounts, np.maximum(amounts, 1), amounts > 0)
