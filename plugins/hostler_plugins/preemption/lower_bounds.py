"""The least that preemption could cost on each node, from columns alone, so that few nodes need a trial."""

import math
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from zlib import crc32

import numpy as np

from hostler import Index, Ints, Mask, Nodes, NodeView, PodInfo, SnapshotView
from hostler_plugins.preemption.victims import PRIORITY_OFFSET, Cost, start_time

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

    def below(self, priority: int) -> list[int]:
        levels = sorted(self._pods)
        return levels[: bisect_left(levels, priority)]


class LowerBounds:
    """`needs` are the amounts that the filters check, with one of ``pods``. There must be a lower priority.

    `shortfalls` is how much of each every node lacks, counting the pods nominated for it.
    """

    def __init__(
        self, snapshot: SnapshotView, pod: PodInfo, needs: Mapping[str, int], levels: list[int]
    ) -> None:
        self._nodes, self._pod, self._levels = snapshot.nodes, pod, levels
        self.shortfalls = {name: _shortfall(self._nodes.free(name), amount) for name, amount in needs.items()}
        for other in snapshot.nominations:
            row = snapshot.row(other.node_name)
            if row is not None and other.pod.priority >= pod.priority and other.pod.uid != pod.uid:
                for name, shortfall in self.shortfalls.items():
                    shortfall[row] += min(_amount(other.pod, name), _INT64_SAFE)

    def shortfall_at(self, row: int) -> dict[str, int]:
        return {name: int(short[row]) for name, short in self.shortfalls.items() if short[row] > 0}

    async def catch_up(self, levels: list[int], pause: Callable[[], Awaitable[None]]) -> None:
        """Bring these levels' columns up to date one at a time, as each may have to read every pod."""
        for level in levels[:_MAX_LEVELS]:
            for name in dict.fromkeys(["pods", *self.shortfalls]):
                await pause()
                freed(self._nodes, name, level)
        await pause()

    def has_victims(self) -> Mask:
        return freed(self._nodes, "pods", self._levels[-1]) > 0

    def still_short(self) -> dict[str, Mask]:
        """For each resource, the nodes that lack it even when every pod of lower priority is gone."""
        return {
            name: freed(self._nodes, name, self._levels[-1]) < short
            for name, short in self.shortfalls.items()
        }

    def best_first(self, candidates: Mask) -> Iterator[tuple[int, Cost]]:
        """Each of these rows, with a cost that no eviction on it can beat, in order of that cost."""
        nodes, levels = self._nodes, self._levels
        # The least that the top victim's priority can be: the lowest level whose eviction frees enough.
        top = np.full(len(nodes), levels[:_MAX_LEVELS][-1])
        for level in reversed(levels[:_MAX_LEVELS][:-1]):
            enough = freed(self._nodes, "pods", level) > 0
            for name, short in self.shortfalls.items():
                enough &= freed(self._nodes, name, level) >= short
            top[enough] = level
        # The fewest victims there can be: as if each were as large as the node's largest.
        count = np.ones(len(nodes), np.int64)
        for name, short in self.shortfalls.items():
            if np.count_nonzero(short > 0):
                key = "largest", name, levels[-1]
                largest = nodes.column(key, partial(_largest, name, levels[-1]), reads_pods=True)
                count = np.maximum(count, -(-short // largest))
        total = top + PRIORITY_OFFSET + (count - 1) * (levels[0] + PRIORITY_OFFSET)
        # A pod's start is noted only when its node next changes. Until then it reads as later, which is safe.
        newest = nodes.column(("newest", levels[-1]), partial(_newest, levels[-1]), float, reads_pods=True)
        left = candidates.copy()
        while len(rows := left.nonzero()[0]):
            for column in top, total, count:
                values = column.take(rows)
                rows = rows[values == values.min()]
            left[rows] = False
            rows = np.roll(rows, crc32(self._pod.key.encode()) % len(rows))  # so that ties favour no node
            for row in rows[np.argsort(-newest.take(rows), kind="stable")]:
                yield int(row), (0, int(top[row]), int(total[row]), int(count[row]), -float(newest[row]))


def freed(nodes: Nodes, resource: str, level: int) -> Ints:
    """What evicting every pod up to that priority would free."""
    return nodes.column(("freed", resource, level), partial(_sum, resource, level), reads_pods=True)


def _shortfall(free: Ints, amount: int) -> Ints:
    return amount - (free.astype(object) if amount > _INT64_SAFE else free)


def _amount(pod: PodInfo, resource: str) -> int:
    return 1 if resource == "pods" else pod.template.requests.get(resource, 0)


def _amounts(resource: str, level: int, node: NodeView) -> list[int]:
    lower = [pod.template for pod in node.pods if pod.template.priority <= level]
    return [1] * len(lower) if resource == "pods" else [pod.requests.get(resource, 0) for pod in lower]


def _sum(resource: str, level: int, node: NodeView) -> int:
    return sum(_amounts(resource, level, node))


def _largest(resource: str, level: int, node: NodeView) -> int:
    return max([1, *_amounts(resource, level, node)])


def _newest(level: int, node: NodeView) -> float:
    return max([start_time(pod) for pod in node.pods if pod.template.priority <= level], default=-math.inf)
