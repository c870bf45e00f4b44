"""The one record of all that a pod holds."""

import msgspec

from hostler.objects import Object, Pod
from hostler.snapshot.pod_info import PodInfo

PREEMPTED = "PreemptionByScheduler"


def is_marked(pod: Pod) -> bool:
    """Whether a scheduler has marked it as a victim."""
    mark = pod.status.condition("DisruptionTarget")
    return mark is not None and (mark.status, mark.reason) == ("True", PREEMPTED)


class Placement(msgspec.Struct, frozen=True, gc=False):
    """A pod on a node, or nominated for it. Removing the record frees everything in it.

    `attempt` numbers the scheduling attempt that made it, and is 0 once the cluster has confirmed it.
    `held` has volumes and claims as they will be when the pod is bound; they hide the cluster's versions.
    `victims` are the UIDs of the pods that a nominated pod waits for.
    """

    pod: PodInfo
    node_name: str
    attempt: int = 0
    held: tuple[Object, ...] = ()
    nominated: bool = False
    victims: tuple[str, ...] = ()

    def awaits(self, other: PodInfo) -> bool:
        """Whether that pod of its node is leaving to make room.

        A nomination that was taken up from the cluster names no victims, but they are marked.
        """
        if other.uid in self.victims:
            return True
        return other.terminating and other.priority < self.pod.priority and is_marked(other.pod)
