"""What the two resource scorers share: which resources count, and how full a pod would leave them."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec
import numpy as np

from hostler import Ints

BASIC = ("cpu", "memory", "ephemeral-storage")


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


def used_after(requested: Ints, request: int, capacity: Ints) -> Ints:
    """What would be in use with the pod added, up to the capacity."""
    if request > 2**55:  # int64 could overflow, so work in Python's integers
        requested = requested.astype(object)
    used: Ints = np.minimum(requested + request, capacity)
    return used
