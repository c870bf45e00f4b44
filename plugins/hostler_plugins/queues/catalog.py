"""All queues, and which of them a pod is in."""

import math
from collections import Counter
from collections.abc import Mapping

import msgspec
import structlog
from msgspec.structs import replace

from hostler import Nodes, PodInfo, PodTemplate, SnapshotView
from hostler.objects import (
    ClusterQueue,
    Deployment,
    Job,
    KaiPodGroup,
    LocalQueue,
    Namespace,
    Object,
    Selector,
    StatefulSet,
    VolcanoPodGroup,
    WorkloadPriorityClass,
)
from hostler_plugins.gangs.declarations import group_object
from hostler_plugins.queues import kueue, sources
from hostler_plugins.queues.args import QueuesArgs
from hostler_plugins.queues.tree import Demand, FlavorResource, Queue, Quota

_log = structlog.get_logger()

KINDS = *kueue.KINDS, *sources.KINDS, LocalQueue, Namespace, WorkloadPriorityClass
"""A catalog is outdated when one of these changes."""

QUEUE = "hostler/queue"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"
KAI_QUEUE = "kai.scheduler/queue"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"

_KUEUE_LABELS = frozenset(f"kueue.x-k8s.io/{name}" for name in ("managed", "podset", "cluster-queue-name"))
_KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"
_PREEMPTABLE = "volcano.sh/preemptable"
_KAI_NON_PREEMPTIBLE, _SYSTEM_CRITICAL = 100, 2_000_000_000


class Membership(msgspec.Struct, frozen=True):
    """A pod that Kueue has admitted is charged to its `queue`, but does not wait in it.

    Among queues, a `priority` takes the place of the pod's own.
    """

    queue: Queue | None = None
    problem: str = ""
    is_admitted: bool = False
    priority: int | None = None

    def priority_of(self, pod: PodInfo) -> int:
        return pod.priority if self.priority is None else self.priority

    def protects(self, pod: PodInfo) -> bool:
        """Whether no job of a queue may evict it."""
        source = self.queue.source if self.queue else None
        if source == "KAI":
            stated = pod.labels.get("kai.scheduler/preemptibility")
            return stated == "non-preemptible" if stated else pod.priority >= _KAI_NON_PREEMPTIBLE
        marks = pod.annotations.get(_PREEMPTABLE), pod.labels.get(_PREEMPTABLE)
        return pod.priority >= _SYSTEM_CRITICAL or (source == "Volcano" and "false" in marks)

    @property
    def waits_in(self) -> Queue | None:
        return None if self.is_admitted else self.queue


_NONE = Membership()


def workload_of(pod: PodTemplate) -> tuple[type[Object], str] | None:
    """The kind and key of the Job, Deployment or StatefulSet that made it."""
    if (owner := pod.controller) is None:
        return None
    if owner.kind == "ReplicaSet" and (revision := pod.labels.get("pod-template-hash")):
        return Deployment, f"{pod.namespace}/{owner.name.removesuffix(f'-{revision}')}"
    for kind in Job, StatefulSet:
        if owner.kind == kind.kind and owner.api_version in ("", kind.api_version):
            return kind, f"{pod.namespace}/{owner.name}"
    return None


