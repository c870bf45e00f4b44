"""The least that preemption could cost on each node, from columns alone, so that few nodes need a trial."""

import math
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from hostler import Index, Ints, Mask, Nodes, NodeView, PodInfo, SnapshotView
from hostler_plugins.preemption.victims import PRIORITY_OFFSET, Cost, size_of, start_time

_MAX_LEVELS = 8
_INT64_SAFE = 2**55


class Priorities(Index):
    """The priorities that placed pods have."""

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._pods: dict[int, int] = {}

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        priority = pod.template.priority
        if count := self._pods.pop(priority, 0) + sign:
            self._pods[priority] = count

    def below(self, priority: float) -> list[int]:
        levels = sorted(self._pods)
        return levels[: bisect_left(levels, priority)]


class LowerBounds:
    """`needs` are the amounts that the filters check, and `levels` the lower priorities, at least one.

    `held` has a line for each of the needs, with what nominated pods hold; or is None if there are none.
    """

    def __init__(
        self, nodes: Nodes, pod: PodInfo, needs: Mapping[str, int], levels: list[int], held: Ints | None
    ) -> None:
        self._nodes, self._pod, self._levels, self._resources = nodes, pod, levels, tuple(needs)
        self._wanted: list[Any] = list(needs.values())  # each a number, or one for each node
        self._lower_rooms: list[tuple[int, Sequence[Ints]]] = []
        self._victims, *self._rooms = self._room(levels[-1])
        if held is not None:
            exact = held if max(self._wanted, default=0) <= _INT64_SAFE else held.astype(object)
            self._wanted = [line + amount for line, amount in zip(exact, self._wanted, strict=True)]

    def shortfall_at(self, row: int) -> dict[str, int]:
        """How much the node lacks of each resource, counting the pods nominated for it."""
        node, shortfall = self._nodes[row], {}
        for name, wanted in zip(self._resources, self._wanted, strict=True):
            if (short := int(_at(wanted, row)) - node.free(name)) > 0:
                shortfall[name] = short
        return shortfall

    def has_victims(self) -> Mask:
        return self._victims > 0

    def still_short(self) -> dict[str, Mask]:
        """For each resource, the nodes that lack it even when every pod of lower priority is gone."""
        return dict(zip(self._resources, map(np.less, self._rooms, self._wanted), strict=True))

    async def catch_up(self, pause: Callable[[], Awaitable[None]]) -> None:
        """Read the other levels' columns one level at a time, as each may have to read every pod."""
        for level in self._levels[:_MAX_LEVELS][len(self._lower_rooms) : -1]:
            await pause()
            self._lower_rooms.append((level, self._room(level)))
        await pause()

    def best_first(self, candidates: Mask) -> Iterator[tuple[int, Cost]]:
        """Each of these rows, with a cost that no eviction on it can beat, in order of that cost.

        The top victim's priority is at least the lowest level whose eviction frees enough.
        """
        for level, (victims, *rooms) in self._lower_rooms:
            if np.count_nonzero(enough := self._with_room(candidates & (victims > 0), rooms)):
                yield from self._ranked(enough, level)
                candidates = candidates ^ enough
        yield from self._ranked(candidates, self._levels[:_MAX_LEVELS][-1])

    def _ranked(self, among: Mask, top: int) -> Iterator[tuple[int, Cost]]:
        # A pod's start is noted only when its node next changes. Until then it reads as later, which is safe.
        highest = self._levels[-1]
        newest = self._nodes.column(("newest", highest), partial(_newest, highest), float, reads_pods=True)
        for count, rows in self._by_fewest_victims(among):
            total = top + PRIORITY_OFFSET + (count - 1) * (self._levels[0] + PRIORITY_OFFSET)
            turn = len(rows) - crc32(self._pod.key.encode()) % len(rows)  # so that ties favour no node
            for row in _highest_first(newest, np.concatenate((rows[turn:], rows[:turn]))):
                yield row, (0, top, total, count, -newest.item(row))

    def _by_fewest_victims(self, among: Mask) -> Iterator[tuple[int, Ints]]:
        """The fewest victims there can be, as if each were as large as the node's largest, and where."""
        resources, highest = self._resources, self._levels[-1]
        key, read = (
            ("room less the largest", resources, highest),
            partial(_room_without_largest, resources, highest),
        )
        rooms = self._nodes.columns(key, read, len(resources), reads_pods=True) if resources else ()
        one_will_do = self._with_room(among, rooms)
        if len(rows := one_will_do.nonzero()[0]):
            yield 1, rows
        rows = (among ^ one_will_do).nonzero()[0]
        counts = np.full(len(rows), 2)
        for name, room, wanted in zip(self._resources, rooms, self._wanted, strict=True):
            free = self._nodes.free(name).take(rows)
            spare = free.astype(object) if np.max(wanted) > _INT64_SAFE else free
            counts = np.maximum(counts, -((spare - _at(wanted, rows)) // (room.take(rows) - free)))
        for count in np.unique(counts).tolist():
            yield count, rows[counts == count]

    def _with_room(self, among: Mask, rooms: Sequence[Ints]) -> Mask:
        for room, wanted in zip(rooms, self._wanted, strict=True):
            among = among & (room >= wanted)
        return among

    def _room(self, level: int) -> Sequence[Ints]:
        key, read = ("room", self._resources, level), partial(_room_without_all, self._resources, level)
        return self._nodes.columns(key, read, 1 + len(self._resources), reads_pods=True)


def freed(nodes: Nodes, resource: str, level: int) -> Ints:
    """What evicting every pod up to that priority would free."""

    def read(node: NodeView) -> int:
        return sum(size_of(pod, resource) for pod in node.pods if pod.template.priority <= level)

    return nodes.column(("freed", resource, level), read, reads_pods=True)


def _at(wanted: Any, rows: int | Ints) -> Any:
    return wanted if isinstance(wanted, int) else wanted[rows]


def _highest_first(values: NDArray[np.float64], rows: Ints) -> Iterator[int]:
    """The first is mostly the only one needed, so the rest are sorted only when asked for."""
    values = values.take(rows)
    yield rows.item(values.argmax())
    yield from rows[np.argsort(-values, kind="stable")[1:]].tolist()


def _room_without_all(resources: tuple[str, ...], level: int, node: NodeView) -> list[int]:
    """How many pods have up to that priority, and what would be free of each resource without them."""
    lower = [pod.template.requests for pod in node.pods if pod.template.priority <= level]
    rooms = [len(lower)]
    for name in resources:
        room = node.free(name)
        for requests in lower:
            room += 1 if name == "pods" else requests.get(name, 0)
        rooms.append(room)
    return rooms


def _room_without_largest(resources: tuple[str, ...], level: int, node: NodeView) -> list[int]:
    lower = [pod.template.requests for pod in node.pods if pod.template.priority <= level]
    rooms = []
    for name in resources:
        largest = 1
        for requests in lower if name != "pods" else ():
            if (amount := requests.get(name, 0)) > largest:
                largest = amount
        rooms.append(node.free(name) + largest)
    return rooms


def _newest(level: int, node: NodeView) -> float:
    return max([start_time(pod) for pod in node.pods if pod.template.priority <= level], default=-math.inf)
