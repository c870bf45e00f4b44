"""Topology domains: the nodes that share a level's label, and those of the wider levels above it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hostler import Ints, NodeView, SnapshotView
from hostler.objects import Topology


class Domains(NamedTuple):
    """`ids` has each node's domain, or 0 if it is in none. `by_name` has each domain's rank by name."""

    ids: Ints
    by_name: Ints

    @property
    def size(self) -> int:
        return len(self.by_name)


def levels_from(snapshot: SnapshotView, key: str) -> list[str]:
    """That level and the wider ones, narrowest first. Of several Topologies, the one on most nodes counts."""
    chains = []
    for _, topology in sorted(snapshot.all(Topology).items()):
        labels = [level.node_label for level in topology.spec.levels]
        if key in labels:
            chains.append(labels[labels.index(key) :: -1])

    def node_count(chain: list[str]) -> int:
        return int(np.logical_and.reduce([snapshot.nodes.label(label).ids > 0 for label in chain]).sum())

    return max(chains, key=node_count) if chains[1:] else chains[0] if chains else [key]


def domains_of(snapshot: SnapshotView, keys: Sequence[str]) -> Domains:
    """The nodes that share all of these levels. With none, every node is in one domain."""
    nodes, needed = snapshot.nodes, frozenset(keys)
    labels = tuple(dict.fromkeys(label for key in keys for label in reversed(levels_from(snapshot, key))))

    def read(node: NodeView) -> tuple[str, ...] | None:
        return tuple(node.labels.get(label, "") for label in labels) if needed <= node.labels.keys() else None

    def build() -> Domains:
        column = nodes.categories(("gang domain", needed, labels), read)
        names = [value or () for value in column.values]
        return Domains(column.ids, np.argsort(sorted(range(len(names)), key=names.__getitem__)))

    return nodes.derived(("gang domains", needed, labels), build)
