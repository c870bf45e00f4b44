"""Placing members within one layout, each on its best node."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hostler import GroupTrial, Ints, Mask, PodInfo, SnapshotView

from .layouts import Layout
from .room import Room, Shape

Member = tuple[PodInfo, Shape]
Unit = Sequence[PodInfo]
"""Victims that go together."""


class Arrangement(NamedTuple):
    """The `rows` of the members that fit, in the order placed, and why the first that did not."""

    layout: Layout
    rows: dict[PodInfo, int]
    refusal: str = ""
    victims: Sequence[PodInfo] = ()


def mask_of(layout: Layout, shape: Shape) -> Mask | None:
    region, own = layout.regions[shape].mask, shape.among
    return own if region is None else region if own is None else region & own


class Arranger:
    """Each try starts on a clear trial. `work` counts the placements tried."""

    def __init__(
        self,
        snapshot: SnapshotView,
        trial: GroupTrial,
        pods: Sequence[PodInfo],
        shapes: list[Shape],
        room: Room,
    ) -> None:
        self.snapshot, self.trial, self.shapes, self.room, self.work = snapshot, trial, shapes, room, 0
        shape_of = {pod: shape for shape in shapes for pod in shape.pods}
        self._nominated = {pod for pod in pods if snapshot.placement(pod.uid)}
        self.members = sorted(
            ((pod, shape_of[pod]) for pod in pods), key=lambda m: m[0] not in self._nominated
        )
        self.standing: Arrangement | None = None
        """The one that the trial holds now."""

    def slots(self, layout: Layout, shape: Shape) -> Ints:
        mask = mask_of(layout, shape)
        return self.room.slots(shape) if mask is None else self.room.slots(shape) * mask

    def orders(self, layout: Layout) -> Iterator[list[Member]]:
        """Unlike members go hardest first; or else as queued, or easiest first, of which more may fit."""
        if len(self.shapes) == 1:
            yield self.members
            return
        hardest = self.hardest_first(layout)
        orders = [self.members, hardest] if self._nominated else [hardest, self.members]
        orders.append(hardest[::-1])
        yield from (order for number, order in enumerate(orders) if order not in orders[:number])

    def hardest_first(self, layout: Layout) -> list[Member]:
        """By the fewest nodes to choose from, and then by size. Those that need a neighbour go last."""

        def ease(shape: Shape) -> tuple[bool, int, float]:
            size = max((amount / max(largest[name], 1) for name, amount in shape.asks.items()), default=0)
            needs_neighbour = bool(shape.pods[0].spec.affinity.pod_affinity.required)
            return needs_neighbour, int(np.count_nonzero(self.slots(layout, shape))), -size

        largest = {name: free.max(initial=0) for name, free in self.room.free.items()}
        rank = {shape: number for number, shape in enumerate(sorted(self.shapes, key=ease))}
        return sorted(self.members, key=lambda member: rank[member[1]])

    async def place(
        self,
        layout: Layout,
        order: list[Member],
        least: int,
        *,
        evicting: Sequence[Unit] = (),
        preempt: bool = False,
    ) -> Arrangement:
        """It stops once too few are left to make up `least`. Members beyond that number evict nobody."""
        self.start(evicting)
        return await self.go_on(layout, order, {}, least, preempt)

    def start(self, evicting: Sequence[Unit] = ()) -> None:
        self.trial.clear()
        self.standing = None
        for unit in evicting:
            self.trial.evict(unit)

    async def go_on(
        self, layout: Layout, order: list[Member], rows: dict[PodInfo, int], least: int, preempt: bool = False
    ) -> Arrangement:
        """Place those that have no row yet."""
        first_refusal, left = "", [member for member in order if member[0] not in rows]
        masks = {shape: mask_of(layout, shape) for shape in self.shapes}
        parts = {shape: list(layout.regions[shape].parts)[::-1] for shape in self.shapes}
        for tried, (pod, shape) in enumerate(left, 1):
            self.work += 1
            refusal = None
            if not await self._place_in_parts(pod, masks[shape], layout.regions[shape].narrow, parts[shape]):
                refusal = await self.trial.place(pod, masks[shape], preempt=preempt and len(rows) < least)
            if refusal is None and (record := self.snapshot.placement(pod.uid)):
                rows[pod] = self.snapshot.row(record.node_name) or 0
            first_refusal = first_refusal or refusal or ""
            if len(rows) + len(left) - tried < least:
                break
        self.standing = Arrangement(layout, rows, first_refusal, self.trial.evicted())
        return self.standing

    async def _place_in_parts(
        self, pod: PodInfo, mask: Mask | None, narrow: Ints | None, parts: list[int]
    ) -> bool:
        """Fill the last of these narrow domains, and drop it once it is full."""
        while parts and mask is not None and pod not in self._nominated:
            if await self.trial.place(pod, mask & (narrow == parts[-1])) is None:
                return True
            parts.pop()
        return False

    async def place_at(self, pod: PodInfo, row: int) -> bool:
        self.work += 1
        only = np.zeros(len(self.snapshot.nodes), bool)
        only[row] = True
        return await self.trial.place(pod, only) is None

    async def restore(self, earlier: Arrangement, evicting: Sequence[Unit] = ()) -> Arrangement:
        """Have the trial hold it again. A plugin may have changed its mind, so count the result."""
        if earlier is self.standing:
            return earlier
        self.start(evicting)
        rows = {pod: row for pod, row in earlier.rows.items() if await self.place_at(pod, row)}
        return await self.go_on(earlier.layout, self.members, rows, 0)