class Catalog:
    """On a cluster that `is_live`, Kueue admits to the ClusterQueues that it has given a status. Offline
    there may be pods that it has not seen, so only those with its marks count as admitted."""

    def __init__(self, snapshot: SnapshotView, args: QueuesArgs, *, is_live: bool) -> None:
        self._snapshot, self._args, self._is_live = snapshot, args, is_live
        self._kueue, cohorts = kueue.kueue_queues(snapshot)
        self._own, self._elastic = sources.profile_queues(args), sources.elastic_quotas(snapshot)
        self._volcano, self._kai = sources.volcano_queues(snapshot), sources.kai_queues(snapshot)
        others = [
            each for tree in (self._own, self._volcano, self._kai, self._elastic) for each in tree.values()
        ]
        self.has_kai_queues = bool(self._kai)
        roots = list(dict.fromkeys(queue.root for queue in others))
        self.queues = [*self._kueue.values(), *cohorts, *others, *roots]
        self._by_namespace = {
            ns: self._own[name] for name, each in args.queues.items() for ns in each.namespaces
        }
        self._kueue_namespaces = {key.partition("/")[0] for key in snapshot.all(LocalQueue)}
        self._local: dict[str, Membership] = {}
        self._lent_from_nodes = {
            (queue.root, key) for queue in others for key, quota in queue.quotas.items() if quota.unlent
        }
        self.keeps_room = bool(self._lent_from_nodes)
        self._flavors = {f.name: f for queue in others for group in queue.groups for f in group.flavors}
        self._capacities: dict[tuple[Queue, FlavorResource], float] = {}
        self._outside, self._unchecked_flavors = Counter[FlavorResource](), tuple(args.flavors)
        self.totals: dict[Queue, Mapping[str, float]] = {}
        """For each root, how much there is to share of each resource."""

    def follow_nodes(self, nodes: Nodes) -> None:
        """What a queue does not lend comes out of what the open nodes have, so that is the root's limit."""
        is_open = nodes.column(("Queues", "open"), lambda n: not (n.node and n.node.spec.unschedulable), bool)
        for root, key in self._lent_from_nodes:
            allocatable = nodes.allocatable(key[1])[nodes.matching(self._flavors[key[0]].selector) & is_open]
            self._capacities[root, key] = float(allocatable.sum(dtype=float)) or root.quotas[key].guarantee
        self._set_root_limits()
        for name in self._unchecked_flavors if len(nodes) else ():
            if not nodes.matching(Selector.of(self._args.flavors[name])).any():
                _log.warning("no node has the labels of this flavor, so its quotas hold nowhere", flavor=name)
        self._unchecked_flavors = () if len(nodes) else self._unchecked_flavors
        resources = {name for queue in self.queues for group in queue.groups for name in group.resources}
        capacities = {name: float(nodes.allocatable(name).sum(dtype=float)) for name in resources}
        for root in (queue for queue in self.queues if queue.parent is None):
            limits = Counter[str]()
            for (_, resource), quota in root.quotas.items():
                limits[resource] += quota.limit  # type: ignore[assignment]
            self.totals[root] = capacities | {name: n for name, n in limits.items() if n < math.inf}

    def taken_outside(self, amounts: Mapping[str, int], labels: Mapping[str, str]) -> Demand:
        """What a pod in no queue, on such a node, takes of the room that is not lent."""
        keys = {key for _, key in self._lent_from_nodes if self._flavors[key[0]].selector.matches(labels)}
        return {key: amounts[key[1]] for key in keys if key[1] in amounts}

    def count_outside(self, demand: Demand, sign: int) -> None:
        self._outside.update({key: sign * amount for key, amount in demand.items()})
        self._set_root_limits()

    def _set_root_limits(self) -> None:
        for (root, key), capacity in self._capacities.items():
            root.quotas[key] = Quota(root.quotas[key].guarantee, max(capacity - self._outside[key], 0))

    def membership(self, pod: PodTemplate) -> Membership:
        """Labels count on the pod and on its workload."""
        labels = pod.labels
        if workload := workload_of(pod):
            if known := self._snapshot.get(*workload):
                labels = {**known.metadata.labels, **labels}
            elif workload[0] is Job and pod.namespace in self._kueue_namespaces and KUEUE_QUEUE not in labels:
                return Membership(problem=f"its Job {workload[1]} is not known, so neither is its queue")
        found = self._by_labels(pod, labels)
        if not (name := labels.get(KUEUE_PRIORITY)):
            return found
        if priority := self._snapshot.get(WorkloadPriorityClass, name):
            return replace(found, priority=priority.value)
        problem = "" if found.is_admitted else f"WorkloadPriorityClass {name} does not exist"
        return replace(found, problem=found.problem or problem)

    def _by_labels(self, pod: PodTemplate, labels: Mapping[str, str]) -> Membership:
        """The first of: the profile's queue for its namespace, which no label gets it out of, a queue that it
        names, its PodGroup's, and another of its namespace."""
        snapshot, namespace = self._snapshot, pod.namespace
        if queue := self._by_namespace.get(namespace):
            named = self._own.get(label := labels.get(QUEUE, queue.name))
            if named is None or queue not in named.path():
                return Membership(
                    queue, f"namespace {namespace} is in {queue}, and {label} is not below that"
                )
            return _member(named, "")
        if name := labels.get(QUEUE):
            return self._in_profile(name, namespace)
        if name := labels.get(KUEUE_QUEUE):
            return self._in_kueue(name, pod)
        group = group_object(snapshot, pod)
        if name := labels.get(KAI_QUEUE) or (group.spec.queue if isinstance(group, KaiPodGroup) else ""):
            return _member(self._kai.get(name), f"KAI's Queue {name}")
        name = group.spec.queue if isinstance(group, VolcanoPodGroup) else pod.annotations.get(VOLCANO_QUEUE)
        if name and (name != "default" or name in self._volcano):
            return _member(self._volcano.get(name), f"Volcano's Queue {name}")
        if queue := self._elastic.get(namespace):
            return _member(queue, "")
        if namespace in self._kueue_namespaces and snapshot.get(LocalQueue, f"{namespace}/default"):
            return self._in_kueue("default", pod)
        return _NONE

    def _in_profile(self, name: str, namespace: str) -> Membership:
        found = _member(self._own.get(name), f"the profile's queue {name}")
        if found.queue and any(
            each.name and self._args.queues[each.name].namespaces for each in found.queue.path()
        ):
            return Membership(found.queue, f"queue {name} does not take pods of namespace {namespace}")
        return found

    def _in_kueue(self, name: str, pod: PodTemplate) -> Membership:
        key = f"{pod.namespace}/{name}"
        found = self._local.get(key) or self._local.setdefault(key, self._through_local_queue(key))
        is_marked = _KUEUE_WORKLOAD in pod.annotations or not _KUEUE_LABELS.isdisjoint(pod.labels)
        if is_marked and self._args.defer_to_kueue and not self._is_live:
            return Membership(found.queue, is_admitted=True)
        return found

    def _through_local_queue(self, key: str) -> Membership:
        snapshot, (namespace, _, name) = self._snapshot, key.partition("/")
        if (local := snapshot.get(LocalQueue, key)) is None:
            return (
                self._in_profile(name, namespace) if name in self._own else _member(None, f"LocalQueue {key}")
            )
        name = local.spec.cluster_queue
        found = _member(self._kueue.get(name), f"ClusterQueue {name}")
        if (obj := snapshot.get(ClusterQueue, name)) is None:
            return found
        if self._is_live and obj.status.conditions and self._args.defer_to_kueue:
            return Membership(found.queue, is_admitted=True)
        known = snapshot.get(Namespace, namespace)
        labels = {"kubernetes.io/metadata.name": namespace, **(known.metadata.labels if known else {})}
        if not Selector.of(obj.spec.namespace_selector).matches(labels):
            return Membership(found.queue, f"the namespaceSelector of queue {name} does not take {namespace}")
        if local.spec.stop_policy not in ("", "None"):
            return Membership(found.queue, f"LocalQueue {key} is stopped")
        return found


def _member(queue: Queue | None, named: str) -> Membership:
    if queue is None:
        return Membership(problem=f"{named} does not exist")
    if not queue.takes_pods:
        return Membership(queue, f"{queue} has queues below it, so it takes no pods itself")
    return Membership(queue, next((each.problem for each in queue.path() if each.problem), ""))
