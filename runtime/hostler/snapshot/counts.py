"""How many pods that match a selector are on each node, and in each topology domain."""

from collections.abc import Collection
from typing import Protocol
from weakref import WeakSet

import msgspec
import numpy as np

from hostler.objects import Selector
from hostler.objects.selector_index import SelectorIndex
from hostler.snapshot.nodes import Categories, Nodes
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.table import Ints

_MAX_GROUPINGS = 16


class HasNodes(Protocol):
    """Any `SnapshotView`."""

    nodes: Nodes


class Tally:
    """A number for each node name, and its sums by row or by domain, which each change keeps current.

    `snapshot` is a `SnapshotView`.
    """

    __slots__ = ("_everywhere", "_sums", "_table", "_version", "on_node")

    def __init__(self, snapshot: HasNodes) -> None:
        self._table, self._everywhere = snapshot.nodes._table, snapshot.nodes
        self._version = -1
        self._sums: dict[Categories[str] | None, Ints] = {}
        self.on_node: dict[str, int] = {}

    def add(self, node_name: str, amount: int) -> None:
        if total := self.on_node.pop(node_name, 0) + amount:
            self.on_node[node_name] = total
        row = self._table.row_of.get(node_name)
        if row is not None and self._version == self._table.node_changes.version:
            for domains, sums in self._sums.items():
                sums[row if domains is None else domains.ids[row]] += amount

    def by_row(self) -> Ints:
        """The number on each of the snapshot's nodes. Do not change the array."""
        if self._version != self._table.node_changes.version:
            row_of, per_row = self._table.row_of, np.zeros(len(self._table.views), np.int64)
            present = self.on_node.keys() & row_of.keys()
            per_row[[row_of[name] for name in present]] = [self.on_node[name] for name in present]
            self._sums, self._version = {None: per_row}, self._table.node_changes.version
        return self._sums[None]

    def by_domain(self, domains: Categories[str]) -> Ints:
        """The sum for each code of a column over all nodes; entry 0 is for nodes in no domain.

        Pass the same object each time (see `Nodes.derived`), and do not change the array.
        """
        per_row = self.by_row()
        sums = self._sums.get(domains)
        if sums is None:
            if len(self._sums) > _MAX_GROUPINGS:
                self._sums = {None: per_row}
            sums = self._sums[domains] = np.bincount(domains.ids, per_row, domains.size).astype(np.int64)
        return sums

    def around(self, nodes: Nodes, topology_key: str) -> Ints:
        """For each node, the sum over its domain; 0 if it lacks the label. Do not change the array."""
        everywhere = self._everywhere
        domains = everywhere.derived(
            ("shared", topology_key), lambda: _shared(everywhere.label(topology_key))
        )
        if domains is None:
            return nodes.narrow(self.by_row())
        sums = self.by_domain(domains).copy()
        sums[0] = 0
        return sums.take(nodes.label(topology_key).ids)


def _shared(domains: Categories[str]) -> Categories[str] | None:
    """None if each node is a domain of its own."""
    members = np.bincount(domains.ids, minlength=1)
    return None if members[0] == 0 and members.max() <= 1 else domains


class PodQuery(msgspec.Struct, frozen=True, cache_hash=True):
    """The placed pods that match a selector, in these namespaces (None for all), and below a priority if
    one is given."""

    selector: Selector
    namespaces: frozenset[str] | None = None
    with_terminating: bool = True
    below_priority: int | None = None

    def covers(self, namespace: str, terminating: bool) -> bool:
        in_namespace = self.namespaces is None or namespace in self.namespaces
        return in_namespace and (self.with_terminating or not terminating)


class _Alike:
    """The placed pods that no query can tell apart."""

    __slots__ = ("labels", "namespace", "on_node", "priority", "tallies", "terminating")

    def __init__(self, pod: PodInfo) -> None:
        self.namespace, self.labels, self.terminating = pod.namespace, pod.labels, pod.terminating
        self.on_node: dict[str, int] = {}
        self.tallies: list[Tally] = []
        self.priority = pod.priority

    def is_covered_by(self, query: PodQuery) -> bool:
        is_low = query.below_priority is None or self.priority < query.below_priority
        return is_low and query.covers(self.namespace, self.terminating)


class PodCounts:
    """A `Tally` for each query in use. A tally is dropped once no pod that asked for it exists."""

    def __init__(self, snapshot: HasNodes) -> None:
        self._snapshot = snapshot
        self._alike: dict[object, _Alike] = {}
        self._with_label: dict[tuple[str, str], set[_Alike]] = {}
        self._tallies: dict[PodQuery, tuple[Tally, WeakSet[PodTemplate]]] = {}
        self._queries: SelectorIndex[PodQuery] = SelectorIndex()
        self._changes_until_sweep = 0

    def __len__(self) -> int:
        """How many tallies are in use."""
        self._sweep()
        return len(self._tallies)

    def matching(self, query: PodQuery, asked_by: PodTemplate) -> Tally:
        entry = self._tallies.get(query)
        if entry is None:
            self._tick()
            entry = self._tallies[query] = Tally(self._snapshot), WeakSet()
            self._queries.add(query, query.selector)
            for alike in self._found_by(query):
                alike.tallies.append(entry[0])
                for node_name, count in alike.on_node.items():
                    entry[0].add(node_name, count)
        if asked_by not in entry[1]:
            entry[1].add(asked_by)
        return entry[0]

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        meta = pod.pod.metadata
        key = meta.namespace, not meta.deletion_timestamp, pod.template.priority, *pod.template.labels.items()
        alike = self._alike.get(key) or self._alike.setdefault(key, self._file(_Alike(pod)))
        for tally in alike.tallies:
            tally.add(node_name, sign)
        if count := alike.on_node.pop(node_name, 0) + sign:
            alike.on_node[node_name] = count
        elif not alike.on_node:
            del self._alike[key]
            for label in alike.labels.items():
                self._with_label[label].remove(alike)
                if not self._with_label[label]:
                    del self._with_label[label]
            self._tick()

    def _file(self, alike: _Alike) -> _Alike:
        for label in alike.labels.items():
            self._with_label.setdefault(label, set()).add(alike)
        for query in self._queries.matching(alike.labels):
            if alike.is_covered_by(query):
                alike.tallies.append(self._tallies[query][0])
        return alike

    def _found_by(self, query: PodQuery) -> list[_Alike]:
        choices = [
            [self._with_label.get((requirement.key, value), ()) for value in set(requirement.values)]
            for requirement in query.selector.requirements
            if requirement.operator == "In"
        ]
        fewest: list[Collection[_Alike]] = [self._alike.values()]
        if choices:
            fewest = list(min(choices, key=lambda sets: sum(map(len, sets))))
        return [
            alike
            for candidates in fewest
            for alike in candidates
            if alike.is_covered_by(query) and query.selector.matches(alike.labels)
        ]

    def _tick(self) -> None:
        """Sweep now and then, so that it costs a constant for each change."""
        self._changes_until_sweep -= 1
        if self._changes_until_sweep < 0:
            self._sweep()

    def _sweep(self) -> None:
        for query in [query for query, (_, users) in self._tallies.items() if not users]:
            tally, _ = self._tallies.pop(query)
            self._queries.remove(query)
            for alike in self._found_by(query):
                alike.tallies.remove(tally)
        self._changes_until_sweep = len(self._tallies) // 2
