"""Copies of a set of workloads. They keep their labels, so they are further replicas of the same apps."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from hostler.errors import InputError
from hostler.objects import (
    Job,
    Node,
    Object,
    ObjectMeta,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodSpec,
    ReplicaSet,
    ReplicationController,
    ResourceClaim,
    StatefulSet,
    from_data,
)
from hostler.objects.gang_membership import GROUP_KINDS, gang_of, in_gang
from hostler.planning.sandbox import Sandbox
from hostler.workloads.mutations import mutated, sample_of
from hostler.workloads.ownership import WORKLOADS, Workload, address_of, owner_address
from hostler.workloads.revisions import Templated, has_same_template
from hostler.workloads.stateful_pods import stateful_pod
from hostler.workloads.stateful_sets import is_ordered

_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
_INDEX_LABEL = "apps.kubernetes.io/pod-index"
_BINDING_ANNOTATIONS = ("pv.kubernetes.io/", "volume.kubernetes.io/selected-node")

_Names = dict[tuple[type[Object], str], str]
"""What an object is called in one copy, by its kind and key in the original."""


class Copies:
    """Each copy has pods, claims and pod groups of its own, and the next ordinals of its StatefulSets.

    The workloads' other objects are shared, like the claims that only the cluster has. They are created here.
    """

    def __init__(self, sandbox: Sandbox, workloads: Iterable[Object]) -> None:
        store, objects = sandbox.store, list(workloads)
        owners = {address_of(obj): obj for obj in objects if isinstance(obj, WORKLOADS)}
        self.pods = [_as_new(obj, owners, sandbox) for obj in objects if isinstance(obj, Pod)]
        if not self.pods:
            raise InputError("there is no pod to copy: give pods, or workloads with at least one replica")
        own_kinds = PersistentVolumeClaim, ResourceClaim, *GROUP_KINDS
        self._own = {
            (type(obj), obj.key): _unused(obj)
            for obj in objects
            if isinstance(obj, own_kinds) and not _is_owned_by(obj, "Pod")
        }
        shared = [obj for obj in objects if not isinstance(obj, (Pod, Node, *own_kinds))]
        known = store.all(PersistentVolume)
        for obj in shared:
            if store.get(type(obj), obj.key) is None:
                sandbox.world.cluster.storage.admission.quotas.check(obj)
        sandbox.world.apply(
            obj for obj in shared if type(obj) is not PersistentVolume or obj.key not in known
        )
        self._claim_prefixes = {
            each.key: [f"{claim['metadata']['name']}-" for claim in each.spec.volume_claim_templates]
            for each in objects
            if isinstance(each, StatefulSet)
        }
        self._taken = {pod.key for pod in sandbox.world.cluster.objects(Pod)}
        ordered = {each.key for each in objects if isinstance(each, StatefulSet) and is_ordered(each)}
        self._waves, turns = list[int](), Counter[str]()
        for owner in map(_set_of, self.pods):
            self._waves.append(turns[owner])
            turns[owner] += owner in ordered
        self._next_ordinals = Counter[str]()
        for pod in reversed(self.pods):
            if (ordinal := pod.name.rpartition("-")[2]).isdigit():
                self._next_ordinals[_set_of(pod)] = int(ordinal)
        self._stored, self._count = sandbox.world.cluster.storage.tables, 0

    def make(self) -> list[list[Object]]:
        """The objects of one more copy, in waves. An ordered StatefulSet has one replica in each."""
        suffix = self._next_suffix()
        names: _Names = {address: obj.name + suffix for address, obj in self._own.items()}
        pod_names = [self._name(pod, suffix, names) for pod in self.pods]
        copies = (_renamed(obj, names[address]) for address, obj in self._own.items())
        waves: list[list[Object]] = [[] for _ in range(max(self._waves) + 1)]
        # A StatefulSet that has been scaled down left its claims, which its next pods take up again.
        waves[0] += (obj for obj in copies if obj.key not in self._stored[type(obj)].objects)
        for pod, name, wave in zip(self.pods, pod_names, self._waves, strict=True):
            waves[wave].append(self._copy(pod, name, suffix, names))
        return waves

    def _next_suffix(self) -> str:
        """One that gives no pod or claim a name that is taken."""
        while True:
            self._count += 1
            suffix = f"-copy-{self._count}"
            is_free = all(key + suffix not in self._stored[kind].objects for kind, key in self._own)
            if is_free and self._taken.isdisjoint(pod.key + suffix for pod in self.pods):
                return suffix

    def _name(self, pod: Pod, suffix: str, names: _Names) -> str:
        """The name of the pod's copy. A StatefulSet's claims follow it in `names`."""
        owner = _set_of(pod)
        if owner not in self._claim_prefixes:
            return pod.name + suffix
        while (key := f"{owner}-{self._next_ordinals[owner]}") in self._taken:
            self._next_ordinals[owner] += 1
        self._next_ordinals[owner] += 1
        name = key.partition("/")[2]
        for prefix in self._claim_prefixes[owner]:
            names[PersistentVolumeClaim, pod.sibling_key(prefix + pod.name)] = prefix + name
        return name

    def _copy(self, pod: Pod, name: str, suffix: str, names: _Names) -> Pod:
        labels = pod.metadata.labels
        if _NAME_LABEL in labels:
            labels = labels | {_NAME_LABEL: name, _INDEX_LABEL: name.rpartition("-")[2]}
        meta = replace(pod.metadata, name=name, uid="", labels=labels)
        return self._regrouped(Pod(meta, _with_claims(pod, names)), suffix)

    def _regrouped(self, pod: Pod, suffix: str) -> Pod:
        """The pod in the copy's own gang, unless only the cluster has its PodGroup."""
        if (gang := gang_of(pod)) is None:
            return pod
        key = pod.sibling_key(gang.name)
        is_shared = gang.kind and (gang.kind, key) not in self._own and key in self._stored[gang.kind].objects
        return pod if is_shared else in_gang(pod, gang.name + suffix)


