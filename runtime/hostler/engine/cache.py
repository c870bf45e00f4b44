"""Answers kept for one plugin and signature, and which of their rows the snapshot has outdated since."""

from typing import Generic, TypeVar

import numpy as np

from hostler.engine.answers import Rows, Scores, Verdicts, resized
from hostler.framework.plugin import EVERY_NODE, ROW, Depends
from hostler.snapshot.table import Mask
from hostler.snapshot.view import SnapshotView

A = TypeVar("A", Verdicts, Scores)


class Cached(Generic[A]):
    """Ask for the `outdated` rows, repair them in `answers`, and only then call `repaired`.

    So a plugin that fails halfway leaves the rows outdated, and the next pod asks for them again.
    """

    __slots__ = (
        "_kinds_version",
        "_known",
        "_nodes_version",
        "_snapshot",
        "_table",
        "answers",
        "depends",
        "is_local",
        "journal",
        "version",
    )

    def __init__(self, snapshot: SnapshotView, depends: Depends, answers: A) -> None:
        self._snapshot, self._table, self.depends = snapshot, snapshot._table, depends
        self.journal = self._table.all_changes if depends.pods else self._table.node_changes
        self.is_local = depends.reach == ROW
        self.version = self._nodes_version = self._kinds_version = -1
        self._known: Mask = np.zeros(0, bool)
        self.answers: A = answers

    def outdated(self) -> Rows | None:
        """The rows to ask about again, or None for all."""
        depends, size = self.depends, len(self._table.views)
        if self.answers.size != size:
            self.answers.resize(size)
        if depends.kinds and self._kinds_version != self._version_of_kinds():
            return None
        if self.version == self.journal.version:
            return ()
        if depends.reach == EVERY_NODE:
            return None
        rows = self.journal.since(self.version, size)
        if self.is_local or rows is None:
            return rows
        if self._nodes_version != self._table.node_changes.version:
            return None  # a node may have left a domain, and we no longer know which
        domains = self._snapshot.nodes.label(depends.reach)
        touched = np.zeros(domains.size, bool)
        touched[domains.ids[rows]] = True
        return touched.take(domains.ids).nonzero()[0]

    def repaired(self) -> None:
        self.version, self._nodes_version = self.journal.version, self._table.node_changes.version
        if self.depends.kinds:
            self._kinds_version = self._version_of_kinds()

    def known(self) -> Mask:
        """For plugins that are asked only about some nodes: the rows whose answers hold. Set those you
        fill."""
        rows = self.outdated()
        if len(self._known) != self.answers.size:
            self._known = resized(self._known, self.answers.size)
        if rows is None:
            self._known[:] = False
        elif len(rows):
            self._known[rows] = False
        self.repaired()
        return self._known

    def _version_of_kinds(self) -> int:
        return sum(map(self._snapshot.version, self.depends.kinds))
