"""The members of each gang that have a node."""

from hostler import Index, PodInfo, SnapshotView

from .pod_sets import group_of


class Members(Index):
    """For each group, the node of each member by its UID. Those that are terminating do not count."""

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.of: dict[str, dict[str, str]] = {}

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if (gang := group_of(pod.template)) and not pod.terminating:
            if sign > 0:
                self.of.setdefault(gang, {})[pod.uid] = node_name
            else:
                del self.of[gang][pod.uid]
                if not self.of[gang]:
                    del self.of[gang]

    def pods(self, gang: str) -> list[PodInfo]:
        return [record.pod for record in map(self.snapshot.placement, self.of.get(gang, ())) if record]
