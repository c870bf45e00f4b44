"""The skipped objects that will make pods which the input does not show.

A dumped object is accounted for by the pods and workloads that descend from it. A typed one is yet to be
applied, so the pods of its dumped self say nothing of it, unless the two have the same spec.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import ClassVar

import msgspec
from msgspec import Raw

from hostler.manifests import pod_makers
from hostler.manifests.problems import FieldError, printable
from hostler.manifests.versions import group_of
from hostler.objects import (
    Document,
    Object,
    ObjectMeta,
    Pod,
    StatefulSet,
    from_json,
)
from hostler.workloads.ownership import WORKLOADS, Scalable

_Identity = str | tuple[str, str, str]
"""A UID, or else a kind, a namespace and a name."""


class Skipped(msgspec.Struct, frozen=True):
    """An object of a kind that Hostler does not read."""

    namespaced: ClassVar[bool] = True

    place: str
    api_version: str
    kind: str
    metadata: ObjectMeta
    spec: Document
    status: Document
    fault: str = ""
    """Why all of its `metadata` but the name is lost, if it is."""

    @classmethod
    def decode(cls, place: str, version: str, kind: str, metadata: Raw, spec: Raw, status: Raw) -> "Skipped":
        """Nothing is refused, since this kind's schema is not known."""
        try:
            meta, fault = from_json(ObjectMeta, metadata), ""
        except msgspec.ValidationError as error:
            fault = str(FieldError.from_decoder(error).under("metadata").about(""))
            meta = ObjectMeta(str(_mapping(metadata).get("name", "")))
        return cls(place, version, kind, meta, _mapping(spec), _mapping(status), fault)

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    @property
    def name(self) -> tuple[str, str, str]:
        return (
            self.kind,
            self.metadata.namespace or "default",
            self.metadata.name or self.metadata.generate_name or "(no name)",
        )

    def __str__(self) -> str:
        return printable("{} {}/{}".format(*self.name))


def find_unchecked(
    skipped: Sequence[Skipped], objects: Iterable[Object], *, are_new: bool = False
) -> list[Skipped]:
    """If they `are_new`, the objects show none of their pods, whatever owners those name."""
    if not skipped:
        return []
    lineage = Lineage(skipped, objects)
    dumped = {(each.group, each.name): each.spec for each in skipped if each.metadata.uid}
    changes = [e for e in skipped if e.metadata.uid or dumped.get((e.group, e.name)) != e.spec]
    return list(
        {(each.group, each.name): each for each in changes if _lacks_pods(each, lineage, are_new)}.values()
    )


class Lineage:
    """What descends from each owner, by owner references."""

    def __init__(self, skipped: Sequence[Skipped], objects: Iterable[Object]) -> None:
        self.has_running_pods = False
        self.owning_kinds: set[tuple[str, str]] = set()
        self.replicas: dict[tuple[str, str, str], int] = {}
        self._pod_counts: Counter[_Identity] = Counter()
        self._workload_owners: set[_Identity] = set()
        self._children: defaultdict[_Identity, list[tuple[str, ObjectMeta]]] = defaultdict(list)
        for each in skipped:
            for owner in _owners(each.metadata):
                self._children[owner].append((each.kind, each.metadata))
        for obj in objects:
            if isinstance(obj, Pod):
                self.has_running_pods |= bool(obj.spec.node_name)
                self._add(obj, 1)
            elif isinstance(obj, WORKLOADS):
                if isinstance(obj, Scalable):
                    self.replicas[type(obj).__name__, obj.metadata.namespace, obj.name] = obj.spec.replicas
                # A StatefulSet's pods may be left to its controller.
                self._add(obj, obj.spec.replicas if isinstance(obj, StatefulSet) else 0)

    def pod_count(self, root: Skipped) -> int | None:
        """None if no pod or workload descends from it."""
        counts = [self._pod_counts[each] for each in self._family(root) if each in self._pod_counts]
        return sum(counts) if counts else None

    def has_workloads(self, root: Skipped) -> bool:
        return not self._workload_owners.isdisjoint(self._family(root))

    def _family(self, root: Skipped) -> set[_Identity]:
        seen: set[_Identity] = set()
        waiting = [(root.kind, root.metadata)]
        while waiting:
            kind, meta = waiting.pop()
            identities: set[_Identity] = {meta.uid, (kind, meta.namespace or "default", meta.name)}
            for identity in identities - seen:
                seen.add(identity)
                waiting += self._children.get(identity, ())
        return seen

    def _add(self, obj: Object, pod_count: int) -> None:
        if (controller := obj.metadata.controller) is not None and "." in controller.api_version:
            self.owning_kinds.add((group_of(controller.api_version), controller.kind))
        for owner in _owners(obj.metadata):
            self._pod_counts[owner] += pod_count
            if not isinstance(obj, Pod):
                self._workload_owners.add(owner)
                self._children[owner].append((type(obj).__name__, obj.metadata))


def _lacks_pods(obj: Skipped, lineage: Lineage, is_new: bool) -> bool:
    kind, spec = (obj.group, obj.kind), obj.spec
    if floor := pod_makers.least_replicas(obj.kind, spec):
        target_kind, target, least = floor
        count = lineage.replicas.get((target_kind, obj.name[1], target))
        if is_new and obj.kind == "ScaledObject":  # KEDA scales up from zero, and scales any kind.
            return (count or 0) < least
        return count is not None and 0 < count < least  # A workload with no replicas is left alone.
    if pod_makers.is_idle(spec, obj.status):
        return False
    if not is_new and (pod_count := lineage.pod_count(obj)) is not None:
        replicas = spec.get("replicas") if pod_makers.has_containers(spec.get("template")) else None
        return isinstance(replicas, int) and pod_count < replicas
    # Its operator has seen it, so whatever it leads to is among the cluster's pods.
    is_reconciled = bool(obj.metadata.uid and obj.status) and lineage.has_running_pods
    if pod_makers.is_installer(*kind):
        return not is_reconciled
    if not obj.metadata.uid and kind in lineage.owning_kinds:
        return True
    if pod_makers.only_describes(*kind, has_replicas="replicas" in spec):
        return False
    if pod_makers.is_owner(*kind) or pod_makers.has_containers(spec):
        return True
    is_in_a_dump = bool(obj.metadata.uid) and lineage.has_running_pods
    return not is_in_a_dump and pod_makers.has_pod_fields(spec)


def _owners(meta: ObjectMeta) -> list[_Identity]:
    return [each.uid or (each.kind, meta.namespace or "default", each.name) for each in meta.owner_references]


def _mapping(text: Raw) -> Document:
    try:
        return msgspec.json.decode(text, type=Document)
    except msgspec.ValidationError:
        return {}
