"""Keeps two pods that want the same host port off one node."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from hostler import Change, Depends, Event, Nodes, NodeView, Plugin, PodInfo, PodTemplate, Rejections, Status
from hostler.objects import Pod

TAKEN = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")
ANY_ADDRESS = "0.0.0.0"

Port = tuple[str, str, int]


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

    def filter_after_preemption(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        ports, priority = pod.template.host_ports, pod.priority
        key, read = ("ports kept", ports, priority), partial(_stay_taken, ports, priority)
        return {TAKEN: nodes.column(key, read, bool, reads_pods=True)}

    def most_members(self, pods: Sequence[PodTemplate], nodes: Nodes) -> int | None:
        return 1 if set(pods[0].host_ports).intersection(*(pod.host_ports for pod in pods)) else None

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        if not isinstance(change.old, Pod):
            return True
        freed = {port[1:] for port in PodInfo(change.old).template.host_ports}
        return any(port[1:] in freed for port in pod.host_ports)


def _is_taken(wanted: Port, node: NodeView) -> bool:
    return _clashes(wanted, node.host_ports)


def _stay_taken(wanted: Iterable[Port], priority: int, node: NodeView) -> bool:
    kept = [port for pod in node.pods if pod.priority >= priority for port in pod.template.host_ports]
    return any(_clashes(port, kept) for port in wanted)


def _clashes(wanted: Port, in_use: Iterable[Port]) -> bool:
    return any(
        used[1:] == wanted[1:] and (used[0] == wanted[0] or ANY_ADDRESS in (used[0], wanted[0]))
        for used in in_use
    )
