"""The ranking of the nodes, carried over from one pod to the next.

Placing a pod changes one row. For pods whose cached answers are the same, the merged filters and the summed
scores therefore still hold in every other row, and that one is put right by the plugins' per-node forms.
Scores are normalised over the feasible nodes, so when a row enters or leaves those, the ranking is made anew.
"""

from typing import Any

import numpy as np

from hostler.engine.answers import Points, Scores, Verdicts, checked_score
from hostler.engine.steps import FEW_ROWS, Step
from hostler.framework.cycle_state import CycleState
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask, NodeTable


def is_steady(step: Step[Any]) -> bool:
    """Whether a pod's coming or going changes at most this step's answer for that node, which it can give."""
    if step.cached is None or not step.eager or step.cached.depends.kinds:
        return False
    return not step.cached.depends.pods or (step.cached.is_local and bool(step.one) and not step.normalize)


class Standing:
    """The nodes that pass some steady filters, and their totals from some steady scorers, less any
    constant."""

    def __init__(self, table: NodeTable, filters: list[Step[Verdicts]], scorers: list[Step[Scores]]) -> None:
        self._table, self._filters, self._scorers = table, filters, scorers
        self._moving_filters = [step.one for step in filters if _moves(step) and step.one]
        self._moving_scorers = [(step.one, step.weight) for step in scorers if _moves(step) and step.one]
        self._version = self._nodes_version = -1
        self._filter_names, self.filter_count = frozenset(step.name for step in filters), len(filters)
        self._feasible, self._normalised = Nodes(table), False
        self._totals = self._moving_totals = np.zeros(0, np.int32)
        self._failed: Mask | None = None
        self._barred: Mask | None = None  # failed, whatever pods come and go

    def narrowed(
        self, other_filters: list[Step[Verdicts]], pod: PodInfo, state: CycleState
    ) -> tuple[Nodes, Points] | None:
        """The nodes that pass the other filters too, and their totals so far. Do not change the array.

        None if there are no such nodes, or if it takes the long way to tell.
        """
        skipped, steps = state.skip_filters, []
        for step in other_filters:
            if step.name not in skipped:
                if self._normalised or step.cached or not step.eager:
                    return None
                steps.append(step)
        if not self._filter_names.isdisjoint(skipped):
            return None
        self._update(pod, state)
        feasible, totals, failed = self._feasible, self._totals, None
        for step in steps if len(totals) else ():
            if (more := step.fresh(pod, feasible, state).failed) is not None:
                failed = more if failed is None else failed | more
        if failed is not None:
            if self._normalised:
                return None
            positions = (~failed).nonzero()[0]
            feasible, totals = feasible.take(positions), totals.take(positions)
        return (feasible, totals) if len(totals) else None

    def _update(self, pod: PodInfo, state: CycleState) -> None:
        changes = self._table.all_changes
        if changes.version == self._version:
            return
        rows = None
        if (
            self._nodes_version == self._table.node_changes.version
            and changes.version - self._version <= FEW_ROWS
        ):
            rows = changes.since(self._version, len(self._table.views))
        self._version = self._nodes_version = -1  # a plugin may fail halfway
        for row in rows or ():
            if not self._patch(row, pod, state):
                rows = None
                break
        if rows is None:
            self._rebuild(pod, state)
        self._version, self._nodes_version = changes.version, self._table.node_changes.version

    def _patch(self, row: int, pod: PodInfo, state: CycleState) -> bool:
        """False if the row has become feasible, or has ceased to be."""
        if self._barred is not None and self._barred[row]:
            return True
        node, passed = self._table.views[row], self._failed is None or not self._failed[row]
        for hook in self._moving_filters:
            answer = hook.ask(pod, node, state)
            if answer is not None and hook.status(answer):
                return not passed
        if passed:
            score, rows = 0, self._feasible.rows
            for hook, weight in self._moving_scorers:
                score += weight * checked_score(hook, hook.ask(pod, node, state), True)
            position = row if rows is None else np.searchsorted(rows, row)
            if change := score - self._moving_totals.item(position):
                self._moving_totals[position] = score
                self._totals[position] = self._totals.item(position) + change
        return passed

    def _rebuild(self, pod: PodInfo, state: CycleState) -> None:
        everywhere, self._failed, self._barred = Nodes(self._table), None, None
        for step in self._filters:
            failed = step.current(pod, everywhere, state).failed
            if failed is not None:
                self._failed = _union(self._failed, failed)
                self._barred = self._barred if _moves(step) else _union(self._barred, failed)
        self._feasible = everywhere if self._failed is None else everywhere.take((~self._failed).nonzero()[0])
        self._totals, self._moving_totals = np.zeros((2, len(self._feasible)), np.int32)
        self._normalised = False
        for scorer in self._scorers if len(self._feasible) else ():
            raw, part_of = scorer.current(pod, everywhere, state).values, self._totals
            if _moves(scorer):
                part_of = self._moving_totals
            if not isinstance(raw, int):
                part_of += scorer.weighted(self._feasible.narrow(raw), pod, state)
                self._normalised |= scorer.normalize is not None
            elif _moves(scorer):
                part_of += raw * scorer.weight
        self._totals += self._moving_totals


def _moves(step: Step[Any]) -> bool:
    return step.cached is not None and step.cached.depends.pods


def _union(mask: Mask | None, more: Mask) -> Mask:
    return more.copy() if mask is None else mask | more
