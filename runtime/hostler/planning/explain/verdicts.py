"""The engine's answers as one record for each node."""

from collections.abc import Iterable

from hostler.engine.engine import Engine
from hostler.engine.feasibility import Feasibility, PluginStatus
from hostler.framework.cycle_state import CycleState
from hostler.planning.explain.report import NodeVerdict, Reason
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Ints


def verdicts(nodes: Nodes, outcome: Feasibility, scores: dict[str, Ints]) -> list[NodeVerdict]:
    """Call it before the next evaluation, which may overwrite `outcome`."""
    position_of = {node.name: position for position, node in enumerate(outcome.passed())}
    columns = {plugin: column.tolist() for plugin, column in scores.items()}
    found = []
    for node in nodes:
        name = node.name
        if (position := position_of.get(name)) is None:
            found.append(NodeVerdict(name, False, reasons_of(outcome.rejections(name)), {}, 0))
        else:
            own = {plugin: column[position] for plugin, column in columns.items()}
            found.append(NodeVerdict(name, True, (), own, sum(own.values())))
    return found


def reasons_of(rejections: Iterable[PluginStatus]) -> tuple[Reason, ...]:
    return tuple(
        Reason(plugin, reason)
        for plugin, status in rejections
        for reason in dict.fromkeys(status.reasons or ["no reason given"])
    )


def gate(engine: Engine, pod: PodInfo) -> PluginStatus | None:
    """What keeps the pod out of the queue, if anything does."""
    for hook in engine.plans.hooks_at("pre_enqueue", "pre_enqueue"):
        answer = hook.call(pod, CycleState(dry_run=True))
        if answer is not None and (status := hook.status(answer)):
            return hook.plugin, status
    return None
