"""Which nodes passed the filters, and why the others did not."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hostler.engine.answers import Verdicts
from hostler.engine.errors import NodeRejection
from hostler.framework.status import Code, Status
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.table import Mask
from hostler.snapshot.view import SnapshotView

PluginStatus = tuple[str, Status]
"""A plugin's name and its answer."""


class Feasibility:
    """The outcome of filtering `tried`. It reads cached answers, so it holds only until the next evaluation.

    `verdicts` has the filters that rejected anything, in order. `crowded_out` has the positions that fail
    once nominated pods are counted. Nodes that were not tried have the rejection `others`, which is the
    message itself if `outright`. If the pod may only go `among` some nodes, no other is resolvable.
    """

    __slots__ = ("_snapshot", "among", "crowded_out", "failed", "others", "outright", "tried", "verdicts")

    def __init__(self, snapshot: SnapshotView, tried: Nodes) -> None:
        self._snapshot, self.tried = snapshot, tried
        self.verdicts: list[tuple[str, Verdicts]] = []
        self.failed: Mask | None = None
        self.crowded_out: dict[int, PluginStatus] = {}
        self.others: PluginStatus | None = None
        self.outright = False
        self.among: Mask | None = None

    def add(self, plugin: str, verdicts: Verdicts) -> None:
        if verdicts.failed is not None:
            self.verdicts.append((plugin, verdicts))
            self.failed = verdicts.failed if self.failed is None else self.failed | verdicts.failed

    def crowd_out(self, position: int, rejection: PluginStatus) -> None:
        self.failed = np.zeros(len(self.tried), bool) if self.failed is None else self.failed.copy()
        self.failed[position] = True
        self.crowded_out[position] = rejection

    def passed(self) -> Nodes:
        return self.tried if self.failed is None else self.tried.take((~self.failed).nonzero()[0])

    def position(self, node_name: str) -> int | None:
        row, rows = self._snapshot.row(node_name), self.tried.rows
        if row is None or rows is None:
            return row
        position = int(np.searchsorted(rows, row)) if len(rows) > 1 else 0
        return position if position < len(rows) and rows[position] == row else None

    def rejections(self, node_name: str) -> Iterator[PluginStatus]:
        """Each plugin that ruled the node out, first the one that counts."""
        position = self.position(node_name)
        if position is None:
            yield from [self.others] if self.others else []
            return
        crowded = self.crowded_out.get(position)
        if crowded:
            yield crowded
        for plugin, verdicts in self.verdicts:
            if (status := verdicts.at(position)) and not (crowded and crowded[0] == plugin):
                yield plugin, status

    def rejection(self, node_name: str) -> PluginStatus | None:
        return next(self.rejections(node_name), None)

    def by_node(self, offered: Nodes) -> dict[str, NodeRejection]:
        """The rejection that counts for each of the offered nodes, all of which failed. It stays valid."""
        names = self.tried.derived("node names", lambda: np.array([node.name for node in self.tried], object))
        found = dict.fromkeys((node.name for node in offered), _as_data(*self.others)) if self.others else {}
        for position, rejection in self.crowded_out.items():
            found[names[position]] = _as_data(*rejection)
        for plugin, verdicts, first in self._first_failures():
            for positions in verdicts.alike(first):
                if status := verdicts.at(positions[0]):
                    found.update(dict.fromkeys(names[positions], _as_data(plugin, status)))
        return found

    def _first_failures(self) -> Iterator[tuple[str, Verdicts, Mask]]:
        """Each filter, with the nodes that it was the first to reject."""
        open_ = np.ones(len(self.tried), bool)
        open_[list(self.crowded_out)] = False
        for plugin, verdicts in self.verdicts:
            assert verdicts.failed is not None
            first = open_ & verdicts.failed
            if np.count_nonzero(first):
                yield plugin, verdicts, first
                open_ ^= first

    @property
    def plugins(self) -> frozenset[str]:
        """The plugins whose events could help the pod."""
        named = [plugin for plugin, _ in (*self.crowded_out.values(), *filter(None, [self.others]))]
        return frozenset(named + [plugin for plugin, _, _ in self._first_failures()]) - {""}

    @property
    def message(self) -> str:
        total = len(self._snapshot.nodes)
        if not total:
            return "no nodes available to schedule pods"
        if self.others and self.outright:
            return f"0/{total} nodes are available: {self.others[1].message}."
        counts = Counter(reason for _, status in self.crowded_out.values() for reason in status.reasons)
        for _, verdicts, first in self._first_failures():
            verdicts.count_reasons(first, counts)
        if self.others and total > len(self.tried):
            counts.update(dict.fromkeys(self.others[1].reasons, total - len(self.tried)))
        listed = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        return f"0/{total} nodes are available:" + (f" {listed}." if listed else "")

    def resolvable(self) -> Mask:
        among_tried = np.zeros(len(self.tried), bool)
        for _, verdicts, first in self._first_failures():
            among_tried |= first & ~verdicts.unresolvable()
        for position, (_, status) in self.crowded_out.items():
            among_tried[position] = status.code is Code.UNSCHEDULABLE
        if self.tried.rows is None:
            return among_tried
        everywhere = np.full(
            len(self._snapshot.nodes), bool(self.others and self.others[1].code is Code.UNSCHEDULABLE)
        )
        everywhere[np.asarray(self.tried.rows, np.int64)] = among_tried
        return everywhere if self.among is None else everywhere & self.among


def _as_data(plugin: str, status: Status) -> NodeRejection:
    return NodeRejection(plugin, status.reasons, status.code is Code.UNSCHEDULABLE)
