"""The members of each gang that have a node."""

from collections import Counter, defaultdict

from hostler import Index, PodInfo, SnapshotView

from .declarations import gang_of


class Members(Index):
    """For each gang, how many of its members are on each node. Those that are terminating do not count."""

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.on_nodes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if (gang := gang_of(pod.template)) and not pod.terminating:
            self.on_nodes[gang] += Counter({node_name: sign})
            if not self.on_nodes[gang]:
                del self.on_nodes[gang]
