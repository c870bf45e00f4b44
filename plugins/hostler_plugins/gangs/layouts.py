"""Layouts: a region for the whole gang, and one within it for each pod set."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hostler import PodInfo, SnapshotView

from .declarations import Rules
from .pod_sets import PodSet, pod_set_of
from .regions import Prices, Region, Regions, Scope
from .room import Room, Shape

_MAX_COMBINATIONS = 256
"""With several pod sets, so many regions are looked at."""


class Layout(NamedTuple):
    """Where each shape may go. No more than `holds` members fit so."""

    regions: Mapping[Shape, Region]
    holds: int


class Layouts:
    """`least` is how many members a layout must be able to hold. It may be raised during a search."""

    def __init__(
        self, snapshot: SnapshotView, shapes: list[Shape], rules: Rules, running: Sequence[PodInfo]
    ) -> None:
        self._snapshot, self.least, self.has_skipped = snapshot, 0, False
        self.whole = self._scope(shapes, rules.topology_keys, "".join(rules.preferred_keys[:1]), running)
        self.pod_sets = [
            self._of_pod_set(pod_set, shapes, running)
            for pod_set in dict.fromkeys(shape.pod_set for shape in shapes)
            if pod_set
        ]
        self.pod_sets.sort(key=lambda scope: (not scope.running, not scope.required, -scope.size))
        self._budget = 0

    def _of_pod_set(self, pod_set: PodSet, shapes: list[Shape], running: Sequence[PodInfo]) -> Scope:
        own = [shape for shape in shapes if shape.pod_set == pod_set]
        theirs = [pod for pod in running if pod_set_of(pod.template) == pod_set]
        return self._scope(own, (pod_set.required,) if pod_set.required else (), pod_set.preferred, theirs)

    def _scope(
        self, shapes: list[Shape], required: tuple[str, ...], preferred: str, running: Sequence[PodInfo]
    ) -> Scope:
        waiting = [pod for shape in shapes for pod in shape.pods]
        return Scope(shapes, required, preferred, self._rows(running), self._rows(waiting))

    def _rows(self, pods: Sequence[PodInfo]) -> list[int]:
        records = filter(None, (self._snapshot.placement(pod.uid) for pod in pods))
        return [row for each in records if (row := self._snapshot.row(each.node_name)) is not None]

    def best_first(self, room: Room, least: int, prices: Prices | None = None) -> Iterator[Layout]:
        self.least, self._budget = least, _MAX_COMBINATIONS
        whole = self.whole
        for region in Regions(self._snapshot, whole, None, room, room).best_first(prices):
            if self._is_too_small(region.holds):
                if not prices:  # the rest hold no more
                    return
                continue
            layout = Layout(dict.fromkeys(whole.shapes, region), region.holds)
            yield from self._complete(layout, region, self.pod_sets, whole.size, room, room, prices)

    def _complete(
        self,
        layout: Layout,
        outer: Region,
        scopes: list[Scope],
        most: int,
        room: Room,
        left: Room,
        prices: Prices | None,
    ) -> Iterator[Layout]:
        """`most` counts the members of the remaining `scopes` in full."""
        if not scopes:
            yield layout
            return
        scope, *later = scopes
        for region in Regions(self._snapshot, scope, outer.mask, room, left).best_first(prices):
            holds = most - scope.size + region.holds
            if self._is_too_small(min(holds, layout.holds)):
                if left is room and not prices:
                    return
                continue
            self._budget -= len(self.pod_sets) > 1
            if self._budget < 0:
                self.has_skipped = True
                return
            placed = Layout(
                {**layout.regions, **dict.fromkeys(scope.shapes, region)}, min(holds, layout.holds)
            )
            after = left.after(scope.shapes, region.mask) if later and region.mask is not None else left
            yield from self._complete(placed, outer, later, holds, room, after, prices)

    def _is_too_small(self, holds: int) -> bool:
        self.has_skipped |= holds < self.least
        return holds < self.least
