"""The ranking of the nodes, carried over from one pod to the next.

Placing a pod changes one row. For pods whose cached answers are the same, the merged filters and the summed
scores therefore still hold in every other row, and that one is put right by the plugins' per-node forms.
Scores are normalised over the feasible nodes, so when a row enters or leaves those, the ranking is made anew.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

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


class RankingCache:
    """The nodes that pass some steady filters, and their totals from some steady scorers, less any constant.

    A step is *moving* if pods bear on it, and *fixed* if only the nodes do.
    """

    def __init__(
        self, table: NodeTable, filters: list[Step[Verdicts]], scorers: list[Step[Scores]], dtype: DTypeLike
    ) -> None:
        self._table, self._everywhere, self._dtype = table, Nodes(table), dtype
        self._filter_names, self.filter_count = frozenset(step.name for step in filters), len(filters)
        self.scorer_names = frozenset(step.name for step in scorers)
        self._fixed_filters = [step for step in filters if not _moves(step)]
        self._moving_filters = [(step, step.one) for step in filters if _moves(step) and step.one]
        self._fixed_scorers = [step for step in scorers if not _moves(step)]
        self._moving_scorers = [(step, step.one) for step in scorers if _moves(step) and step.one]
        self._version = self._nodes_version = -1
        self._barred: Mask | None = None  # by the fixed filters
        self._failed: Mask | None = None  # by any
        self._feasible = self._everywhere
        self._totals = self._fixed_totals = self._normalised_totals = np.zeros(0, dtype)
        self._normalised: list[tuple[Step[Scores], Points]] = []

    def narrowed(
        self, other_filters: list[Step[Verdicts]], pod: PodInfo, state: CycleState
    ) -> tuple[Nodes, Points] | None:
        """The nodes that pass the other filters too, and their totals so far. Do not change the array.

        None if there are no such nodes, or if it takes the long way to tell.
        """
        skipped, steps = state.skip_filters, []
        for step in other_filters:
            if step.name not in skipped:
                if step.cached or not step.eager:
                    return None
                steps.append(step)
        if not self._filter_names.isdisjoint(skipped):
            return None
        if self._table.all_changes.version != self._version:
            self._update(pod, state)
        if not self._totals.size:
            return None
        failed = None
        for step in steps:
            failed = _union(failed, step.fresh(pod, self._feasible, state).failed)
        return (self._feasible, self._totals) if failed is None else self._without(failed, pod, state)

    def _without(self, failed: Mask, pod: PodInfo, state: CycleState) -> tuple[Nodes, Points] | None:
        positions = (~failed).nonzero()[0]
        if not positions.size:
            return None
        totals = (self._totals - self._normalised_totals if self._normalised else self._totals).take(
            positions
        )
        for scorer, raw in self._normalised:
            totals += scorer.weighted(raw.take(positions), pod, state)
        return self._feasible.take(positions), totals

    def _update(self, pod: PodInfo, state: CycleState) -> None:
        table, rows = self._table, None
        same_nodes = self._nodes_version == table.node_changes.version
        if same_nodes and table.all_changes.version - self._version <= FEW_ROWS:
            rows = table.all_changes.since(self._version, len(table.views))
        self._version = self._nodes_version = -1  # a plugin may fail halfway
        for row in rows or ():
            if not self._patch(row, pod, state):
                rows = None
                break
        if rows is None:
            self._refresh(pod, state, same_nodes)
        self._version, self._nodes_version = table.all_changes.version, table.node_changes.version

    def _patch(self, row: int, pod: PodInfo, state: CycleState) -> bool:
        """False if the row has become feasible, or has ceased to be."""
        if self._barred is not None and self._barred[row]:
            return True
        node, passed = self._table.views[row], self._failed is None or not self._failed[row]
        for _, hook in self._moving_filters:
            answer = hook.ask(pod, node, state)
            if answer is not None and hook.status(answer):
                return not passed
        if passed:
            rows = self._feasible.rows
            position = row if rows is None else np.asarray(rows).searchsorted(row)
            total = self._fixed_totals.item(position)
            for step, hook in self._moving_scorers:
                total += step.weight * checked_score(hook, hook.ask(pod, node, state), True)
            self._totals[position] = total
        return passed

    def _refresh(self, pod: PodInfo, state: CycleState, same_nodes: bool) -> None:
        """Take the moving steps' answers from their caches. The rest holds while the same nodes pass."""
        everywhere = self._everywhere
        if not same_nodes:
            self._barred = None
            for step in self._fixed_filters:
                self._barred = _union(self._barred, step.current(pod, everywhere, state).failed)
        failed = self._barred
        for step, _ in self._moving_filters:
            failed = _union(failed, step.current(pod, everywhere, state).failed)
        if not same_nodes or _bytes(failed) != _bytes(self._failed):
            self._rank(failed, pod, state)
        moving = np.zeros(len(everywhere), self._dtype)
        for scorer, _ in self._moving_scorers if self._fixed_totals.size else ():
            moving += scorer.current(pod, everywhere, state).values * scorer.weight
        self._totals = self._feasible.narrow(moving) + self._fixed_totals

    def _rank(self, failed: Mask | None, pod: PodInfo, state: CycleState) -> None:
        everywhere, self._failed = self._everywhere, None if failed is None else failed.copy()
        self._feasible = everywhere if failed is None else everywhere.take((~failed).nonzero()[0])
        self._fixed_totals, self._normalised_totals = np.zeros((2, len(self._feasible)), self._dtype)
        self._normalised = []
        for scorer in self._fixed_scorers if len(self._feasible) else ():
            raw = scorer.current(pod, everywhere, state).values
            if not isinstance(raw, int):
                points = scorer.weighted(raw := self._feasible.narrow(raw), pod, state)
                self._fixed_totals += points
                if scorer.normalize:
                    self._normalised.append((scorer, raw))
                    self._normalised_totals += points


def _moves(step: Step[Any]) -> bool:
    return step.cached is not None and step.cached.depends.pods


def _union(mask: Mask | None, more: Mask | None) -> Mask | None:
    return more if mask is None else mask if more is None else mask | more


def _bytes(mask: Mask | None) -> bytes | None:
    return None if mask is None else mask.tobytes()
