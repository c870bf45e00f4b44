"""The room that evictions could make at most, and a guess at what they would cost in each domain."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hostler import Handle, Ints
from hostler.objects import ResourceClaim

from .room import Room, Shape
from .topology import Domains

_MAX_CEILINGS = 8
_BELOW_ALL = -(2**31)


class Evictable:
    """Victims have a priority below one of the `ceilings`. `room` is None if preemption could do nothing."""

    def __init__(
        self, handle: Handle, shapes: list[Shape], free: Room, ceilings: list[int], needed: int
    ) -> None:
        self._free, self._needed = free, needed
        nodes, plugins = handle.snapshot.nodes, handle.plugins("post_filter", at="post_filter")

        def freed(ceiling: int, resource: str) -> Any:
            if all(hasattr(plugin, "could_free") for plugin in plugins):
                return sum(plugin.could_free(ceiling, resource) for plugin in plugins)
            return nodes.allocatable(resource) - nodes.free(resource)

        # With no victim, a plugin may still give up a claim that ties a member to the wrong nodes.
        has_other_means = not all(hasattr(plugin, "could_free") for plugin in plugins) or bool(
            handle.snapshot.all(ResourceClaim)
        )
        ceilings = [*ceilings[:-1][: _MAX_CEILINGS - 1], *ceilings[-1:]] or [_BELOW_ALL] * has_other_means
        self._levels = [
            (Room.of(handle, shapes, partial(freed, each)), freed(each, "pods")) for each in ceilings
        ]
        self.room = self._levels[-1][0] if self._levels else None

    def prices(self, shapes: Sequence[Shape], domains: Domains) -> list[Any]:
        """For each domain, the first ceiling that could do, and about how many victims that would take."""
        wanted = min(self._needed, sum(len(shape.pods) for shape in shapes))
        lacking = np.maximum(wanted - self._free.holds(shapes, domains), 0)
        levels, victims = np.full(domains.size, len(self._levels)), np.zeros(domains.size)
        for level, (room, pod_counts) in reversed(list(enumerate(self._levels))):
            gain: Ints = np.sum([room.slots(shape) - self._free.slots(shape) for shape in shapes], axis=0)
            gains = np.bincount(domains.ids, gain, domains.size)
            losses = np.bincount(domains.ids, (gain > 0) * pod_counts, domains.size)
            will_do = room.holds(shapes, domains) >= wanted
            levels[will_do], victims[will_do] = level, (lacking * losses / np.maximum(gains, 1))[will_do]
        return [levels, victims]
