"""Where to look for a gang's room.

Only the gang's plugin knows its topology, and it is only asked for a yes or a no. So the whole cluster is
tried, and then the nodes that share each value of each label.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hostler.planning.defragment.occupancy import Occupancy, least_total
from hostler.planning.packing import Packer
from hostler.planning.sandbox import Sandbox
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask


class Domain(NamedTuple):
    """The `confined` members must be on these `nodes`, which takes `least_moves` or more."""

    nodes: Mask
    confined: frozenset[PodInfo]
    least_moves: float


def label_domains(sandbox: Sandbox) -> list[Mask]:
    """Each set of nodes that share a label's value, other than all nodes. The smallest come first."""
    rows: dict[tuple[str, str], list[int]] = {}
    for row, node in enumerate(nodes := sandbox.store.nodes):
        for label in node.labels.items():
            rows.setdefault(label, []).append(row)
    domains = []
    for each in sorted(dict.fromkeys(map(tuple, rows.values())), key=len):
        if len(each) < len(nodes):
            domains.append(np.zeros(len(nodes), bool))
            domains[-1][list(each)] = True
    return domains


def domains_for(
    members: Sequence[PodInfo], masks: Sequence[Mask], packer: Packer, occupancy: Occupancy
) -> list[Domain]:
    """Those that could hold the gang, the cheapest first. Either all members are confined, or only those of
    the first one's size, since a launcher may be free to go elsewhere."""
    size = packer.size(members[0])
    main = frozenset(pod for pod in members if (packer.size(pod) == size).all())
    least_moves, domains = occupancy.least_moves(size, len(main)), []
    for mask in masks:
        if (least := least_total(least_moves[mask], len(main))) < math.inf:
            domains += [Domain(mask, each, least) for each in dict.fromkeys([main, frozenset(members)])]
    return sorted(domains, key=lambda domain: domain.least_moves)
