"""Which pods must leave a node that goes, and what forbids evicting them.

The rules are those of the Eviction API and of cluster-autoscaler.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal, get_args

import msgspec

from hostler.controllers.budgets import covering
from hostler.controllers.pinning import pinned_node
from hostler.errors import InputError, did_you_mean
from hostler.objects import PodDisruptionBudget, Volume
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.view import SnapshotView

Obstacle = Literal["budget", "no-controller", "local-storage", "safe-to-evict"]

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_MIRROR = "kubernetes.io/config.mirror"


class Move(msgspec.Struct, frozen=True, gc=False):
    """A pod is evicted, and its replacement placed. Pods with the same `step` are evicted together."""

    pod: str
    from_: str = msgspec.field(name="from")
    to: str
    step: int


def tenants(node: NodeView) -> list[PodInfo]:
    """The pods that need another node: not DaemonSet pods, mirror pods, or those already terminating."""
    return sorted((pod for pod in node.pods if not _goes_with_node(pod)), key=lambda pod: pod.key)


def _goes_with_node(pod: PodInfo) -> bool:
    owner = pod.template.controller
    is_tied = owner is not None and owner.kind in ("DaemonSet", "Node")
    return is_tied or pod.terminating or _MIRROR in pod.annotations


class Evictions:
    """Judges evictions by the budgets as they are now. The obstacles in `ignore` do not count."""

    def __init__(self, snapshot: SnapshotView, ignore: Collection[Obstacle]) -> None:
        for name in ignore:
            if name not in get_args(Obstacle):
                raise InputError(f"unknown obstacle {name!r}{did_you_mean(name, get_args(Obstacle))}")
        self._snapshot, self._ignore = snapshot, ignore
        self._budgets = {} if "budget" in ignore else dict(snapshot.all(PodDisruptionBudget))
        self._budgets_of = covering(self._budgets.values())

    def forbidden(self, pods: Iterable[PodInfo], spent: Counter[str]) -> dict[PodInfo, str]:
        """Why each of the pods that cannot be evicted cannot. The others are added to `spent`, by budget."""
        reasons = {}
        for pod in pods:
            if reason := self._by_itself(pod) or self._by_budget(pod, spent):
                reasons[pod] = reason
        return reasons

    def _by_itself(self, pod: PodInfo) -> str | None:
        if node_name := pinned_node(pod.pod, self._snapshot.all):
            return f"its controller's template has nodeName: {node_name}, so the next pod would go there"
        safe = pod.annotations.get(_SAFE_TO_EVICT)
        if safe == "true":
            return None
        if safe == "false" and "safe-to-evict" not in self._ignore:
            return f'it has the annotation {_SAFE_TO_EVICT}: "false"'
        if pod.template.controller is None and "no-controller" not in self._ignore:
            return "it has no controller, so nothing would replace it"
        if pod.spec.volumes and "local-storage" not in self._ignore:
            spared = [name.strip() for name in pod.annotations.get(_SAFE_VOLUMES, "").split(",")]
            for volume in pod.spec.volumes:
                if (kind := _local_kind(volume)) and volume.name not in spared:
                    return f"it would lose its local storage: {kind} volume {volume.name}"
        return None

    def _by_budget(self, pod: PodInfo, spent: Counter[str]) -> str | None:
        keys = self._budgets_of(pod.pod) if self._budgets and pod.pod.status.phase != "Pending" else ()
        if not keys:
            return None
        if len(keys) > 1:
            listed = ", ".join(sorted(keys))
            return f"it has more than one disruption budget, which eviction refuses: {listed}"
        budget, ready = self._budgets[keys[0]], pod.pod.status.condition("Ready")
        status = budget.status
        if ready is not None and ready.status != "True":
            is_met = status.current_healthy - spent[budget.key] >= status.desired_healthy > 0
            if is_met or budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
                return None
        if spent[budget.key] >= status.disruptions_allowed:
            allowed = status.disruptions_allowed
            said = f"{allowed}, which other moves use up" if allowed > 0 else "no eviction"
            return f"disruption budget {budget.key} allows {said}"
        spent[budget.key] += 1
        return None


def _local_kind(volume: Volume) -> str | None:
    if volume.empty_dir is not None and volume.empty_dir.get("medium") != "Memory":
        return "emptyDir"
    return None if volume.host_path is None else "hostPath"
