"""How many members nodes could take at most, from columns alone. A trial has the last word."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hostler import Handle, Ints, Mask, PodInfo, PodTemplate
from hostler.objects import to_json

from .pod_sets import PodSet, pod_set_of
from .topology import Domains

_INT64_SAFE = 2**62
_ROUNDING = 1 + 1e-9
"""A domain's amounts are summed as floats, and a bound must not come out too low."""


@dataclass(eq=False)
class Shape:
    """Members that ask for the same. They may only go `among` some nodes, if that is set.

    `asks` are the requests that filters check, and `limit` is the most that other filters allow each node.
    """

    pods: list[PodInfo]
    pod_set: PodSet | None
    among: Mask | None
    asks: dict[str, int]
    limit: Ints

    @property
    def main_resource(self) -> str:
        return max(self.asks, key=lambda name: ("/" in name, name == "cpu", name != "pods"), default="")


def shapes_of(handle: Handle, pods: Sequence[PodInfo], masks: Mapping[PodTemplate, Mask]) -> list[Shape]:
    wishes: dict[int, bytes] = {}
    alike: dict[object, list[PodInfo]] = {}
    for pod in pods:
        template, spec = pod.template, pod.template.spec
        if id(spec) not in wishes:
            placing = spec.node_selector, spec.affinity, spec.tolerations, bool(spec.resource_claims)
            wishes[id(spec)] = to_json([dict(template.requests), template.host_ports, *placing])
        key = wishes[id(spec)], pod_set_of(template), id(masks.get(template))
        alike.setdefault(key, []).append(pod)
    return [_shape(handle, each, masks.get(each[0].template)) for each in alike.values()]


def _shape(handle: Handle, pods: list[PodInfo], among: Mask | None) -> Shape:
    nodes, templates, asks = handle.snapshot.nodes, [pod.template for pod in pods], dict[str, int]()
    limit = np.full(len(nodes), len(pods)) if among is None else among * len(pods)
    for plugin in handle.plugins("most_members", at="filter"):
        if (
            all(map(plugin.applies, set(templates)))
            and (most := plugin.most_members(templates, nodes)) is not None
        ):
            limit = np.minimum(limit, most)
    for fit in handle.plugins("checked_requests", at="filter"):
        asks.update(fit.checked_requests(templates[0]), pods=1)
    asks = {name: min(amount, _INT64_SAFE) for name, amount in asks.items()}
    return Shape(pods, pod_set_of(templates[0]), among, asks, limit)


class Room:
    """What is `free` of each resource on each node. It is a copy, which a change to the snapshot leaves."""

    def __init__(self, free: dict[str, Ints]) -> None:
        self.free = free
        self._slots: dict[Shape, Ints] = {}

    @classmethod
    def of(
        cls, handle: Handle, shapes: Sequence[Shape], freed: Callable[[str], Any] = lambda name: 0
    ) -> "Room":
        names = dict.fromkeys(name for shape in shapes for name in shape.asks)
        return cls({name: np.maximum(handle.snapshot.nodes.free(name) + freed(name), 0) for name in names})

    def slots(self, shape: Shape) -> Ints:
        """For each node, if no other shape came."""
        if shape not in self._slots:
            slots = shape.limit
            for name, amount in shape.asks.items():
                slots = np.minimum(slots, self.free[name] // amount)
            self._slots[shape] = slots.astype(np.int64)
        return self._slots[shape]

    def holds(self, shapes: Sequence[Shape], domains: Domains) -> Ints:
        """For each domain. Unlike members must also fit its sums, the smallest first."""
        ids, size, counts = domains.ids, domains.size, [len(shape.pods) for shape in shapes]
        most = sum(np.minimum(np.bincount(ids, self.slots(s), size), len(s.pods)) for s in shapes)
        for name, free in self.free.items() if shapes[1:] else ():
            asks = np.sort(np.repeat([float(shape.asks.get(name, 0)) for shape in shapes], counts))
            total = np.bincount(ids, free.astype(float), size) * _ROUNDING
            most = np.minimum(most, np.searchsorted(asks.cumsum(), total, "right"))
        return np.asarray(most, np.int64)

    def after(self, shapes: Sequence[Shape], among: Mask) -> "Room":
        """A guess at what is left once these have been placed there."""
        room = self
        for shape in shapes:
            slots = room.slots(shape) * among
            taken = np.clip(len(shape.pods) - (slots.cumsum() - slots), 0, slots)
            room = Room({name: free - taken * shape.asks.get(name, 0) for name, free in room.free.items()})
        return room

    def scarcest(self, shapes: Sequence[Shape]) -> str:
        """The resource that the fewest members could get, or nothing if other filters allow fewer."""
        shape = min(shapes, key=lambda each: self.slots(each).sum() / len(each.pods))
        counts = {
            n: np.minimum(self.free[n] // amount, len(shape.pods)).sum() for n, amount in shape.asks.items()
        }
        name = min(counts, key=counts.__getitem__, default="")
        return name if name and counts[name] <= shape.limit.sum() else ""
