"""The CSIStorageCapacity objects that a driver would publish, as volumes use them up."""

from collections import defaultdict

from msgspec.structs import replace

from hostler.controllers.loop import ControlLoop
from hostler.controllers.writes import update
from hostler.objects import CSIDriver, CSIStorageCapacity, Node, PersistentVolume, Quantity, Selector
from hostler.objects.selector_index import SelectorIndex

_TAKEN_FROM = "hostler/taken-from"


class Capacities:
    def __init__(self, loop: ControlLoop) -> None:
        self._cluster = loop.cluster
        self._by_class: dict[str, SelectorIndex[str]] = defaultdict(SelectorIndex)
        self._pools, self._drivers = loop.follow(CSIStorageCapacity, self._observe), loop.follow(CSIDriver)

    def _observe(self, old: CSIStorageCapacity | None, new: CSIStorageCapacity | None) -> None:
        if old is not None:
            self._by_class[old.storage_class_name].remove(old.key)
        if new is not None:
            self._by_class[new.storage_class_name].add(new.key, Selector.of(new.node_topology))

    async def take(self, volume: PersistentVolume, node: Node | None) -> PersistentVolume | None:
        """Charge a new volume to the roomiest pool near the node, which it then names. None if none has
        room."""
        driver = self._drivers.get(volume.spec.csi.driver if volume.spec.csi else "")
        if node is None or driver is None or not driver.spec.storage_capacity:
            return volume
        near = (
            self._pools[key] for key in self._by_class[volume.storage_class].matching(node.metadata.labels)
        )
        pool = max(near, key=lambda pool: (_room(pool), pool.key), default=None)
        if pool is None or _room(pool) < volume.size_bytes:
            return None
        await self._resize(pool, -volume.size_bytes)
        notes = volume.metadata.annotations | {_TAKEN_FROM: pool.key}
        return replace(volume, metadata=replace(volume.metadata, annotations=notes))

    async def give_back(self, volume: PersistentVolume) -> None:
        if pool := self._pools.get(volume.metadata.annotations.get(_TAKEN_FROM, "")):
            await self._resize(pool, volume.size_bytes)

    async def _resize(self, pool: CSIStorageCapacity, change_bytes: int) -> None:
        """One that gives only the size of its largest volume is never used up."""
        if pool.capacity is not None:
            left, largest = Quantity(pool.capacity.value + change_bytes), pool.maximum_volume_size
            if largest is not None and (largest >= pool.capacity or largest > left):
                largest = left
            await update(self._cluster, pool, replace(pool, capacity=left, maximum_volume_size=largest))


def _room(pool: CSIStorageCapacity) -> int:
    return min(
        (each.value for each in (pool.capacity, pool.maximum_volume_size) if each is not None), default=0
    )
