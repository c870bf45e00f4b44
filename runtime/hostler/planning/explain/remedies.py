"""The smallest changes that let a pod fit: a best-first search, whose every step is tried on a fork.

A path starts at a promising node. While the node fails, the adviser of its first reason offers changes, and
each makes a longer path. A path is a remedy once the real engine, choosing among all nodes, places the pod.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from hostler.engine.engine import Engine, Fit
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.planning.explain.advisers import adviser_for
from hostler.planning.explain.case import Case, RemedyStep
from hostler.planning.explain.new_node import NEW_NODE, additions
from hostler.planning.explain.report import Blocker, Reason, Remedy
from hostler.planning.explain.verdicts import gate, reasons_of
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo

_MAX_STARTS = 8
_MAX_TRIALS = 120
_MAX_REMEDIES = 5
_MAX_EXTRA_COST = 3.0
"""A remedy that costs this much more than the best is not worth reading."""
_COST_PER_REASON = 3.0
"""More than most changes cost, so that the search finishes a long path before it widens."""


@dataclass(frozen=True)
class _Path:
    node_name: str
    changes: tuple[RemedyStep, ...] = ()

    @property
    def cost(self) -> float:
        return sum(change.cost for change in self.changes)

    @property
    def kinds(self) -> set[str]:
        return {change.kind for change in self.changes}

    def outdone_by(self, others: Iterable["_Path"]) -> bool:
        return any(o is not self and o.kinds <= self.kinds and o.cost <= self.cost for o in others)


async def remedies(engine: Engine, pod: PodInfo, blockers: Sequence[Blocker]) -> list[Remedy]:
    """The cheapest first. The snapshot is left as it was."""
    case, turn = Case(pod, engine.store), count()
    frontier: list[tuple[float, int, _Path]] = []

    def push(path: _Path, reasons_left: int) -> None:
        heapq.heappush(frontier, (path.cost + _COST_PER_REASON * reasons_left, next(turn), path))

    for node in _starts(case, blockers):
        push(_Path(node.name), 0)
        for addition in additions(case, node):
            push(_Path(NEW_NODE, (addition,)), 0)
    found: list[tuple[_Path, str]] = []
    trials = 0
    while frontier and trials < _MAX_TRIALS and len(found) <= _MAX_REMEDIES:
        *_, path = heapq.heappop(frontier)
        paths = [each for each, _ in found]
        if path.outdone_by(paths) or any(path.cost > each.cost + _MAX_EXTRA_COST for each in paths):
            continue
        trials += 1
        with engine.store.forked(), suppress(PluginError):
            changed = _apply(engine, pod, path.changes)
            reasons = await _reasons(engine, changed, path.node_name)
            # Though this node still fails, the changes so far may have opened another.
            is_worth_trying = not reasons or (path.changes and path.node_name != NEW_NODE)
            if is_worth_trying and (node_name := await _placed_on(engine, changed)):
                found.append((path, node_name))
            elif reasons:
                for change in _next_changes(Case(changed, engine.store), reasons[0], path):
                    push(_Path(path.node_name, (*path.changes, change)), len(reasons) - 1)
    found.sort(key=lambda each: each[0].cost)
    return [
        Remedy([change.text for change in path.changes], node_name)
        for path, node_name in found
        if path.changes
        and path.cost <= found[0][0].cost + _MAX_EXTRA_COST
        and not path.outdone_by(each for each, _ in found)
    ][:_MAX_REMEDIES]


def _starts(case: Case, blockers: Sequence[Blocker]) -> list[NodeView]:
    """Of the nodes that have the same blockers, the one with most room; those with fewest blockers first."""
    blocked_by: defaultdict[str, tuple[int, ...]] = defaultdict(tuple)
    for number, blocker in enumerate(blockers):
        for name in blocker.nodes:
            blocked_by[name] += (number,)
    nodes = case.snapshot.nodes
    shortfall = sum(
        ((1 - nodes.free(name) / amount).clip(0) for name, amount in case.pod.requests.items() if amount),
        start=0.0 * nodes.free("pods"),
    )
    best: dict[tuple[int, ...], NodeView] = {}
    for row in shortfall.argsort(kind="stable").tolist():
        best.setdefault(blocked_by[nodes[row].name], nodes[row])
    return [best[numbers] for numbers in sorted(best, key=len)[:_MAX_STARTS]]


def _apply(engine: Engine, pod: PodInfo, changes: Sequence[RemedyStep]) -> PodInfo:
    spec = pod.spec
    for change in changes:
        spec = change.spec or spec
        for obj in change.put:
            engine.store.put(obj)
        for uid in change.release:
            engine.store.release(uid)
    return PodInfo(replace(pod.pod, spec=spec))


async def _reasons(engine: Engine, pod: PodInfo, node_name: str) -> tuple[Reason, ...]:
    row, plan = engine.store.row(node_name), engine.plans.of(pod.template)
    assert row is not None
    among, state = engine.store.nodes.take([row]), CycleState(dry_run=True)
    held = gate(engine, pod)
    outcome = await engine.filtering.feasible(plan, pod, state, among, thorough=True)
    return reasons_of([*filter(None, [held]), *outcome.rejections(node_name)])


async def _placed_on(engine: Engine, pod: PodInfo) -> str | None:
    fit = None if gate(engine, pod) else await engine.choose(pod, CycleState(dry_run=True))
    return fit.node_name if isinstance(fit, Fit) else None


def _next_changes(case: Case, reason: Reason, path: _Path) -> list[RemedyStep]:
    """One change of a kind is enough, and nobody wants a new node that must at once be mended."""
    node = case.snapshot.node(path.node_name)
    return [
        change
        for change in adviser_for(reason.plugin).changes(case, reason.reason, node)
        if change.kind not in path.kinds and (path.node_name != NEW_NODE or change.spec)
    ]
