"""Which pods must leave a node that goes, and what forbids evicting them.

The rules are those of the Eviction API, cluster-autoscaler and Karpenter.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from hostler.cluster.embedded.server import EVICTED
from hostler.errors import InputError, did_you_mean
from hostler.objects import Job, Pod, PodDisruptionBudget, StatefulSet, Volume
from hostler.planning.sandbox import Sandbox
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo
from hostler.workloads.budgets import eviction_refusal, needs_disruption
from hostler.workloads.jobs import ending_of, with_failures
from hostler.workloads.other_owners import keeps_name
from hostler.workloads.ownership import Workload

Obstacle = Literal["budget", "no-controller", "local-storage", "safe-to-evict"]

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
DAEMON_SET_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_MIRROR = "kubernetes.io/config.mirror"
_KEEPING = DO_NOT_DISRUPT, "karpenter.sh/do-not-evict"


class Move(msgspec.Struct, frozen=True, gc=False):
    """A pod is evicted, and its replacement placed. Pods with the same `step` are evicted together."""

    pod: str
    from_: str = msgspec.field(name="from")
    to: str
    step: int


def tenants(node: NodeView) -> list[PodInfo]:
    """The pods that need another node: not DaemonSet pods, mirror pods, or those that are replaced
    already."""
    return sorted((pod for pod in node.pods if not _goes_with_node(pod)), key=lambda pod: pod.key)


def _goes_with_node(pod: PodInfo) -> bool:
    owner, notes = pod.template.controller, pod.annotations
    if (owner is not None and owner.kind in ("DaemonSet", "Node")) or _MIRROR in notes:
        return True
    return notes.get(DAEMON_SET_POD) == "true" or (pod.terminating and not (owner and keeps_name(pod.pod)))


class Evictions:
    """Judges evictions before any is made. The obstacles in `ignore` do not count.

    With `wait`, each eviction waits for the last one's replacement, so a budget need only allow one.
    """

    def __init__(self, sandbox: Sandbox, ignore: Collection[Obstacle], *, wait: bool) -> None:
        for name in ignore:
            if name not in get_args(Obstacle):
                raise InputError(f"unknown obstacle {name!r}{did_you_mean(name, get_args(Obstacle))}")
        self.ignore, self.wait = ignore, wait
        self._ownership = sandbox.world.controllers.workloads.ownership
        self._covering = sandbox.world.cluster.storage.budgets.covering
        self._budgets = {} if "budget" in ignore else dict(sandbox.store.all(PodDisruptionBudget))

    def forbidden(self, pods: Iterable[PodInfo], spent: Counter[str]) -> dict[PodInfo, str]:
        """Why each of the pods that cannot be evicted cannot. Unless it waits, the others add to `spent`."""
        reasons = {}
        for pod in pods:
            if not pod.terminating and (reason := self._by_itself(pod) or self._by_budget(pod, spent)):
                reasons[pod] = reason
        return reasons

    def may_lose(self, pod: Pod) -> bool:
        """Whether it may be evicted though nothing replaces it."""
        return "no-controller" in self.ignore or pod.metadata.annotations.get(_SAFE_TO_EVICT) == "true"

    def by_annotation(self, pod: PodInfo) -> str | None:
        """A mark that keeps it for a time, such as ``on-completion``, counts as one that keeps it for
        good."""
        notes = {} if "safe-to-evict" in self.ignore else pod.annotations
        for key, value in notes.items():
            if (key in _KEEPING and value != "false") or (
                key == _SAFE_TO_EVICT and value in ("false", "on-completion")
            ):
                return f"it has the annotation {key}: {json.dumps(value[:40])}"
        return None

    def _by_itself(self, pod: PodInfo) -> str | None:
        owner = self._ownership.workloads.get(self._ownership.owner_of(pod.pod))
        if owner and (node_name := _template_node(owner)):
            return f"its controller's template has nodeName: {node_name}, so the next pod would go there"
        if reason := self.by_annotation(pod):
            return reason
        if pod.annotations.get(_SAFE_TO_EVICT) == "true":
            return None
        if "no-controller" not in self.ignore:
            if pod.template.controller is None and owner is None:
                return "it has no controller, so nothing would replace it"
            if isinstance(owner, Job) and _fails(owner, pod):
                return f"its eviction would fail Job {owner.key}, so nothing would replace it"
        if pod.spec.volumes and "local-storage" not in self.ignore:
            spared = [name.strip() for name in pod.annotations.get(_SAFE_VOLUMES, "").split(",")]
            for volume in pod.spec.volumes:
                if (kind := _local_kind(volume)) and volume.name not in spared:
                    return f"it would lose its local storage: {kind} volume {volume.name}"
        return None

    def _by_budget(self, pod: PodInfo, spent: Counter[str]) -> str | None:
        budgets = [self._budgets[key] for key in self._covering(pod.pod)] if self._budgets else []
        if not budgets:
            return None
        if reason := eviction_refusal(pod.pod, budgets):
            return reason
        key, status = budgets[0].key, budgets[0].status
        left = replace(status, current_healthy=status.current_healthy - spent[key])
        if not self.wait and needs_disruption(pod.pod, [replace(budgets[0], status=left)]):
            if spent[key] >= status.disruptions_allowed:
                return (
                    f"disruption budget {key} allows {status.disruptions_allowed}, which other moves use up"
                )
            spent[key] += 1
        return None


def _template_node(owner: Workload) -> str:
    if isinstance(owner, StatefulSet):
        return str((owner.spec.template.get("spec") or {}).get("nodeName") or "")
    return str(owner.spec.template.spec.node_name) if hasattr(owner.spec, "template") else ""


def _fails(job: Job, pod: PodInfo) -> bool:
    evicted = replace(pod.pod, status=replace(pod.pod.status, conditions=(EVICTED,)))
    status = with_failures(job, [evicted])
    return not ending_of(job) and (
        ending_of(replace(job, status=status)) == "Failed"
        or status.failed_indexes != job.status.failed_indexes
    )


def _local_kind(volume: Volume) -> str | None:
    if volume.empty_dir is not None and volume.empty_dir.get("medium") != "Memory":
        return "emptyDir"
    return None if volume.host_path is None else "hostPath"
