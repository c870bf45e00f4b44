"""Prefers nodes that hold a pod's images already.

An image counts by its size, scaled by the share of nodes that hold it, so that a rare image does not draw
every pod to the few nodes that have it.
"""

import numpy as np

from hostler import EVERY_NODE, MAX_SCORE, Depends, Ints, Nodes, Plugin, PodInfo, PodTemplate
from hostler.objects import PodSpec

LEAST_BYTES = 23 * 2**20
MOST_BYTES_PER_CONTAINER = 1000 * 2**20


class ImageLocality(Plugin):
    depends = Depends(pods=False, reach=EVERY_NODE)

    def signature(self, pod: PodTemplate) -> object:
        return self._images(pod.spec)

    def _images(self, spec: PodSpec) -> tuple[list[str], int]:
        """The images that count, and how many of them raise the ceiling."""
        names = [container.image for container in spec.init_containers + spec.containers]
        features, containers = self.handle.features, len(names)
        if features.has("ImageLocalityCountsVolumes"):
            names += (volume.image.reference for volume in spec.volumes if volume.image)
        tagged = [name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in names]
        return tagged, len(names) if features.has("ImageVolumesRaiseCeiling") else containers

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Ints | int:
        everywhere, (images, count) = self.handle.snapshot.nodes, self._images(pod.spec)
        holders = everywhere.derived("image holders", lambda: _holders(everywhere))
        if not any(image in holders for image in images):
            return 0
        held_bytes = np.zeros(len(everywhere), np.int64)
        for image in images:
            size, rows = holders.get(image, (0, []))
            held_bytes[rows] += int(size * (len(rows) / len(everywhere)))
        most = MOST_BYTES_PER_CONTAINER * count
        above_least: Ints = nodes.narrow(held_bytes).clip(LEAST_BYTES, most) - LEAST_BYTES
        return MAX_SCORE * above_least // (most - LEAST_BYTES)


def _holders(nodes: Nodes) -> dict[str, tuple[int, list[int]]]:
    """For each image, its size on the first node that has it, and the rows of all that do."""
    holders: dict[str, tuple[int, list[int]]] = {}
    for row, view in enumerate(nodes):
        for image in view.node.status.images if view.node else ():
            for name in image.names:
                rows = holders.setdefault(name, (image.size_bytes, []))[1]
                if row not in rows[-1:]:
                    rows.append(row)
    return holders
