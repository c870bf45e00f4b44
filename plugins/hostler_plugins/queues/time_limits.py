"""How long a pod may run, and so when its room is sure to be free."""

import math

from hostler import PodInfo, SnapshotView
from hostler.objects import Job, seconds_of
from hostler_plugins.queues.catalog import workload_of

MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"

UNKNOWN = 1e18
"""The end of a pod that will end at some time. It is later than any real time, and earlier than never."""

OVERRUN_S = 600.0
"""A pod that is still there this long after its limit has one that nobody enforces."""

_RUN_FOR_GOOD = frozenset(["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Node"])


def limit_of(snapshot: SnapshotView, pod: PodInfo) -> float:
    """The shortest of those that the pod and its Job state, in seconds, or else infinity."""
    limits, labelled = [pod.spec.active_deadline_seconds], [pod.labels]
    if (workload := workload_of(pod.template)) and isinstance(job := snapshot.get(*workload), Job):
        limits.append(job.spec.active_deadline_seconds)
        labelled.append(job.metadata.labels)
    for labels in labelled:
        if (text := labels.get(MAX_EXEC_TIME, "")).isascii() and text.isdigit() and len(text) < 12:
            limits.append(int(text))
    return min((each for each in limits if each and each > 0), default=math.inf)


def end_of(snapshot: SnapshotView, pod: PodInfo, now_s: float) -> float:
    """A pod that has not started is taken to start now."""
    if pod.terminating:
        return now_s
    if (limit_s := limit_of(snapshot, pod)) == math.inf:
        owner = pod.template.controller
        return math.inf if owner and owner.kind in _RUN_FOR_GOOD else UNKNOWN
    started = pod.pod.status.start_time
    end_s = (seconds_of(started) if started else now_s) + limit_s
    return end_s if end_s > now_s - OVERRUN_S else UNKNOWN
