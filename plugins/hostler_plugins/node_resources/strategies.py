"""NodeResourcesFit's three ways to turn a resource's use into a score."""

from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from hostler import MAX_SCORE
from hostler_plugins.node_resources.usage import CPU_AND_MEMORY, Capacity, Floats, ResourceWeight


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
        self.table = (
            np.array([ratio.score_at(percent) for percent in range(101)], np.int32) if ratio else None
        )

    def score(self, used: int, capacity: int) -> int:
        """`used` may be more than `capacity`, which is at least 1."""
        if used > capacity:
            used = capacity
        percent = (capacity - used if self.prefers_free else used) * MAX_SCORE // capacity
        return percent if self.table is None else int(self.table[percent])

    def scores(self, used: Floats, capacity: Capacity) -> NDArray[np.int32]:
        """0 for a node that has none of the resource. It overwrites `used`."""
        share = np.subtract(capacity.amounts, used, out=used) if self.prefers_free else used
        share *= MAX_SCORE
        share /= capacity.divisor
        scores = share.astype(np.int32) if self.table is None else self.table.take(share.astype(np.intp))
        return scores if capacity.present is None else scores * capacity.present

    def mean(self, total: Any, weights: Any) -> Any:
        return total // weights if self.table is None else (2 * total + weights) // (2 * weights)
