"""The pods of one workload, indexed so that a reconciler need not walk them all."""

from collections.abc import Callable
from typing import Any

from sortedcontainers import SortedDict, SortedList, SortedSet

from hostler.objects import Pod
from hostler.objects.times import seconds_of

REVISION_LABEL = "controller-revision-hash"
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"


def is_active(pod: Pod) -> bool:
    return not (pod.metadata.deletion_timestamp or pod.finished)


def revision_label(pod: Pod) -> str:
    return pod.metadata.labels.get(REVISION_LABEL, "")


def node_of(pod: Pod) -> str:
    """The node that a DaemonSet's pod is on, or is meant for."""
    required = pod.spec.affinity.node_affinity.required
    if pod.spec.node_name or required is None:
        return pod.spec.node_name
    fields = (field for term in required.node_selector_terms for field in term.match_fields)
    return next((field.values[0] for field in fields if field.operator == "In" and field.values), "")


def index_of(pod: Pod) -> str:
    """The completion index of a Job's pod."""
    return pod.metadata.annotations.get(INDEX_ANNOTATION, "")


def ready_since_s(pod: Pod) -> float:
    ready = pod.status.condition("Ready")
    return seconds_of(ready.last_transition_time if ready else "")


class OwnedPods:
    """Each dict goes by the pod's name. The `unready` pods are among the `active` ones."""

    def __init__(self) -> None:
        self.all: dict[str, Pod] = {}
        self.active: dict[str, Pod] = {}
        self.unready: dict[str, Pod] = {}

    def add(self, pod: Pod) -> None:
        name = pod.metadata.name
        self.all[name] = pod
        if is_active(pod):
            self.active[name] = pod
            if not pod.ready:
                self.unready[name] = pod

    def remove(self, name: str) -> Pod:
        self.active.pop(name, None)
        self.unready.pop(name, None)
        return self.all.pop(name)

    def warming(self, min_ready_s: float, now_s: float) -> dict[str, float]:
        """The pods that have not been ready for long enough, each with the time when it will have been."""
        ready = (pod for name, pod in self.active.items() if name not in self.unready) if min_ready_s else ()
        due_s = ((pod.name, ready_since_s(pod) + min_ready_s) for pod in ready)
        return {name: at_s for name, at_s in due_s if at_s > now_s}


class SlottedPods(OwnedPods):
    """Pods that each stand for a node or an index: their slot."""

    def __init__(self, slot_of: Callable[[Pod], str]) -> None:
        super().__init__()
        self._slot_of = slot_of
        self.by_slot: dict[str, dict[str, Pod]] = {}
        self.by_revision: dict[str, dict[str, Pod]] = {}
        self.succeeded: dict[str, Pod] = {}

    def add(self, pod: Pod) -> None:
        super().add(pod)
        self.by_slot.setdefault(self._slot_of(pod), {})[pod.name] = pod
        self.by_revision.setdefault(revision_label(pod), {})[pod.name] = pod
        if pod.status.phase == "Succeeded":
            self.succeeded[pod.name] = pod

    def remove(self, name: str) -> Pod:
        pod = super().remove(name)
        self.succeeded.pop(name, None)
        for groups, group in (self.by_slot, self._slot_of(pod)), (self.by_revision, revision_label(pod)):
            del groups[group][name]
            if not groups[group]:
                del groups[group]
        return pod


class StatefulPods(OwnedPods):
    """The sorted collections hold ordinals, and so only the pods that have a replica's name.

    A pod is `down` unless it is active and ready. The others are in `ready_times`.
    """

    def __init__(self, set_name: str) -> None:
        super().__init__()
        self._set_name = set_name
        self.by_ordinal: SortedDict[int, Pod] = SortedDict()
        self.by_revision: dict[str, SortedList[int]] = {}
        self.down: SortedSet[int] = SortedSet()
        self.finished: set[int] = set()
        self.ready_times: SortedList[tuple[float, Any]] = SortedList()

    def ordinal_of(self, name: str) -> int | None:
        stem, _, end = name.rpartition("-")
        is_number = end.isascii() and end.isdigit() and len(end) <= 10 and end == str(int(end))
        return int(end) if stem == self._set_name and is_number else None

    def add(self, pod: Pod) -> None:
        super().add(pod)
        if (ordinal := self.ordinal_of(pod.name)) is None:
            return
        self.by_ordinal[ordinal] = pod
        if (revision := revision_label(pod)) not in self.by_revision:
            self.by_revision[revision] = SortedList()
        self.by_revision[revision].add(ordinal)
        if pod.finished:
            self.finished.add(ordinal)
        if is_active(pod) and pod.ready:
            self.ready_times.add((ready_since_s(pod), ordinal))
        else:
            self.down.add(ordinal)

    def remove(self, name: str) -> Pod:
        pod = super().remove(name)
        if (ordinal := self.ordinal_of(name)) is not None:
            del self.by_ordinal[ordinal]
            self.by_revision[revision := revision_label(pod)].remove(ordinal)
            if not self.by_revision[revision]:
                del self.by_revision[revision]
            self.finished.discard(ordinal)
            if ordinal in self.down:
                self.down.remove(ordinal)
            else:
                self.ready_times.remove((ready_since_s(pod), ordinal))
        return pod
