"""Scores a node by how much of the storage on offer there the pod's claims would use."""

from collections.abc import Sequence

import numpy as np

from hostler import Ints
from hostler_plugins.volumes.available import NONE
from hostler_plugins.volumes.matching import Offer
from hostler_plugins.volumes.pools import MAX_BYTES


def utilization_scores(offers: Sequence[Offer], score_by_percent: Ints) -> Ints:
    """The rounded mean over storage classes. Pools count only on nodes where no existing volume is used."""
    size = len(offers[0].positions)
    uses_existing = np.any([offer.positions != NONE for offer in offers], axis=0)
    total, classes = np.zeros((2, size), np.int64)
    for storage_class in {offer.claim.storage_class for offer in offers}:
        wanted, room, counts = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, bool)
        for offer in (offer for offer in offers if offer.claim.storage_class == storage_class):
            used = offer.positions != NONE
            room[used] += [min(offer.volumes[at].size_bytes, MAX_BYTES) for at in offer.positions[used]] or 0
            if offer.pool_bytes is not None:
                room = np.where(uses_existing, room, offer.pool_bytes)
                used |= ~uses_existing
            wanted += used * min(offer.claim.size_bytes, MAX_BYTES)
            counts |= used
        percent = np.where((wanted > room) | (room <= 0), 100, wanted * 100 // np.maximum(room, 1))
        total += counts * score_by_percent[percent]
        classes += counts
    mean: Ints = (2 * total + classes) // np.maximum(2 * classes, 1)
    return mean
