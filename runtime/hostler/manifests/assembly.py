"""Objects as written, to the objects that a cluster would hold after they were applied."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests import limits
from hostler.manifests.admission import Admission
from hostler.manifests.expansion import missing_objects
from hostler.manifests.gaps import gaps, idle_gang_mark
from hostler.manifests.inventory import Inventory
from hostler.manifests.jobs import JobPlan
from hostler.manifests.problems import FieldError, describe
from hostler.manifests.quotas import OverQuota
from hostler.manifests.replacing import Succeeding, in_place_of
from hostler.manifests.templates import with_selector
from hostler.manifests.validation import validate, validate_identity
from hostler.objects import (
    Object,
    PersistentVolumeClaim,
    Pod,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceQuota,
    StatefulSet,
)
from hostler.objects.features import Features
from hostler.workloads.claims import claims_for, may_need_claims
from hostler.workloads.metadata import uid_for
from hostler.workloads.ownership import WORKLOADS, Scalable, Workload, address_of

Placed = tuple[str, Object]
"""An object after its place in the input."""


class Assembly:
    """One load. Policies apply wherever they stand in the input, as if they had been created first.

    `refused` names the typed objects, and the pods of typed workloads, that a quota keeps out.
    `unmade` has the dumped jobs whose pods are not admitted.
    """

    def __init__(
        self, beside: Iterable[Object], features: Features, warnings: list[str], max_made_count: int | None
    ) -> None:
        self._max_made_count = limits.MAX_MADE_OBJECTS if max_made_count is None else max_made_count
        self._beside = list(beside)
        self._warnings = warnings
        self._inventory = Inventory(self._beside)
        self._admission = Admission()
        self._admission.quotas.features = features
        self._replaced = {(type(obj), obj.key) for obj in self._beside}
        self.refused: list[str] = []
        self.unmade: list[str] = []
        self._made_count, self._has_stored_pods = 0, False
        self._checked: set[tuple[int, int]] = set()  # the ids of the containers and affinity of bound pods

    def assemble(
        self, written: Iterable[Placed], jobs: Mapping[int, Sequence[JobPlan]], *, expand_stateful_sets: bool
    ) -> list[Object]:
        """`jobs` go by the ``id`` of the written object that follows them. The rest come last."""
        jobs = dict(jobs)
        entries = self._distinct(written)
        for obj in *self._beside, *[obj for _, obj in entries]:
            if type(obj) is not Pod or obj.metadata.uid:
                self._admission.observe(obj)
                self._has_stored_pods |= type(obj) is Pod
        earlier = {address_of(obj): obj for obj in self._inventory if isinstance(obj, Succeeding)}
        stored = [self._store(place, obj) for place, obj in entries]
        for at, ((_, raw), obj) in enumerate(zip(entries, stored, strict=True)) if earlier else ():
            if not raw.metadata.uid and (old := earlier.get(address_of(obj))):
                stored[at] = in_place_of(obj, old, self._inventory.ownership)
                self._inventory.add(stored[at])
        self._refuse_too_many(entries)
        applied = self._track_quotas(entries, stored)
        objects: list[Object] = []
        for (place, as_written), obj in zip(entries, stored, strict=True):
            if jobs:
                objects += (made for plan in jobs.pop(id(as_written), ()) for made in self._expand_job(plan))
            if applied and id(obj) in applied and not self._is_within_quota(place, obj):
                continue
            typed = not as_written.metadata.uid
            if type(obj) is Pod and not typed:
                objects.append(obj)
                continue
            objects += self._with_claims(place, obj) if typed else (obj,)
            if isinstance(obj, WORKLOADS) and (expand_stateful_sets or type(obj) is not StatefulSet):
                objects += self._expand(place, obj, typed, earlier.get(address_of(obj)))
        objects += (made for plans in jobs.values() for plan in plans for made in self._expand_job(plan))
        quotas = self._admission.quotas
        return (
            [quotas.to_pass_on(obj) if type(obj) is ResourceQuota else obj for obj in objects]
            if quotas
            else objects
        )

    def _track_quotas(self, entries: list[Placed], stored: list[Object]) -> set[int]:
        """Charge them with what exists. Returns the ids of the objects that they have yet to let in."""
        if not (quotas := self._inventory.of(ResourceQuota).values()):
            return set()
        applied = {id(obj) for (_, raw), obj in zip(entries, stored, strict=True) if self._is_applied(raw)}
        self._admission.quotas.track(quotas, (obj for obj in self._inventory if id(obj) not in applied))
        return applied

    def _is_applied(self, obj: Object) -> bool:
        """Whether quotas have a say. A typed pod with a node describes what runs already."""
        is_new = not obj.metadata.uid and (type(obj), obj.key) not in self._replaced
        return is_new and not (isinstance(obj, Pod) and obj.spec.node_name)

    def _is_within_quota(self, place: str, obj: Object) -> bool:
        try:
            self._charge(obj)
        except OverQuota as error:
            self.refused.append(f"{place}: {error}")
            return False
        return True

    def _charge(self, obj: Object) -> None:
        if quotas := self._admission.quotas:
            quotas.check(obj)
            quotas.change(None, obj)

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
                self._replaced.add((type(obj), obj.key))
            if earlier != obj:
                self._warn(place, obj, f"replaces the one in {earlier_place}")
            entries[key] = entry
        return list(entries.values())

    def _store(self, place: str, obj: Object) -> Object:
        try:
            obj = self._restore(obj) if obj.metadata.uid else self._identified(self._admission.admit(obj))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        self._inventory.add(obj)
        return obj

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
        return obj

    def _validate_bound(self, pod: Pod) -> None:
        """Once for each template, and without the constraints that bear on no other pod."""
        template = id(pod.spec.containers), id(pod.spec.affinity)
        if template in self._checked and pod.spec.node_name.isprintable():
            return
        try:
            validate(replace(pod.spec, tolerations=(), topology_spread_constraints=()))
        except FieldError as error:
            raise error.under("spec") from None
        self._checked.add(template)

    def _identified(self, obj: Object) -> Object:
        metadata, kind = obj.metadata, type(obj)
        if not metadata.name:
            name = self._inventory.free_name(kind, metadata.namespace, metadata.generate_name)
            obj = replace(obj, metadata=(metadata := replace(metadata, name=name)))
        if metadata.uid:
            return obj
        known = self._inventory.of(kind).get(obj.key)
        return replace(obj, metadata=replace(metadata, uid=(known and known.metadata.uid) or uid_for(obj)))

    def _with_claims(self, place: str, obj: Object) -> Iterable[Object]:
        """A new object, after the claims that controllers would make for it."""
        claims: list[Object] = []
        if isinstance(obj, Pod):
            if warning := idle_gang_mark(obj):
                self._warnings.append(f"{place}: {warning}")
            if not may_need_claims(obj.spec):
                return (obj,)
            obj, wanted = claims_for(obj, self._inventory.of(ResourceClaimTemplate))
            claims = [self._store(place, c) for c in wanted if c.key not in self._inventory.of(type(c))]
            claims = [claim for claim in claims if self._is_within_quota(place, claim)]
            self._count(place, len(claims))
        for each in (*claims, obj):
            for gap in gaps(each, self._inventory):
                self._warnings.append(f"{place}: {gap}")
        return *claims, obj

    def _expand(
        self, place: str, workload: Workload, typed: bool, earlier: Object | None
    ) -> Iterator[Object]:
        pods = self._inventory.ownership.all_pods(address_of(workload)) if self._has_stored_pods else ()
        if typed and (count := sum(not pod.finished for pod in pods)):
            self._warn(place, workload, f"it takes over the {count} pods that are there")
        place = f"{place}: {describe(workload)}"
        ranges = self._admission.limit_ranges(workload)
        wanted = missing_objects(workload, self._inventory, ranges, is_typed=typed, earlier=earlier)
        yield from self._make(place, wanted, typed)

    def _expand_job(self, plan: JobPlan) -> Iterator[Object]:
        place, typed = f"{plan.job.place}: {plan.job}", not plan.job.metadata.uid
        if plan.pods is not None:
            self._check_count(place, self._made_count + plan.pods.count)
            if (
                not (yield from self._make(place, self._untaken(place, plan.pods.objects()), typed))
                and not typed
            ):
                self.unmade.append(str(plan.job))

    def _untaken(self, place: str, objects: Iterable[Object]) -> Iterator[Object]:
        for obj in objects:
            if type(obj) is Pod and obj.name and obj.key in self._inventory.of(Pod):
                raise InputError(f"{place}: another pod has the name {obj.name}")
            yield obj

    def _make(self, place: str, wanted: Iterable[Object], typed: bool) -> Generator[Object, None, bool]:
        """Returns whether all were admitted."""
        for missing in wanted:
            self._count(place, 1)
            try:
                self._charge(made := self._identified(self._admission.admit(missing)))
            except InputError as error:
                if typed and not isinstance(error, OverQuota):
                    raise InputError(f"{place}: {error}") from None
                (self.refused if typed else self._warnings).append(
                    f"{place}: its missing pods are not made: {error}"
                )
                return False
            self._inventory.add(made)
            yield from self._with_claims(place, made)
        return True

    def _refuse_too_many(self, entries: list[Placed]) -> None:
        """Say at once what counting them as they are made would take seconds to find."""
        wanted = -len(self._inventory.of(Pod))
        for place, obj in entries:
            if type(obj) is not Pod and isinstance(obj, Scalable) and not obj.metadata.controller:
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
