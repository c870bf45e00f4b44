"""The API server's and the controllers' part, for the objects that a planner makes up."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from hostler.controllers import budgets
from hostler.controllers.groups import PodGroups
from hostler.controllers.volumes import Storage
from hostler.manifests.admission import Admission
from hostler.manifests.claims import claims_for
from hostler.manifests.templates import uid_for
from hostler.objects import (
    CSINode,
    LimitRange,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    PodStatus,
    PriorityClass,
    ResourceClaimTemplate,
    RuntimeClass,
    StorageClass,
)
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore


class Upkeep:
    """Every change goes to the store, and so is reverted with the fork that it was made in."""

    def __init__(self, store: SnapshotStore) -> None:
        self._store = store
        self._admission = self._admission_under(LimitRange, PriorityClass, RuntimeClass)
        self._unbound_volumes: dict[str, None] = {}
        for volume in store.all(PersistentVolume).values():
            self._note(volume)

    def _note(self, volume: PersistentVolume) -> None:
        if volume.status.phase != "Bound":
            self._unbound_volumes[volume.name] = None

    def _admission_under(self, *kinds: type[Object]) -> Admission:
        admission = Admission()
        for kind in kinds:
            for obj in self._store.all(kind).values():
                admission.observe(obj)
        return admission

    def admit(self, pod: Pod) -> Pod:
        """Raises `InputError`."""
        return self._admission.admit(pod)

    def create(self, objects: Iterable[Object]) -> None:
        """Store admitted objects other than pods, and bind those claims that wait for no consumer."""
        claims = []
        for obj in objects:
            self._store.put(obj)
            if isinstance(obj, PersistentVolume):
                self._note(obj)
            elif isinstance(obj, PersistentVolumeClaim):
                claims.append(obj)
        if claims:
            self._bind(claims)

    def with_claims(self, pod: Pod) -> PodInfo:
        """A new pod, for which this makes ephemeral volumes and claims from templates anew."""
        if pod.spec.volumes or pod.spec.resource_claims:
            pod, claims = claims_for(pod, self._store.all(ResourceClaimTemplate))
            if claims:
                admission = self._admission_under(StorageClass)  # a question may have brought one
                self.create([self._with_new_uid(admission.admit(claim)) for claim in claims])
        return PodInfo(pod)

    def _with_new_uid(self, claim: Object) -> Object:
        """The volume of an earlier claim of the same name must not take this one for it."""
        earlier = self._store.get(type(claim), claim.key)
        uid = f"{earlier.metadata.uid}-again" if earlier else uid_for(claim)
        return replace(claim, metadata=replace(claim.metadata, uid=uid))

    def evict(self, old: PodInfo) -> PodInfo:
        """Take a pod off its node, and return its replacement, which keeps its name.

        Its device claims are released and its ephemeral volumes are new. Its other volumes stay bound.
        """
        pod = old.pod
        if pod.spec.resource_claims:
            self._store.unschedule_pod(old.namespace, old.name, pod.spec.node_name)
        else:
            self._store.release(old.uid)
        status = PodStatus(resource_claim_statuses=pod.status.resource_claim_statuses)
        new = Pod(pod.metadata, replace(pod.spec, node_name=""), status)
        resized = pod.status.container_statuses or pod.status.init_container_statuses
        is_plain = not resized and not any(volume.ephemeral for volume in pod.spec.volumes)
        return old.updated(new) if is_plain else self.with_claims(new)

    def start(self, placements: Sequence[Placement]) -> None:
        """Bind these pods and their claims, and count them as healthy in budgets that were typed."""
        store = self._store
        held = {(type(obj), obj.key): obj for placement in placements for obj in placement.held}
        for placement in placements:
            pod = placement.pod.pod
            status = PodStatus(resource_claim_statuses=pod.status.resource_claim_statuses)
            bound = Pod(pod.metadata, replace(pod.spec, node_name=placement.node_name), status)
            store.place(Placement(placement.pod.updated(bound), placement.node_name))
        for obj in held.values():
            store.put(obj)
        if held:
            self._bind(list(store.all(PersistentVolumeClaim).values()))
        typed = [each for each in store.all(PodDisruptionBudget).values() if not each.metadata.generation]
        if placements and typed:
            self._recount(typed, {placement.pod.uid for placement in placements})

    def _recount(self, typed: list[PodDisruptionBudget], started: set[str]) -> None:
        groups = PodGroups(budgets.covering(typed), [each.pod.pod for each in self._store.placements])
        owners = {kind.__name__: self._store.all(kind) for kind in budgets.SCALABLE_KINDS}
        for budget in typed:
            members = groups.members(budget.key)
            if any((pod.metadata.uid or pod.key) in started for pod in members):
                self._store.put(budgets.with_status(budget, members, owners))  # type: ignore[arg-type]

    def _bind(self, claims: list[PersistentVolumeClaim]) -> None:
        store = self._store
        claims = [claim for claim in claims if claim.status.phase != "Bound"]
        stored = store.all(PersistentVolume)
        volumes = {name: stored[name] for name in self._unbound_volumes if name in stored}
        selected = (claim.selected_node or "" for claim in claims)
        nodes = {name: node for name in selected if (node := store.find_node(name))}
        storage = Storage(volumes, store.all(StorageClass), nodes, store.all(CSINode))
        for pair in list(storage.bindings(claims)):
            for obj in pair:
                store.put(obj)
