"""Bounds on where a job could run, from requests, selectors and taints alone."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import and_, or_

import numpy as np

from hostler import Ints, Mask, Nodes, NodeView, PodInfo
from hostler_plugins.queues.demands import nodes_of
from hostler_plugins.queues.jobs import Job, node_rules

_INT64_SAFE = 2**62


def has_room(job: Job, room: Callable[[str], Ints], among: Mask | None = None) -> bool:
    """False if the nodes have too little of this room for the job, whatever else is true."""
    for _, requests, count in job.sizes:
        if requests:
            takes_one = reduce(and_, [room(name) >= min(amount, _INT64_SAFE) for name, amount in requests])
            rows = (takes_one if among is None else takes_one & among).nonzero()[0]
            if len(rows) < count:
                slots = (room(name)[rows] // min(amount, _INT64_SAFE) for name, amount in requests)
                if reduce(np.minimum, slots).sum() < count:
                    return False
    return True


def suitable(nodes: Nodes, pods: Iterable[PodInfo]) -> Mask:
    """The nodes that are open to any of these pods."""

    def for_one(pod: PodInfo) -> Mask:
        def suits(node: NodeView) -> bool:
            is_open = not any(taint.blocks(pod.spec.tolerations) for taint in node.taints)
            is_cordoned = node.node is not None and node.node.spec.unschedulable
            return is_open and not is_cordoned and pod.spec.accepts_node(node.name, node.labels)

        return nodes.column(("Queues", node_rules(pod.template)), suits, bool)

    return reduce(or_, map(for_one, pods))


def nodes_for(job: Job, option: int, nodes: Nodes) -> Mask:
    """Unlike members need not share the flavor, so for those it is all suitable nodes."""
    mask = suitable(nodes, job.unlike_pods)
    return mask & nodes_of(job.options, nodes)[option] if len(job.sizes) == 1 else mask


def usable_options(job: Job, nodes: Nodes) -> list[int]:
    """Those for which the nodes would have room if nothing else ran."""

    def find() -> list[int]:
        numbers = range(len(job.options))
        return [n for n in numbers if has_room(job, nodes.allocatable, nodes_for(job, n, nodes))]

    return nodes.derived(("Queues", job.node_needs), find)
