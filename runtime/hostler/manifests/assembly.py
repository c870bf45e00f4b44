"""Objects as written, to the objects that a cluster would hold after they were applied."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests import limits
from hostler.manifests.admission import Admission
from hostler.manifests.claims import claims_for
from hostler.manifests.gaps import gaps
from hostler.manifests.inventory import Inventory
from hostler.manifests.pod_policies import implied_priority_class
from hostler.manifests.problems import FieldError, describe
from hostler.manifests.templates import uid_for, with_selector
from hostler.manifests.validation import validate, validate_identity
from hostler.manifests.workloads import WORKLOADS, missing_objects, pods_of
from hostler.objects import (
    Deployment,
    Object,
    PersistentVolumeClaim,
    Pod,
    ReplicaSet,
    ReplicationController,
    ResourceClaim,
    ResourceClaimTemplate,
    StatefulSet,
)

Replicated = Deployment | ReplicaSet | ReplicationController | StatefulSet
Placed = tuple[str, Object]
"""An object after its place in the input."""


class Assembly:
    """One load. Policies apply wherever they stand in the input, as if they had been created first."""

    def __init__(
        self, beside: Iterable[Object], warnings: list[str], max_made_count: int | None = None
    ) -> None:
        self._max_made_count = limits.MAX_MADE_OBJECTS if max_made_count is None else max_made_count
        self._beside = list(beside)
        self._warnings = warnings
        self._inventory = Inventory(self._beside)
        self._admission = Admission()
        self._made_count, self._has_stored_pods = 0, False
        self._checked: set[int] = set()  # ids of containers, which replicas share with the rest of their spec

    def assemble(self, written: Iterable[Placed], *, expand_stateful_sets: bool) -> list[Object]:
        entries = self._distinct(written)
        self._observe([*self._beside, *(obj for _, obj in entries)])
        stored = [self._store(place, obj) for place, obj in entries]
        expanded = WORKLOADS if expand_stateful_sets else WORKLOADS - {StatefulSet}
        self._refuse_too_many(entries)
        objects: list[Object] = []
        for (place, as_written), obj in zip(entries, stored, strict=True):
            typed = not as_written.metadata.uid
            objects += self._with_claims(place, obj) if typed else (obj,)
            if type(obj) in expanded:
                objects += self._expand(place, obj, typed)
        return objects

    def _distinct(self, written: Iterable[Placed]) -> list[Placed]:
        """One object for each name, at its first position. As with ``kubectl apply``, the last one counts."""
        entries: dict[object, Placed] = {}
        for entry in written:
            place, obj = entry
            key = (type(obj), obj.key) if obj.metadata.name else len(entries)
            earlier_place, earlier = entries.setdefault(key, entry)
            if earlier is obj:
                continue
            if earlier.metadata.uid and not obj.metadata.uid:
                if isinstance(obj, Pod | PersistentVolumeClaim | ResourceClaim):
                    self._warn(place, obj, f"ignored, as it exists in {earlier_place} and cannot change")
                    continue
                self._inventory.add(earlier)
            if earlier != obj:
                self._warn(place, obj, f"replaces the one in {earlier_place}")
            entries[key] = entry
        return list(entries.values())

    def _observe(self, objects: list[Object]) -> None:
        self._has_stored_pods = any(type(obj) is Pod and obj.metadata.uid for obj in objects)
        stored = (obj.spec for obj in objects if type(obj) is Pod and obj.metadata.uid)
        for obj in *filter(None, map(implied_priority_class, stored)), *objects:
            self._admission.observe(obj)

    def _store(self, place: str, obj: Object) -> Object:
        try:
            return self._restore(obj) if obj.metadata.uid else self._create(obj)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def _restore(self, obj: Object) -> Object:
        """Take in an object that an API server has stored. It is still checked: dumps get edited."""
        try:
            validate_identity(obj.metadata)
            if type(obj) is Pod and obj.spec.node_name:
                self._validate_bound(obj)
            else:
                validate(obj)
            if isinstance(obj, StatefulSet):
                obj = with_selector(obj)
        except FieldError as error:
            raise error.about(describe(obj)) from None
        if obj.namespaced and not obj.metadata.namespace:
            obj = replace(obj, metadata=replace(obj.metadata, namespace="default"))
        self._inventory.add(obj)
        return obj

    def _validate_bound(self, pod: Pod) -> None:
        """Once for each template, and without the constraints that bear on no other pod."""
        if id(pod.spec.containers) in self._checked and pod.spec.node_name.isprintable():
            return
        try:
            validate(replace(pod.spec, tolerations=(), topology_spread_constraints=()))
        except FieldError as error:
            raise error.under("spec") from None
        self._checked.add(id(pod.spec.containers))

    def _create(self, obj: Object) -> Object:
        obj = self._admission.admit(obj)
        metadata, kind = obj.metadata, type(obj)
        if not metadata.name:
            name = self._inventory.free_name(kind, metadata.namespace, metadata.generate_name)
            obj = replace(obj, metadata=(metadata := replace(metadata, name=name)))
        known, key = self._inventory.of(kind), obj.key
        if not metadata.uid:
            uid = (key in known and known[key].metadata.uid) or uid_for(obj)
            obj = replace(obj, metadata=replace(metadata, uid=uid))
        known[key] = obj
        return obj

    def _with_claims(self, place: str, obj: Object) -> Iterable[Object]:
        """A new object, after the claims that controllers would make for it."""
        claims: list[Object] = []
        if isinstance(obj, Pod):
            if not obj.spec.volumes and not obj.spec.resource_claims:
                return (obj,)
            obj, wanted = claims_for(obj, self._inventory.of(ResourceClaimTemplate))
            claims = [self._store(place, c) for c in wanted if c.key not in self._inventory.of(type(c))]
            self._count(place, len(claims))
        for each in (*claims, obj):
            for gap in gaps(each, self._inventory):
                self._warnings.append(f"{place}: {gap}")
        return *claims, obj

    def _expand(self, place: str, workload: Object, typed: bool) -> Iterator[Object]:
        pods = pods_of(workload, self._inventory) if typed and self._has_stored_pods else ()
        if count := sum(not pod.finished for pod in pods):
            self._warn(place, workload, f"the {count} pods that it has stay as they are; only more are made")
        place = f"{place}: {describe(workload)}"
        for missing in missing_objects(workload, self._inventory):
            self._count(place, 1)
            try:
                made = self._create(missing)
            except InputError as error:
                if typed:
                    raise InputError(f"{place}: {error}") from None
                self._warnings.append(f"{place}: its missing pods are not made: {error}")
                return
            yield from self._with_claims(place, made)

    def _refuse_too_many(self, entries: list[Placed]) -> None:
        """Say at once what counting them as they are made would take seconds to find."""
        wanted = -len(self._inventory.of(Pod))
        for place, obj in entries:
            if type(obj) in WORKLOADS and isinstance(obj, Replicated) and not obj.metadata.controller:
                wanted += obj.spec.replicas
                self._check_count(f"{place}: {describe(obj)}: spec.replicas", wanted)

    def _count(self, place: str, count: int) -> None:
        self._made_count += count
        self._check_count(place, self._made_count)

    def _check_count(self, place: str, count: int) -> None:
        if count > self._max_made_count:
            raise InputError(f"{place}: goes past the limit of {self._max_made_count:,} pods and claims made")

    def _warn(self, place: str, obj: Object, warning: str) -> None:
        self._warnings.append(f"{place}: {describe(obj)}: {warning}")
