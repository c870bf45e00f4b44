"""What the two resource scorers share: which resources count, and how much of them the nodes have."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from hostler import Handle, Ints, Mask, Nodes, NodeView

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


class Devices:
    """Extended resources that DynamicResources supplies from a DeviceClass, where a node has none itself."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._is_on = handle, handle.features.has("DRAExtendedResource")

    def might_supply(self, resource: str) -> bool:
        return self._is_on and "/" in resource

    def supply(self, resource: str) -> bool:
        return self._supplier(resource) is not None

    def on_node(self, resource: str, node: NodeView) -> tuple[int, int]:
        """How many the node reaches, and how many of them are in use."""
        snapshot = self._handle.snapshot
        if (count := self._supplier(resource)) is None or (row := snapshot.row(node.name)) is None:
            return 0, 0
        total, in_use = count(snapshot.nodes.take([row]))
        return int(total[0]), int(in_use[0])

    def added(
        self, resource: str, nodes: Nodes, capacity: Capacity, in_use: Floats
    ) -> tuple[Capacity, Floats]:
        """The nodes' own amounts, or their devices' where they have none."""
        if (count := self._supplier(resource)) is None:
            return capacity, in_use
        has_own, (total, taken) = capacity.amounts > 0, count(nodes)
        return _capacity(np.where(has_own, capacity.amounts, total)) or capacity, np.where(
            has_own, in_use, taken
        )

    def _supplier(self, resource: str) -> Callable[[Nodes], tuple[Ints, Ints]] | None:
        for plugin in (
            self._handle.plugins("class_supplying", at="filter") if self.might_supply(resource) else ()
        ):
            if of_class := plugin.class_supplying(resource):
                return partial(plugin.count_devices, of_class)
        return None


def _capacity(whole: Ints) -> Capacity | None:
    if whole.max(initial=0) > EXACT_LIMIT:
        return None
    amounts = whole.astype(float)
    if amounts.all():
        return Capacity(amounts, amounts, None)
    return Capacity(amounts, np.maximum(amounts, 1), amounts > 0)
