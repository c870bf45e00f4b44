"""Keeps a pod that names a node to that node."""

from hostler import Nodes, Plugin, PodInfo, Rejections, Status

OTHER_NODE = Status.unresolvable("node(s) didn't match the requested node name")


class NodeName(Plugin):
    wakes_on = ()

    def pre_filter(self, pod: PodInfo) -> Status | None:
        return None if pod.pod.spec.node_name else Status.SKIP

    def filter_nodes(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        if not pod.spec.node_name:
            return {}
        return {OTHER_NODE: ~nodes.names().is_in([pod.spec.node_name])}
