"""What would become of a pod's claims on each node, worked out for all nodes at once.

A claim that waits for its pod gets the smallest existing volume that the node can reach, smaller claims
choosing first. Failing that, its class must be able to make a volume there.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hostler import Index, Ints, Mask, SnapshotView, Status, Tally
from hostler.objects import (
    CSIDriver,
    CSINode,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from hostler_plugins.volumes.available import NONE, AvailableVolumes
from hostler_plugins.volumes.in_tree import COUNTED_PLUGINS, has_migrated, migrated_affinity
from hostler_plugins.volumes.pools import Pools
from hostler_plugins.volumes.topology import home_of, inside, place_of

OUT_OF_REACH = Status.unresolvable("node(s) didn't match PersistentVolume's node affinity")
NO_VOLUME = Status.unresolvable("node(s) didn't find available persistent volumes to bind")
NO_SPACE = Status.unresolvable("node(s) did not have enough free storage")
VOLUME_GONE = Status.unresolvable("node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)")


class Offer(NamedTuple):
    """For each node, the position in `volumes` of the claim's volume, or `NONE` where one must be made.

    `pool_bytes` is the room for that, if the driver publishes it.
    """

    claim: PersistentVolumeClaim
    volumes: Sequence[PersistentVolume]
    positions: Ints
    pool_bytes: Ints | None = None

    def volume_at(self, row: int) -> PersistentVolume | None:
        return None if self.positions[row] == NONE else self.volumes[self.positions[row]]


class Matches(NamedTuple):
    rejections: dict[Status, Mask]
    offers: list[Offer]


def match_claims(
    snapshot: SnapshotView,
    bound: Sequence[PersistentVolumeClaim],
    waiting: Sequence[tuple[PersistentVolumeClaim, StorageClass]],
) -> Matches:
    rejections, offers = _of_bound(snapshot, bound), list[Offer]()
    if not waiting:
        return Matches(rejections, offers)
    undecided = np.ones(len(snapshot.nodes), bool)
    for claim, _ in waiting:
        if claim.selected_node is not None:
            undecided &= snapshot.nodes.names().is_in([claim.selected_node])
    no_volume, no_space = ~undecided, np.zeros_like(undecided)
    classes = {claim.key: storage_class for claim, storage_class in waiting}
    for offer in _existing(snapshot, [claim for claim, _ in waiting]):
        storage_class, must_make = classes[offer.claim.key], undecided & (offer.positions == NONE)
        if must_make.any():
            no_volume |= must_make & ~_can_make(snapshot, storage_class)
            driver = snapshot.get(CSIDriver, storage_class.provisioner)
            if driver and driver.spec.storage_capacity:
                pool_bytes = snapshot.index(Pools).roomiest(storage_class.name, offer.claim.size_bytes)
                no_space |= must_make & ~no_volume & (pool_bytes < 0)
                offer = offer._replace(pool_bytes=pool_bytes)
            undecided &= ~(no_volume | no_space)  # a node counts under the first claim that fails on it
        offers.append(offer)
    return Matches({**rejections, NO_VOLUME: no_volume, NO_SPACE: no_space}, offers)


def _of_bound(snapshot: SnapshotView, claims: Sequence[PersistentVolumeClaim]) -> dict[Status, Mask]:
    reached = np.ones(len(snapshot.nodes), bool)
    for claim in claims:
        volume = snapshot.get(PersistentVolume, claim.spec.volume_name)
        if volume is None:
            return {OUT_OF_REACH: ~reached, VOLUME_GONE: reached}
        near = inside(snapshot, home_of(volume))
        if translated := migrated_affinity(volume):
            migrated = snapshot.index(_Migrations).tallies[translated[0]].by_row() > 0
            near = np.where(migrated, inside(snapshot, place_of(translated[1])), near)
        reached &= near
    return {OUT_OF_REACH: ~reached}


def _existing(snapshot: SnapshotView, claims: Sequence[PersistentVolumeClaim]) -> Iterator[Offer]:
    """A claim that has a selected node is being provisioned already, and takes no existing volume.

    As in kube-scheduler, a claim that the pod lists twice must find room twice.
    """
    available, nowhere = snapshot.index(AvailableVolumes), np.full(len(snapshot.nodes), NONE)
    taken: dict[str, list[Ints]] = {}
    served: set[str] = set()
    yield from (Offer(claim, (), nowhere) for claim in claims if claim.selected_node is not None)
    for claim in sorted((c for c in claims if c.selected_node is None), key=lambda claim: claim.size_bytes):
        if claim.key not in served and (promised := available.promised_to(claim)):
            served.add(claim.key)
            yield Offer(claim, [promised], np.where(inside(snapshot, home_of(promised)), 0, NONE))
        elif free := available.in_class(claim.storage_class):
            earlier = taken.setdefault(claim.storage_class, [])
            earlier.append(free.smallest(claim, earlier))
            yield Offer(claim, free.volumes, earlier[-1])
        else:
            yield Offer(claim, (), nowhere)


def _can_make(snapshot: SnapshotView, storage_class: StorageClass) -> Mask:
    if not storage_class.provisions:
        return np.zeros(len(snapshot.nodes), bool)
    return inside(snapshot, place_of(storage_class.topology))


class _Migrations(Index):
    """For each in-tree plugin, 1 on the nodes that hand its disks to a CSI driver."""

    kinds = (CSINode,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.tallies = {plugin: Tally(snapshot) for plugin in COUNTED_PLUGINS}

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        for csi_node, sign in (old, -1), (new, 1):
            for plugin, tally in self.tallies.items():
                if isinstance(csi_node, CSINode) and has_migrated(csi_node, plugin):
                    tally.add(csi_node.name, sign)
