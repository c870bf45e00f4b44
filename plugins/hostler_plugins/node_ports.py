"""Keeps two pods that want the same host port off one node."""

from functools import partial

import numpy as np

from hostler import Change, Depends, Event, Nodes, NodeView, Plugin, PodInfo, PodTemplate, Rejections, Status
from hostler.objects import Pod

TAKEN = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")
ANY_ADDRESS = "0.0.0.0"


class NodePorts(Plugin):
    depends = Depends()
    wakes_on = (Event.POD_REMOVED,)

    def applies(self, pod: PodTemplate) -> bool:
        return bool(pod.host_ports)

    def signature(self, pod: PodTemplate) -> object:
        return pod.host_ports

    def filter(self, pod: PodInfo, node: NodeView) -> Status | None:
        return TAKEN if any(_is_taken(port, node) for port in pod.template.host_ports) else None

    def filter_nodes(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        taken = np.zeros(len(nodes), bool)
        for port in pod.template.host_ports:
            taken |= nodes.column(("port taken", port), partial(_is_taken, port), bool, reads_pods=True)
        return {TAKEN: taken}

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        if not isinstance(change.old, Pod):
            return True
        freed = {port[1:] for port in PodInfo(change.old).template.host_ports}
        return any(port[1:] in freed for port in pod.host_ports)


def _is_taken(wanted: tuple[str, str, int], node: NodeView) -> bool:
    return any(
        used[1:] == wanted[1:] and (used[0] == wanted[0] or ANY_ADDRESS in (used[0], wanted[0]))
        for used in node.host_ports
    )
