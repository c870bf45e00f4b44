"""The condition that a victim is given before it is deleted, from which the next leader learns what is going
on. It is kube-scheduler's, with more in its message only where kube-scheduler would not have chosen that pod.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from hostler.objects import Condition, Pod
from hostler.snapshot.placement import PREEMPTED, is_marked
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.view import Index, SnapshotView

_TYPE = "DisruptionTarget"
_PREEMPTOR = re.compile(r" \(for pod (\S+)\)")
_FIRST = re.compile(r" \(its whole gang goes, from pod (\S+)\)")

SPARED = Condition(_TYPE, "False")


def mark(profile: str, preemptor: PodInfo | None, first_of_gang: PodInfo | None) -> Condition:
    """Name the `preemptor` if the victim is not simply a pod of lower priority on the nominated node."""
    message = f"{profile}: preempting to accommodate a higher priority pod"
    if preemptor:
        message = f"{profile}: preempting to accommodate another pod (for pod {preemptor.uid})"
    if first_of_gang:
        message += f" (its whole gang goes, from pod {first_of_gang.uid})"
    return Condition(_TYPE, "True", PREEMPTED, message)


def _named(pod: Pod, role: re.Pattern[str]) -> str | None:
    found = pod.status.condition(_TYPE)
    return match[1] if found and is_marked(pod) and (match := role.search(found.message)) else None


def left_behind(pods: Collection[Pod]) -> Iterator[Pod]:
    """The members that still run, of gangs whose eviction has begun."""
    staying = {pod.metadata.uid: pod for pod in pods if not pod.metadata.deletion_timestamp}
    for pod in staying.values():
        if (first := _named(pod, _FIRST)) and first not in staying and not pod.finished:
            yield pod


def is_going(snapshot: SnapshotView, pod: PodInfo) -> bool:
    """Whether a mark that is not kube-scheduler's has sealed its fate, for whichever preemptor."""
    if first := _named(pod.pod, _FIRST):
        record = snapshot.placement(first)
        return pod.terminating or record is None or record.pod.terminating
    return pod.terminating and _named(pod.pod, _PREEMPTOR) is not None


class Terminating(Index):
    """The UIDs of the terminating victims whose marks name their preemptor, by its UID."""

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.by_preemptor: defaultdict[str, set[str]] = defaultdict(set)
        self._preemptors: dict[str, str] = {}

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if not pod.terminating:
            return
        if sign > 0 and (preemptor := _named(pod.pod, _PREEMPTOR)):
            self._preemptors[pod.uid] = preemptor
            self.by_preemptor[preemptor].add(pod.uid)
        elif preemptor := self._preemptors.pop(pod.uid, None):
            self.by_preemptor[preemptor].remove(pod.uid)
            if not self.by_preemptor[preemptor]:
                del self.by_preemptor[preemptor]
