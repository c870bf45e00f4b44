"""The room for new volumes that CSI drivers publish."""

from collections.abc import Collection

import numpy as np

from hostler import Index, Ints, SnapshotView
from hostler.objects import CSIStorageCapacity, Object, Quantity, Selector
from hostler_plugins.volumes.topology import Reachability

MAX_BYTES = 2**55
"""Sizes are capped here, where a percentage of one still fits in 64 bits."""


class _Table:
    def __init__(self, snapshot: SnapshotView, pools: Collection[CSIStorageCapacity]) -> None:
        self.reach = Reachability(snapshot, (frozenset([Selector.of(pool.node_topology)]) for pool in pools))
        self._positions = {pool.key: position for position, pool in enumerate(pools)}
        self.largest_volume, self.capacity = np.zeros((2, len(pools)), np.int64)
        for pool in pools:
            self.update(pool)

    def update(self, pool: CSIStorageCapacity) -> None:
        position = self._positions[pool.key]
        self.largest_volume[position] = _first_given(pool.maximum_volume_size, pool.capacity)
        self.capacity[position] = _first_given(pool.capacity, pool.maximum_volume_size)


def _first_given(*sizes: Quantity | None) -> int:
    return next((min(size.value, MAX_BYTES) for size in sizes if size is not None), -1)


class Pools(Index):
    """A driver's news of its free space costs a constant. A new pool or node rebuilds its class's table."""

    kinds = (CSIStorageCapacity,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._pools: dict[str, dict[str, CSIStorageCapacity]] = {}
        self._tables: dict[str, _Table] = {}

    def roomiest(self, storage_class: str, size_bytes: int) -> Ints:
        """For each node, the capacity of the largest pool that can make such a volume, or else -1."""
        best = np.full(len(self.snapshot.nodes), -1)
        if storage_class not in self._pools:
            return best
        table = self._tables.get(storage_class)
        if table is None or not table.reach.is_current:
            table = self._tables[storage_class] = _Table(self.snapshot, self._pools[storage_class].values())
        reach, enough = table.reach, table.largest_volume >= min(size_bytes, MAX_BYTES)
        by_place = np.full(reach.size, -1)
        np.maximum.at(by_place, reach.place[enough], table.capacity[enough])
        np.maximum.at(best, reach.rows, by_place[reach.places])
        return best

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if (
            isinstance(old, CSIStorageCapacity)
            and isinstance(new, CSIStorageCapacity)
            and (old.storage_class_name, old.node_topology) == (new.storage_class_name, new.node_topology)
        ):
            self._pools[new.storage_class_name][new.key] = new
            if table := self._tables.get(new.storage_class_name):
                table.update(new)
            return
        if isinstance(old, CSIStorageCapacity):
            self._tables.pop(old.storage_class_name, None)
            del self._pools[old.storage_class_name][old.key]
            if not self._pools[old.storage_class_name]:
                del self._pools[old.storage_class_name]
        if isinstance(new, CSIStorageCapacity):
            self._tables.pop(new.storage_class_name, None)
            self._pools.setdefault(new.storage_class_name, {})[new.key] = new
