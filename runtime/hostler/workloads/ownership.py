"""Which workload has which pods, ReplicaSets and Jobs.

An owner goes by its address, such as ``Deployment shop/web``, and not by its UID. So a typed workload finds
the pods of its dumped self, and the pods of an owner that the input lacks are still known as one another's
siblings. A pod with no controller belongs to the oldest set that selects it, and the name breaks a tie.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, get_args

from hostler.objects import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    Object,
    Pod,
    ReplicaSet,
    ReplicationController,
    Selector,
    StatefulSet,
)
from hostler.objects.label_index import LabelIndex
from hostler.objects.selector_index import SelectorIndex
from hostler.workloads.pods import OwnedPods, SlottedPods, StatefulPods, index_of, node_of

Workload = CronJob | DaemonSet | Deployment | Job | ReplicaSet | ReplicationController | StatefulSet
WORKLOADS: tuple[type[Workload], ...] = get_args(Workload)

Scalable = Deployment | ReplicaSet | ReplicationController | StatefulSet

HASH_LABEL = "pod-template-hash"

_Adopter = ReplicaSet | ReplicationController | StatefulSet
_Labels = tuple[tuple[str, str], ...]


def address_of(obj: Object) -> str:
    return f"{type(obj).__name__} {obj.key}"


def owner_address(obj: Object) -> str:
    """That of its controller, or empty."""
    meta = obj.metadata
    return f"{owner.kind} {meta.namespace or 'default'}/{owner.name}" if (owner := meta.controller) else ""


def workload_address(pod: Pod) -> str:
    """That of its controller, or of the Deployment that its ReplicaSet is named after; or empty."""
    address = owner_address(pod)
    return f"Deployment {_deployment_key(address)}" if _is_named_by_hash(address, pod) else address


def _is_named_by_hash(address: str, pod: Pod) -> bool:
    return address.startswith("ReplicaSet ") and address.endswith(f"-{pod.metadata.labels.get(HASH_LABEL)}")


class Ownership:
    """Tell it of workloads before their pods, where there is a choice: that is quicker."""

    def __init__(self) -> None:
        self.workloads: dict[str, Workload] = {}
        self._pods: dict[str, OwnedPods] = {}
        self._children: dict[str, dict[str, Workload]] = defaultdict(dict)
        self._hashed_sets: dict[str, dict[str, None]] = defaultdict(dict)
        self._owners: dict[str, str] = {}
        self._adopters: dict[str, SelectorIndex[str]] = defaultdict(SelectorIndex)
        self._selectors: dict[str, Selector] = {}  # of the adopters, by address
        self._orphans: dict[str, dict[_Labels, dict[str, Pod]]] = defaultdict(dict)
        self._orphan_labels: dict[str, LabelIndex[_Labels]] = {}  # made when needed; new labels void it

    def pods(self, address: str) -> OwnedPods:
        return self._pods.get(address) or _no_pods(address)

    def children(self, address: str) -> list[Workload]:
        """The ReplicaSets of a Deployment, or the Jobs of a CronJob."""
        return list(self._children.get(address, {}).values())

    def absent_sets(self, deployment: Deployment) -> list[str]:
        """The ReplicaSets that pods name, that are called after the Deployment, and that do not exist."""
        return [each for each in self._hashed_sets.get(deployment.key, ()) if each not in self.workloads]

    def owner_of(self, pod: Pod) -> str:
        """The address of the workload that has the pod now, or empty."""
        return self._owners.get(pod.key, "")

    def deployment_of(self, address: str) -> str:
        """The address of the Deployment that owns this workload, or empty."""
        parent = owner_address(self.workloads[address]) if address in self.workloads else ""
        return parent if isinstance(self.workloads.get(parent), Deployment) else ""

    def all_pods(self, address: str) -> Iterator[Pod]:
        """Those of its children too."""
        yield from self.pods(address).all.values()
        absent = (
            self.absent_sets(owner) if isinstance(owner := self.workloads.get(address), Deployment) else ()
        )
        for child in *self._children.get(address, ()), *absent:
            yield from self.pods(child).all.values()

    def workload_changed(self, old: Workload | None, new: Workload | None) -> set[str]:
        """Returns the other workloads that have gained or lost a pod by it."""
        workload = new or old
        assert workload is not None
        address = address_of(workload)
        if old is not None:
            del self.workloads[address]
            if parent := owner_address(old):
                _discard(self._children, parent, address)
        if new is not None:
            self.workloads[address] = new
            if parent := owner_address(new):
                self._children[parent][address] = new
        return self._adopt(address, old, new) if isinstance(workload, _Adopter) else set()

    def _adopt(self, address: str, old: Workload | None, new: Workload | None) -> set[str]:
        before, after = (each.spec.selector if isinstance(each, _Adopter) else None for each in (old, new))
        if before == after:
            return set()
        namespace, selectors = address.partition(" ")[2].partition("/")[0], []
        if before:
            self._adopters[namespace].remove(address)
            selectors.append(self._selectors.pop(address))
        if after:
            selectors.append(Selector.of(after))
            self._selectors[address] = selectors[-1]
            self._adopters[namespace].add(address, selectors[-1])
        concerned = self._orphans_selected(namespace, selectors) if self._orphans.get(namespace) else []
        return {owner for pod in concerned for owner in self.pod_changed(pod, pod) if owner}

    def _orphans_selected(self, namespace: str, selectors: list[Selector]) -> list[Pod]:
        orphans = self._orphans[namespace]
        if (index := self._orphan_labels.get(namespace)) is None:
            index = self._orphan_labels[namespace] = LabelIndex()
            for labels in orphans:
                index.add(labels, dict(labels))
        selected = dict.fromkeys(labels for selector in selectors for labels in index.matching(selector))
        return [pod for labels in selected for pod in orphans.get(labels, {}).values()]

    def pod_changed(self, old: Pod | None, new: Pod | None) -> tuple[str, str]:
        """Returns the pod's owner before and after."""
        if old is None or new is None:
            return self._remove(old) if old else "", self._add(new) if new else ""
        was, now = old.metadata, new.metadata
        if was.labels is now.labels and was.owner_references is now.owner_references:
            # As on binding: it keeps its place in every index, unless the workloads have changed.
            address = self._find_owner(new)
            if address == (self._owners.get(new.key, "") if self._owners else ""):
                if address:
                    self._pods[address].update(new)
                return address, address
        return self._remove(old), self._add(new)

    def _remove(self, pod: Pod) -> str:
        if pod.metadata.labels and pod.metadata.controller is None:
            orphans = self._orphans[pod.metadata.namespace or "default"]
            _discard(orphans, tuple(pod.metadata.labels.items()), pod.name)
        if address := self._owners.pop(pod.key, ""):
            pods = self._pods[address]
            pods.remove(pod.metadata.name)
            if not pods.all:
                del self._pods[address]
                _discard(self._hashed_sets, _deployment_key(address), address)
        return address

    def _add(self, pod: Pod) -> str:
        if address := self._find_owner(pod):
            if (pods := self._pods.get(address)) is None:
                pods = self._pods[address] = _no_pods(address)
                if _is_named_by_hash(address, pod):
                    self._hashed_sets[_deployment_key(address)][address] = None
            pods.add(pod)
            self._owners[pod.key] = address
        return address

    def _find_owner(self, pod: Pod) -> str:
        """A pod with no controller is also filed as an orphan."""
        meta = pod.metadata
        if meta.owner_references and (address := owner_address(pod)):
            if type(owner := self.workloads.get(address)) is not StatefulSet:
                return address
            selector = self._selectors.get(address) or Selector.of(owner.spec.selector)
            return address if selector.matches(meta.labels) else ""
        if not meta.labels:
            return ""
        namespace = meta.namespace or "default"
        orphans, labels = self._orphans[namespace], tuple(meta.labels.items())
        if (alike := orphans.get(labels)) is None:
            alike = orphans[labels] = {}
            self._orphan_labels.pop(namespace, None)
        alike[meta.name] = pod
        if namespace not in self._adopters or not (found := self._adopters[namespace].matching(meta.labels)):
            return ""
        adopters = map(self.workloads.__getitem__, found)
        return address_of(min(adopters, key=lambda each: (each.metadata.creation_timestamp, each.name)))


def _no_pods(address: str) -> OwnedPods:
    kind = address.partition(" ")[0]
    if kind == "StatefulSet":
        return StatefulPods(address.partition("/")[2])
    if kind in ("DaemonSet", "Job"):
        return SlottedPods(node_of if kind == "DaemonSet" else index_of)
    return OwnedPods()


def _deployment_key(address: str) -> str:
    return address.partition(" ")[2].rpartition("-")[0]


def _discard(groups: dict[Any, dict[str, Any]], group: object, member: str) -> None:
    if members := groups.get(group):
        members.pop(member, None)
        if not members:
            del groups[group]
