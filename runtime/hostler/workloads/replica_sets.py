"""A ReplicaSet or ReplicationController keeps a number of active pods."""

import heapq
from collections import Counter
from itertools import repeat

from hostler.objects import Pod, ReplicaSet, ReplicationController
from hostler.objects.times import seconds_of
from hostler.workloads.actions import NOTHING, Actions, Observed
from hostler.workloads.metadata import owned_by
from hostler.workloads.mutations import sample_of
from hostler.workloads.ownership import address_of
from hostler.workloads.pods import OwnedPods

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def reconcile(replica_set: ReplicaSet | ReplicationController, seen: Observed) -> Actions:
    pods, template = seen.ownership.pods(address_of(replica_set)), replica_set.spec.template
    missing = replica_set.spec.replicas - len(pods.active)
    if missing > 0:
        pod = Pod(owned_by(replica_set, template.metadata), template.spec)
        return Actions(repeat(pod, missing), like=sample_of(seen.ended, pods.active.values()))
    return Actions(delete=least_useful(pods, -missing)) if missing else NOTHING


def least_useful(pods: OwnedPods, count: int) -> list[Pod]:
    """Unplaced pods first, then unready ones, then by deletion cost, crowding on their node, and youth."""
    crowding = Counter(pod.spec.node_name for pod in pods.active.values())

    def usefulness(pod: Pod) -> tuple[bool, bool, int, int, float, str]:
        node, cost = pod.spec.node_name, pod.metadata.annotations.get(_DELETION_COST, "")
        number = int(cost) if len(cost) < 12 and cost.removeprefix("-").isdecimal() else 0
        created_s = seconds_of(pod.metadata.creation_timestamp)
        return bool(node), pod.name not in pods.unready, number, -crowding[node], -created_s, pod.name

    return heapq.nsmallest(count, pods.active.values(), key=usefulness)
