"""The movable pods of each node, and what their sizes say about the cost of making room. Nodes go by row."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from hostler.objects import ResourceClaim
from hostler.planning.defragment.units import Unit
from hostler.planning.packing import Floats, Packer
from hostler.planning.sandbox import Sandbox
from hostler.snapshot.pod_info import PodInfo

_MAX_SLOTS = 128
"""How many like pods one node is considered for."""


class Occupancy:
    """`free` is by node and resource. Whoever changes the store must then call `refresh`."""

    def __init__(self, sandbox: Sandbox, packer: Packer, movable: Sequence[Unit]) -> None:
        self._store, self._packer = sandbox.store, packer
        self._units: list[dict[Unit, list[PodInfo]]] = [{} for _ in self._store.nodes]
        self.device_holders = np.zeros(len(self._units), np.int64)
        for unit in movable:
            for pod in unit.pods:
                self._units[self.row_of(pod)].setdefault(unit, []).append(pod)
                self.device_holders[self.row_of(pod)] += self.device_count(pod) > 0
        self.lifted: set[Unit] = set()
        most = max(sum(map(len, units.values())) for units in self._units)
        # For each node, number of pods and resource: the most that the leaving of so many pods could free.
        self._relief = np.zeros((len(self._units), most + 1, len(packer.resources)))
        self._changed_rows: list[int] = []
        self._bounds: dict[tuple[bytes, int], tuple[Floats, int]] = {}
        self.refresh(range(len(self._units)))

    def row_of(self, pod: PodInfo) -> int:
        row = self._store.row(pod.spec.node_name)
        assert row is not None
        return row

    def device_count(self, pod: PodInfo) -> int:
        """How many it has been allocated."""
        if not self._store.all(ResourceClaim):
            return 0
        extended = self._store.get(ResourceClaim, pod.pod.sibling_key(pod.pod.extended_claim_name()))
        claims = *self._store.claims_of(pod), *filter(None, [extended])
        return sum(len(each.devices.results) for claim in claims if (each := claim.status.allocation))

    def on(self, row: int) -> dict[Unit, list[PodInfo]]:
        """The units that are still there, each with those of its pods that are."""
        return {unit: pods for unit, pods in self._units[row].items() if unit not in self.lifted}

    def refresh(self, rows: Iterable[int]) -> None:
        self.free: Floats = self._packer.free().T
        for row in rows:
            self._changed_rows.append(row)
            relief = self._relief[row]
            relief[:] = 0
            if sizes := [self._packer.size(pod) for pods in self.on(row).values() for pod in pods]:
                relief[1 : len(sizes) + 1] = np.sort(sizes, axis=0)[::-1]
                relief.cumsum(axis=0, out=relief)

    def least_moves(self, size: Floats, count: int) -> Floats:
        """For each node, the least moves that make room for 1, 2, ... pods of this size, or infinity. It has
        columns for `count` pods, or for as many as any node could hold."""
        key = size.tobytes(), min(_MAX_SLOTS, 1 << (count - 1).bit_length())
        if key in self._bounds:
            bounds, seen = self._bounds[key]
            rows = np.array(self._changed_rows[seen:], np.int64)
        else:
            bounds, rows = np.empty((len(self.free), key[1])), np.arange(len(self.free))
        self._bounds[key] = bounds, len(self._changed_rows)
        bounds[rows] = math.inf
        for slot in range(key[1]):
            shortfall = (slot + 1) * size - self.free[rows]
            moves = (self._relief[rows] < shortfall[:, None]).sum(axis=1).max(axis=1, initial=0)
            is_possible = moves < self._relief.shape[1]
            if not len(rows := rows[is_possible]):
                break
            bounds[rows, slot] = moves[is_possible]
        return bounds[:, :count]

    def could_hold(self, pods: Iterable[PodInfo]) -> bool:
        """False if, for some size, the free room has fewer places than there are pods at least as large."""
        if not (listed := [self._packer.size(pod) for pod in pods]):
            return True
        sizes = np.array(listed)
        for size in {each.tobytes(): each for each in listed}.values():
            places = (self.free[:, size > 0] // size[size > 0]).min(axis=1, initial=len(sizes)).sum()
            if places < (sizes >= size).all(axis=1).sum():
                return False
        return True


def place_prices(least_moves: Floats) -> Floats:
    """A node's n-th place has the lowest mean cost of n or more, so its first n never cost too much."""
    means = least_moves / np.arange(1, least_moves.shape[1] + 1)
    return np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]


def least_total(least_moves: Floats, count: int) -> float:
    """No fewer moves make room for `count` like pods on these nodes."""
    if len(prices := place_prices(least_moves).ravel()) < count:
        return math.inf
    return float(np.ceil(np.partition(prices, count - 1)[:count].sum() - 1e-9))
