"""The existing volumes that a claim could be bound to, and the one that it would get on each node."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hostler import Index, Ints, Mask, SnapshotView
from hostler.objects import Object, PersistentVolume, PersistentVolumeClaim, Selector
from hostler_plugins.volumes.topology import Reachability, home_of

NONE = np.iinfo(np.int64).max
"""In place of a volume's position. It sorts after them all."""


class ClassVolumes:
    """The volumes of one class that were free when it was built, smallest first."""

    def __init__(self, snapshot: SnapshotView, volumes: Iterable[PersistentVolume]) -> None:
        self._snapshot = snapshot
        self.volumes = sorted(volumes, key=lambda volume: (volume.size_bytes, volume.name))
        self.reach = Reachability(snapshot, map(home_of, self.volumes))
        self.sizes = [volume.size_bytes for volume in self.volumes]
        self._positions = {volume.name: position for position, volume in enumerate(self.volumes)}
        self._free = np.ones(len(self.volumes), bool)
        sorts: dict[object, tuple[int, PersistentVolume]] = {}
        self._sort = np.array(
            [sorts.setdefault(_sort_of(volume), (len(sorts), volume))[0] for volume in self.volumes], np.int64
        )
        self._samples = [sample for _, sample in sorts.values()]
        self._selected: dict[Selector, Mask] = {}

    def take(self, name: str) -> None:
        self._free[self._positions[name]] = False

    def put_back(self, volume: PersistentVolume) -> bool:
        """False if there is no slot for the volume as it is now."""
        position = self._positions.get(volume.name)
        if position is None or _essence(self.volumes[position]) != _essence(volume):
            return False
        self.volumes[position], self._free[position] = volume, True
        return True

    def smallest(self, claim: PersistentVolumeClaim, taken: Sequence[Ints]) -> Ints:
        """For each node, the position of the smallest volume that suits the claim and is not in `taken`."""
        reach, best = self.reach, np.full(len(self._snapshot.nodes), NONE)
        usable = self._free & np.array([each.serves(claim) for each in self._samples], bool)[self._sort]
        usable[: bisect_left(self.sizes, claim.size_bytes)] = False
        if claim.spec.selector:
            usable &= self._matching(Selector.of(claim.spec.selector))
        left = usable.nonzero()[0]
        for _ in range(len(taken) + 1):  # earlier claims took at most that many from any one place
            first = np.full(reach.size, NONE)
            np.minimum.at(first, reach.place[left], left)
            offered = first[reach.places]
            for earlier in taken:
                offered[offered == earlier[reach.rows]] = NONE
            np.minimum.at(best, reach.rows, offered)
            left = left[left != first[reach.place[left]]]
        return best

    def _matching(self, selector: Selector) -> Mask:
        if selector not in self._selected:
            if len(self._selected) >= 64:
                self._selected.clear()
            matches = [selector.matches(volume.metadata.labels) for volume in self.volumes]
            self._selected[selector] = np.array(matches, bool)
        return self._selected[selector]


def _sort_of(volume: PersistentVolume) -> object:
    return volume.spec.access_modes, volume.spec.volume_mode, volume.spec.volume_attributes_class_name


def _essence(volume: PersistentVolume) -> object:
    return volume.spec, volume.metadata.labels


class AvailableVolumes(Index):
    """Taking a volume and giving it back cost a constant. A new free volume or node rebuilds a class."""

    kinds = (PersistentVolume,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._free: dict[str, dict[str, PersistentVolume]] = {}
        self._promised: dict[tuple[str, str], dict[str, PersistentVolume]] = {}
        self._by_class: dict[str, ClassVolumes] = {}

    def in_class(self, storage_class: str) -> ClassVolumes | None:
        """None if the class has no free volume."""
        if storage_class not in self._free:
            return None
        free = self._by_class.get(storage_class)
        if free is None or not free.reach.is_current:
            free = self._by_class[storage_class] = ClassVolumes(
                self.snapshot, self._free[storage_class].values()
            )
        return free

    def promised_to(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        """The volume whose ``claimRef`` names the claim, which can then have no other."""
        for _, volume in sorted(self._promised.get((claim.storage_class, claim.key), {}).items()):
            if (
                volume.is_promised_to(claim)
                and volume.holds(claim)
                and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
                and not volume.metadata.deletion_timestamp
            ):
                return volume
        return None

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old, PersistentVolume):
            if old.spec.claim_ref:
                _unfile(self._promised, (old.storage_class, old.spec.claim_ref.key), old.name)
            elif old.is_free:
                _unfile(self._free, old.storage_class, old.name)
                if free := self._by_class.get(old.storage_class):
                    free.take(old.name)
        if isinstance(new, PersistentVolume):
            if new.spec.claim_ref:
                self._promised.setdefault((new.storage_class, new.spec.claim_ref.key), {})[new.name] = new
            elif new.is_free:
                self._free.setdefault(new.storage_class, {})[new.name] = new
                if (free := self._by_class.get(new.storage_class)) and not free.put_back(new):
                    del self._by_class[new.storage_class]


def _unfile(files: dict[Any, dict[str, PersistentVolume]], key: object, name: str) -> None:
    del files[key][name]
    if not files[key]:
        del files[key]
