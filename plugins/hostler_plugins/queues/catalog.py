"""All queues, and which of them a pod is in."""

import math
from collections import Counter
from collections.abc import Mapping

import msgspec

from hostler import Nodes, PodTemplate, SnapshotView
from hostler.objects import ClusterQueue, Job, KaiPodGroup, LocalQueue, Namespace, Selector, VolcanoPodGroup
from hostler_plugins.gangs.declarations import group_object
from hostler_plugins.queues import kueue, sources
from hostler_plugins.queues.args import QueuesArgs
from hostler_plugins.queues.tree import NO_QUOTA, FlavorResource, Queue, Quota

KINDS = *kueue.KINDS, *sources.KINDS, LocalQueue, Namespace
"""A catalog is outdated when one of these changes."""

QUEUE = "hostler/queue"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
KAI_QUEUE = "kai.scheduler/queue"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"

_KUEUE_LABELS = frozenset(f"kueue.x-k8s.io/{name}" for name in ("managed", "podset", "cluster-queue-name"))
_KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"


class Membership(msgspec.Struct, frozen=True):
    """A pod that Kueue has admitted is charged to its `queue`, but does not wait in it."""

    queue: Queue | None = None
    problem: str = ""
    is_admitted: bool = False

    @property
    def waits_in(self) -> Queue | None:
        return None if self.is_admitted else self.queue


_NONE = Membership()


def job_of(snapshot: SnapshotView, pod: PodTemplate) -> Job | None:
    return snapshot.get(Job, key) if (key := job_key(pod)) else None


def job_key(pod: PodTemplate) -> str | None:
    owner = pod.controller
    is_job = owner is not None and owner.kind == "Job" and owner.api_version in ("", Job.api_version)
    return f"{pod.namespace}/{owner.name}" if owner and is_job else None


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
        self._flavors = {f.name: f for queue in others for group in queue.groups for f in group.flavors}
        self.totals: dict[Queue, Mapping[str, float]] = {}
        """For each root, how much there is to share of each resource."""

    def follow_nodes(self, nodes: Nodes) -> None:
        """What a queue does not lend comes out of what the nodes have, so that is the root's limit."""
        for root, key in self._lent_from_nodes:
            capacity = self._capacity(nodes, key) or max(root.quotas[key].guarantee, 0) or math.inf
            root.quotas[key] = Quota(root.quotas.get(key, NO_QUOTA).guarantee, capacity)
        resources = {name for queue in self.queues for group in queue.groups for name in group.resources}
        allocatable = {name: float(nodes.allocatable(name).sum(dtype=float)) for name in resources}
        for root in (queue for queue in self.queues if queue.parent is None):
            limits = Counter[str]()
            for (_, resource), quota in root.quotas.items():
                limits[resource] += quota.limit  # type: ignore[assignment]
            self.totals[root] = allocatable | {name: n for name, n in limits.items() if n < math.inf}

    def _capacity(self, nodes: Nodes, key: FlavorResource) -> float:
        return float(
            nodes.allocatable(key[1])[nodes.matching(self._flavors[key[0]].selector)].sum(dtype=float)
        )

    def membership(self, pod: PodTemplate) -> Membership:
        """The first of: a queue that the pod or its Job names, its PodGroup's, and its namespace's."""
        snapshot, namespace, labels = self._snapshot, pod.namespace, pod.labels
        if key := job_key(pod):
            if job := snapshot.get(Job, key):
                labels = {**job.metadata.labels, **labels}
            elif namespace in self._kueue_namespaces and KUEUE_QUEUE not in labels:
                return Membership(problem=f"its Job {key} is not known, so neither is its queue")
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
        if queue := self._by_namespace.get(namespace) or self._elastic.get(namespace):
            return _member(queue, "")
        if namespace in self._kueue_namespaces and snapshot.get(LocalQueue, f"{namespace}/default"):
            return self._in_kueue("default", pod)
        return _NONE

    def _in_profile(self, name: str, namespace: str) -> Membership:
        found = _member(self._own.get(name), f"the profile's queue {name}")
        if found.queue and namespace not in (self._args.queues[name].namespaces or [namespace]):
            return Membership(found.queue, f"queue {name} does not take pods of namespace {namespace}")
        return found

    def _in_kueue(self, name: str, pod: PodTemplate) -> Membership:
        key = f"{pod.namespace}/{name}"
        found = self._local.get(key) or self._local.setdefault(key, self._through_local_queue(key))
        is_marked = _KUEUE_WORKLOAD in pod.annotations or not _KUEUE_LABELS.isdisjoint(pod.labels)
        if is_marked and self._args.defer_to_kueue and not (self._is_live and found.queue):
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
    return Membership(queue, next((each.problem for each in queue.path() if each.problem), ""))
