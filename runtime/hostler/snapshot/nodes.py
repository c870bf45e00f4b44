"""Many nodes at once, as arrays: what array plugins are given."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hostler.objects import NodeSelector, NodeSelectorTerm, Requirement, Selector, Taint
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.table import Ints, Mask, NodeTable

T = TypeVar("T")


class Categories(Generic[T]):
    """A column with few distinct values. `ids` has a small code for each node, and 0 where the value is None.

    For a label, the codes number the topology domains. They run up to `size`, exclusive; some may be unused.
    """

    __slots__ = ("_codes", "ids", "size")

    def __init__(self, ids: Ints, codes: dict[Any, int]) -> None:
        self.ids, self._codes, self.size = ids, codes, len(codes)

    @property
    def values(self) -> list[T | None]:
        """The value of each code."""
        return list(self._codes)

    def map(self, function: Callable[[T | None], Any], dtype: DTypeLike) -> NDArray[Any]:
        """The function's result for each node, from one call for each distinct value."""
        if len(self.ids) >= self.size:
            return np.array([function(value) for value in self._codes], dtype).take(self.ids)
        values, (in_use, positions) = self.values, np.unique(self.ids, return_inverse=True)
        return np.array([function(values[code]) for code in in_use.tolist()], dtype).take(positions)

    def is_in(self, values: Iterable[T]) -> Mask:
        codes = [self._codes[value] for value in values if value in self._codes]
        if len(codes) <= 1:
            is_it: Mask = self.ids == (codes[0] if codes else -1)
            return is_it
        wanted = np.zeros(self.size, bool)
        wanted[codes] = True
        return wanted.take(self.ids)

    def meeting(self: "Categories[str]", requirement: Requirement) -> Mask:
        """Where the value meets a selector's requirement."""
        match requirement.operator:
            case "In":
                return self.is_in(requirement.values)
            case "NotIn" if requirement.values:
                return ~self.is_in(requirement.values)
            case "Exists" if not requirement.values:
                return self.ids > 0
            case "DoesNotExist" if not requirement.values:
                return self.ids < 1
        return self.map(requirement.accepts, bool)

    def only(self, mask: Mask) -> "Categories[T]":
        """The same column, with 0 for the nodes outside the mask."""
        return Categories(self.ids * mask, self._codes)


