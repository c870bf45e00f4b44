"""Which nodes can reach a volume or a pool of storage."""

from collections.abc import Iterable

import numpy as np

from hostler import Ints, Mask, SnapshotView
from hostler.objects import NodeSelector, NodeSelectorTerm, PersistentVolume, Selector

Place = frozenset[Selector]
"""The nodes whose labels match any of the selectors."""

EVERYWHERE: Place = frozenset([Selector()])

_FEW_NODES = 8


def place_of(affinity: NodeSelector | None) -> Place:
    """Kubernetes holds a volume's affinity against a node's labels alone, so ``matchFields`` always holds."""
    if affinity is None:
        return EVERYWHERE
    terms = (term for term in affinity.node_selector_terms if term != NodeSelectorTerm())
    return frozenset(Selector(term.match_expressions) for term in terms)


def home_of(volume: PersistentVolume) -> Place:
    return place_of(volume.spec.node_affinity.required)


def inside(snapshot: SnapshotView, place: Place) -> Mask:
    mask = np.zeros(len(snapshot.nodes), bool)
    for selector in place:
        mask |= snapshot.nodes.matching(selector)
    return mask


class Reachability:
    """The places of many items, as arrays. It holds only until a Node changes.

    `place` numbers each item's place, from 0 to `size`. `places` and `rows` pair each place with each of its
    nodes, so they stay short both for a few zones and for thousands of local disks.
    """

    def __init__(self, snapshot: SnapshotView, items: Iterable[Place]) -> None:
        self._snapshot, self._stamp = snapshot, snapshot.nodes.derived(Reachability, object)
        numbers: dict[Place, int] = {}
        self.place = np.array([numbers.setdefault(place, len(numbers)) for place in items], np.int64)
        self.size = len(numbers)
        rows = [self._rows_of(place) for place in numbers]
        self.places = np.repeat(np.arange(self.size), np.array([len(each) for each in rows], np.int64))
        self.rows = np.concatenate([np.zeros(0, np.int64), *rows])

    @property
    def is_current(self) -> bool:
        return self._snapshot.nodes.derived(Reachability, object) is self._stamp

    def _rows_of(self, place: Place) -> Ints:
        if len(place) == 1:
            (selector,) = place
            for each in selector.requirements:
                if each.operator == "In" and len(each.values) == 1:
                    rows = self._rows_by_value(each.key).get(each.values[0], [])
                    if len(rows) <= _FEW_NODES:
                        nodes = self._snapshot.nodes
                        return np.array([r for r in rows if selector.matches(nodes[r].labels)], np.int64)
        return inside(self._snapshot, place).nonzero()[0]

    def _rows_by_value(self, key: str) -> dict[str | None, list[int]]:
        def build() -> dict[str | None, list[int]]:
            rows: dict[str | None, list[int]] = {}
            for row, node in enumerate(self._snapshot.nodes):
                rows.setdefault(node.labels.get(key), []).append(row)
            return rows

        return self._snapshot.nodes.derived((Reachability, key), build)
