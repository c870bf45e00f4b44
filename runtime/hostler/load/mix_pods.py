"""A mix's pods, repeated.

The stream goes in rounds. Each has one copy of every replica, shuffled, so the weights hold exactly in each
whole round. A gang's members arrive together, as a new gang. Copies keep their labels and owners, so affinity
and spreading take them for further replicas.
"""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from hostler.load.stream import Step
from hostler.objects import Object, ObjectMeta, PersistentVolumeClaim, Pod, PodGroup, PodSpec
from hostler.workloads.metadata import uid_for

_GANG_LABEL, _GANG_ANNOTATION = "scheduling.x-k8s.io/pod-group", "hostler/gang"
_NAME_LABEL, _INDEX_LABEL = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"
_BINDING_ANNOTATIONS = ("pv.kubernetes.io/", "volume.kubernetes.io/")


@dataclass(frozen=True)
class Replica:
    """A pod to copy. Copies are named after `stem`, and each gets its own copy of the `claims`."""

    pod: Pod
    stem: str
    claims: Mapping[str, PersistentVolumeClaim]
    group: PodGroup | None

    @classmethod
    def of(cls, pod: Pod, stem: str, known: Mapping[tuple[type[Object], str], Object]) -> "Replica":
        owner, claims = pod.metadata.controller, {}
        for volume in pod.spec.volumes if owner and owner.kind == "StatefulSet" else ():
            claim = known.get((PersistentVolumeClaim, pod.sibling_key(f"{volume.name}-{pod.name}")))
            if volume.persistent_volume_claim and isinstance(claim, PersistentVolumeClaim):
                claims[volume.name] = claim
        group = known.get((PodGroup, pod.sibling_key(_gang_of(pod))))
        pod = Pod(pod.metadata, replace(pod.spec, node_name="") if pod.spec.node_name else pod.spec)
        return cls(pod, stem[:48].rstrip(".-"), claims, group if isinstance(group, PodGroup) else None)


def rounds(replicas: Sequence[Replica], pod_count: int, seed: int, taken: Collection[str]) -> Iterator[Step]:
    """It ends short of `pod_count` rather than split a gang. No name ends in a number that is `taken`."""
    gangs: dict[object, list[Replica]] = {}
    for index, replica in enumerate(replicas):
        gang = _gang_of(replica.pod)
        gangs.setdefault(replica.pod.sibling_key(gang) if gang else index, []).append(replica)
    units, rng = list(gangs.values()), random.Random(f"{seed} mix")
    numbers = (number for number in map(str, count()) if number not in taken)
    smallest = min(map(len, units))
    while pod_count >= smallest:
        rng.shuffle(units)
        for unit in units:
            if len(unit) <= pod_count:
                pod_count -= len(unit)
                yield from _copies(unit, [next(numbers) for _ in unit])


def _gang_of(pod: Pod) -> str:
    return pod.metadata.labels.get(_GANG_LABEL) or pod.metadata.annotations.get(_GANG_ANNOTATION, "")


def _copies(unit: Sequence[Replica], numbers: Sequence[str]) -> Iterator[Step]:
    gang = (name := _gang_of(unit[0].pod)) and f"{name[:48]}-{numbers[0]}"
    added: list[Object] = [_renamed(unit[0].group, gang)] if unit[0].group else []
    for replica, number in zip(unit, numbers, strict=True):
        old, name, spec = replica.pod.metadata, f"{replica.stem}-{number}", replica.pod.spec
        meta = ObjectMeta(
            name,
            namespace=old.namespace,
            labels=_updated(old.labels, {_GANG_LABEL: gang, _NAME_LABEL: name, _INDEX_LABEL: number}),
            annotations=_updated(old.annotations, {_GANG_ANNOTATION: gang}),
            owner_references=old.owner_references,
        )
        if replica.claims:
            added += (_unbound(claim, f"{volume}-{name}") for volume, claim in replica.claims.items())
            spec = _with_own_claims(spec, replica.claims, name)
        # With a UID it is not admitted again, which would need classes that a dump may lack.
        yield Step(Pod(replace(meta, uid=uid_for(Pod(meta))), spec), tuple(added))
        added = []


def _updated(marks: dict[str, str], values: Mapping[str, str]) -> dict[str, str]:
    changes = {key: values[key] for key in values if key in marks and values[key]}
    return marks | changes if changes else marks


def _with_own_claims(spec: PodSpec, volume_names: Collection[str], pod_name: str) -> PodSpec:
    volumes = (
        replace(each, persistent_volume_claim=replace(source, claim_name=f"{each.name}-{pod_name}"))
        if (source := each.persistent_volume_claim) and each.name in volume_names
        else each
        for each in spec.volumes
    )
    return replace(spec, volumes=tuple(volumes))


def _unbound(claim: PersistentVolumeClaim, name: str) -> Object:
    old = claim.metadata
    notes = {key: value for key, value in old.annotations.items() if not key.startswith(_BINDING_ANNOTATIONS)}
    spec = replace(claim.spec, volume_name="")
    return _renamed(PersistentVolumeClaim(replace(old, annotations=notes), spec), name)


def _renamed(obj: Object, name: str) -> Object:
    old = obj.metadata
    meta = ObjectMeta(name, namespace=old.namespace, labels=old.labels, annotations=old.annotations)
    return replace(obj, metadata=meta)
