"""The engine's arrays as one record for each node."""

from hostler.engine.feasibility import Feasibility
from hostler.planning.explain.report import NodeVerdict, Reason
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.table import Ints


def verdicts(nodes: Nodes, outcome: Feasibility, scores: dict[str, Ints]) -> list[NodeVerdict]:
    """Call it before the next evaluation, which may overwrite `outcome`."""
    position_of = {node.name: position for position, node in enumerate(outcome.passed())}
    columns = {plugin: column.tolist() for plugin, column in scores.items()}
    found = []
    for node in nodes:
        name = node.name
        if (position := position_of.get(name)) is None:
            reasons = tuple(
                Reason(plugin, reason)
                for plugin, status in outcome.rejections(name)
                for reason in status.reasons or ("rejected",)
            )
            found.append(NodeVerdict(name, False, reasons, {}, 0))
        else:
            own = {plugin: column[position] for plugin, column in columns.items()}
            found.append(NodeVerdict(name, True, (), own, sum(own.values())))
    return found