def _with_claims(pod: Pod, names: _Names) -> PodSpec:
    spec = pod.spec
    if not names:
        return spec
    volumes, claims = list(spec.volumes), list(spec.resource_claims)
    for index, volume in enumerate(volumes):
        source = volume.persistent_volume_claim
        if source and (name := names.get((PersistentVolumeClaim, pod.sibling_key(source.claim_name)))):
            volumes[index] = replace(volume, persistent_volume_claim=replace(source, claim_name=name))
    for index, claim in enumerate(claims):
        if name := names.get((ResourceClaim, pod.sibling_key(claim.resource_claim_name))):
            claims[index] = replace(claim, resource_claim_name=name)
    return replace(spec, volumes=tuple(volumes), resource_claims=tuple(claims))


def _is_owned_by(obj: Object, kind: str) -> bool:
    owner = obj.metadata.controller
    return owner is not None and owner.kind == kind


def _set_of(pod: Pod) -> str:
    owner = pod.metadata.controller
    return pod.sibling_key(owner.name) if owner and owner.kind == "StatefulSet" else ""


def _as_new(pod: Pod, owners: dict[str, Workload], sandbox: Sandbox) -> Pod:
    """A pod from a dump gives way to its template, or at least loses its node. A typed one insists on its
    own.

    It gets what webhooks gave to its dumped self, or else to a pod of the same template in the cluster.
    """
    address, spec = owner_address(pod), pod.spec
    ownership, owner = sandbox.world.controllers.workloads.ownership, owners.get(address)
    stored = ownership.workloads.get(address)
    is_same = (
        isinstance(owner, Templated) and isinstance(stored, Templated) and has_same_template(owner, stored)
    )
    running = ownership.pods(address).active if is_same else {}
    if pod.status.phase:
        ordinal = pod.name.rpartition("-")[2]
        if isinstance(owner, Job | ReplicaSet | ReplicationController):
            spec = owner.spec.template.spec
        elif isinstance(owner, StatefulSet) and ordinal.isdecimal():
            spec = from_data(Pod, stateful_pod(owner, int(ordinal))).spec
        else:
            spec = replace(spec, node_name="")
    like = pod if pod.status.phase else sample_of((), running.values())
    ranges = sandbox.world.cluster.storage.admission.limit_ranges(pod)
    return mutated(Pod(replace(pod.metadata, deletion_timestamp=""), spec), like, ranges)


def _unused(obj: Object) -> Object:
    """A claim from a dump, without its volume or devices."""
    if isinstance(obj, PersistentVolumeClaim) and obj.status.phase:
        notes = {k: v for k, v in obj.metadata.annotations.items() if not k.startswith(_BINDING_ANNOTATIONS)}
        meta = replace(obj.metadata, annotations=notes)
        return PersistentVolumeClaim(meta, replace(obj.spec, volume_name=""))
    return ResourceClaim(obj.metadata, obj.spec) if isinstance(obj, ResourceClaim) else obj


def _renamed(obj: Object, name: str) -> Object:
    old = obj.metadata
    meta = ObjectMeta(name, namespace=old.namespace, labels=old.labels, annotations=old.annotations)
    return replace(obj, metadata=meta)
