"""The members of each gang that have a node."""

from hostler import Index, PodInfo, SnapshotView, per_template

from .pod_sets import group_of

_group_of = per_template(group_of)


class Members(Index):
    """For each group, the node of each member by its UID. Those that are terminating do not count."""

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.of: dict[str, dict[str, str]] = {}
        self._awaited: list[tuple[str, ...]] = []  # each nomination's victims, as last seen
        self._victims: set[str] = set()

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if (gang := _group_of(pod.template)) and not pod.terminating:
            if sign > 0:
                self.of.setdefault(gang, {})[pod.uid] = node_name
            else:
                del self.of[gang][pod.uid]
                if not self.of[gang]:
                    del self.of[gang]

    def pods(self, gang: str) -> list[PodInfo]:
        return [record.pod for record in map(self.snapshot.placement, self.of.get(gang, ())) if record]

    def leaving(self, gang: str) -> set[str]:
        """The UIDs of those that preemption has chosen or marked, and has yet to delete."""
        members = self.pods(gang)
        awaited = [each.victims for each in self.snapshot.nominations if each.victims] if members else []
        if members and awaited != self._awaited:
            self._awaited, self._victims = awaited, set().union(*set(awaited))
        return {pod.uid for pod in members if pod.uid in self._victims or _is_marked(pod)}

    def staying(self, gang: str) -> list[PodInfo]:
        leaving = self.leaving(gang)
        return [pod for pod in self.pods(gang) if pod.uid not in leaving]


def _is_marked(pod: PodInfo) -> bool:
    mark = pod.pod.status.condition("DisruptionTarget")
    return mark is not None and (mark.status, mark.reason) == ("True", "PreemptionByScheduler")
