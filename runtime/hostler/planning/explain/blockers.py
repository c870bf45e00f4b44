"""Every reason of every node, grouped and put in real terms."""

from collections import defaultdict
from collections.abc import Sequence

from hostler.planning.explain.advisers import adviser_for
from hostler.planning.explain.case import Case
from hostler.planning.explain.report import Blocker, NodeVerdict, Reason
from hostler.snapshot.node_info import NodeView


def blockers(case: Case, verdicts: Sequence[NodeVerdict]) -> list[Blocker]:
    """Those that rule out the most nodes come first. A node is under each blocker that it has."""
    by_reason: defaultdict[Reason, list[NodeView]] = defaultdict(list)
    for node, verdict in zip(case.snapshot.nodes, verdicts, strict=True):
        for reason in verdict.reasons:
            by_reason[reason].append(node)
    found: dict[tuple[str, str], Blocker] = {}
    for each, nodes in by_reason.items():
        details = list(adviser_for(each.plugin).describe(case, each.reason, nodes))
        described = {node for _, members in details for node in members}
        details.append((each.reason, [node for node in nodes if node not in described]))
        for detail, members in details:
            if members:
                empty = Blocker(each.plugin, each.reason, detail, [])
                found.setdefault((each.plugin, detail), empty).nodes.extend(node.name for node in members)
    return sorted(found.values(), key=lambda blocker: -len(blocker.nodes))