class Nodes:
    """Some of a snapshot's nodes, or all. Every array has one entry for each, in the same order, and is
    read-only and valid until the snapshot changes. Iterating and indexing give their `NodeView`s.

    `rows` says where these are among all nodes, and is None if they are all.
    """

    __slots__ = ("_derived", "_table", "rows")

    def __init__(self, table: NodeTable, rows: Ints | Sequence[int] | None = None) -> None:
        self._table = table
        self._derived: tuple[int, dict[Hashable, Any]] | None = None
        self.rows = rows

    def __len__(self) -> int:
        return len(self._table.views if self.rows is None else self.rows)

    def __iter__(self) -> Iterator[NodeView]:
        views = self._table.views
        return iter(views) if self.rows is None else map(views.__getitem__, self.rows)

    def __getitem__(self, position: int) -> NodeView:
        return self._table.views[position if self.rows is None else self.rows[position]]

    def take(self, positions: Ints | Sequence[int]) -> "Nodes":
        """The nodes at these positions among these."""
        rows = positions if self.rows is None else np.asarray(self.rows, np.int64).take(positions)
        return Nodes(self._table, rows)

    def narrow(self, per_row: NDArray[Any]) -> NDArray[Any]:
        """These nodes' entries of an array over all of the snapshot's nodes."""
        return per_row if self.rows is None else per_row.take(self.rows)

    def column(
        self,
        key: Hashable,
        read: Callable[[NodeView], Any],
        dtype: DTypeLike = np.int64,
        *,
        reads_pods: bool = False,
    ) -> NDArray[Any]:
        """A column of your own. `read` is called once for each node, and again only when that node changes
        (or, with `reads_pods`, its pods do). `key` must be unique to what `read` computes, among all
        plugins and their arguments."""
        values = self._table.column(key, read, dtype, reads_pods).read_only
        return values if self.rows is None else values.take(self.rows)

    def columns(
        self,
        key: Hashable,
        read: Callable[[NodeView], Sequence[Any]],
        count: int,
        dtype: DTypeLike = np.int64,
        *,
        reads_pods: bool = False,
    ) -> Sequence[NDArray[Any]]:
        """Like `column`, for `count` numbers that are read together. It is cheaper than a column for each."""
        block = self._table.column(key, read, dtype, reads_pods, count)
        return block.lines if self.rows is None else list(block.read_only.take(self.rows, axis=1))

    def changed_since(self, version: int) -> tuple[Sequence[int], int]:
        """The rows whose Node or ResourceSlices may have changed since `version`, and the next version.

        Pass -1 at first. Use it to update data that does not fit in a column. Rows that no longer exist are
        left out.
        """
        journal, size = self._table.node_changes, len(self._table.views)
        rows = () if version == journal.version else journal.since(version, size)
        return range(size) if rows is None else rows, journal.version

    def derived(self, key: Hashable, build: Callable[[], T]) -> T:
        """The result of `build`, cached until any Node object changes. `build` may read only Node objects.

        All plugins share the keys, so include your plugin's name and every argument that `build` reads.
        """
        table = self._table
        if self.rows is None:
            kept = table.derived
        elif self._derived is not None and self._derived[0] == table.node_changes.version:
            kept = self._derived[1]
        else:
            self._derived = table.node_changes.version, (kept := {})
        if key not in kept:
            table.keep(kept, key, build())
        value: T = kept[key]
        return value

    def categories(self, key: Hashable, read: Callable[[NodeView], T | None]) -> Categories[T]:
        """Like `column`, for hashable values of the node itself that many nodes share."""
        return self.derived(key, lambda: self._categories(key, read))

    def _categories(self, key: Hashable, read: Callable[[NodeView], T | None]) -> Categories[T]:
        ids, codes = self._table.coded(key, read)
        return Categories(self.narrow(ids), codes)

    def allocatable(self, resource: str) -> Ints:
        return self.column(("allocatable", resource), lambda node: node.allocatable.get(resource, 0))

    def requested(self, resource: str) -> Ints:
        return self.column(("requested", resource), lambda n: n.requested.get(resource, 0), reads_pods=True)

    def free(self, resource: str) -> Ints:
        return self.column(("free", resource), lambda node: node.free(resource), reads_pods=True)

    def names(self) -> Categories[str]:
        return self.categories("name", lambda node: node.name)

    def label(self, key: str) -> Categories[str]:
        return self.categories(("label", key), lambda node: node.labels.get(key))

    def taints(self) -> Categories[tuple[Taint, ...]]:
        """None stands for no taints."""
        return self.categories("taints", lambda node: node.taints or None)

    def matching(self, selector: Selector | NodeSelector | NodeSelectorTerm) -> Mask:
        """Which nodes a selector accepts. The array is yours to change."""
        if isinstance(selector, NodeSelector):
            any_term = np.zeros(len(self), bool)
            for term in selector.node_selector_terms:
                any_term |= self.matching(term)
            return any_term
        if isinstance(selector, Selector):
            mask, on_labels = np.ones(len(self), bool), selector.requirements
        else:
            mask = np.full(len(self), bool(selector.match_expressions or selector.match_fields))
            on_labels = selector.match_expressions
            for requirement in selector.match_fields:
                mask &= self.names().meeting(requirement)
        for requirement in on_labels:
            mask &= self.label(requirement.key).meeting(requirement)
        return mask

    def detached(self) -> "Nodes":
        """A copy that later changes do not reach, and which is therefore safe in a thread."""
        copies = self._table.column("copy", NodeView.deep_copy, object, True).read_only
        table = NodeTable()
        table.views = self.narrow(copies).tolist()
        return Nodes(table)
