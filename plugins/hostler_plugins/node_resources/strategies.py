"""NodeResourcesFit's three ways to turn a resource's use into a score. Each works on numbers and on
arrays."""

from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from hostler import MAX_SCORE
from hostler_plugins.node_resources.usage import CPU_AND_MEMORY, ResourceWeight


class ShapePoint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    utilization: Annotated[int, msgspec.Meta(ge=0, le=100)]
    score: Annotated[int, msgspec.Meta(ge=0, le=10)]


class Ratio(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    shape: Annotated[tuple[ShapePoint, ...], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("the points of the shape must rise in utilization")

    def score_at(self, utilization: int) -> int:
        points = [(point.utilization, point.score * MAX_SCORE // 10) for point in self.shape]
        for (x0, y0), (x1, y1) in pairwise(points):
            if x0 < utilization <= x1:
                return y0 + int((y1 - y0) * (utilization - x0) / (x1 - x0))  # toward zero, unlike //
        return points[0][1] if utilization <= points[0][0] else points[-1][1]


class ScoringStrategy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[ResourceWeight, ...] = CPU_AND_MEMORY
    requested_to_capacity_ratio: Ratio | None = None

    def __post_init__(self) -> None:
        if (self.type == "RequestedToCapacityRatio") != (self.requested_to_capacity_ratio is not None):
            raise ValueError(
                "requested_to_capacity_ratio goes with the type RequestedToCapacityRatio, and only with it"
            )


class Curve:
    """A strategy, ready to run. With a ratio, resources that score 0 are left out and the mean is rounded."""

    def __init__(self, strategy: ScoringStrategy) -> None:
        ratio = strategy.requested_to_capacity_ratio
        self.prefers_free = strategy.type == "LeastAllocated"
        self.table = np.array([ratio.score_at(percent) for percent in range(101)]) if ratio else None

    def score(self, used: Any, capacity: Any) -> Any:
        """`capacity` is at least 1, and `used` no more than it."""
        percent = (capacity - used if self.prefers_free else used) * MAX_SCORE // capacity
        return percent if self.table is None else self.table[np.asarray(percent, np.int64)]

    def mean(self, total: Any, weights: Any) -> Any:
        return total // weights if self.table is None else (2 * total + weights) // (2 * weights)
