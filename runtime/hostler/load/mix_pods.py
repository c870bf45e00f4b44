"""A mix's pods, repeated.

The stream goes in rounds. Each has one copy of every replica, shuffled, so the weights hold exactly in each
whole round. A gang's members arrive together, as a new gang. Copies keep their labels and owners, so affinity
and spreading take them for further replicas.
"""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

from msgspec.structs import replace

from hostler.load.mix_replicas import Replica
from hostler.load.stream import Step, numbered
from hostler.objects import Object, ObjectMeta, PersistentVolumeClaim, Pod, PodSpec
from hostler.objects.gang_membership import gang_of, in_gang
from hostler.workloads.metadata import uid_for

_NAME_LABEL, _INDEX_LABEL = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"
_BINDING_ANNOTATIONS = ("pv.kubernetes.io/", "volume.kubernetes.io/")


def rounds(replicas: Sequence[Replica], pod_count: int, seed: int, taken: Collection[str]) -> Iterator[Step]:
    """It ends short of `pod_count` rather than split a gang. No name ends in a number that is `taken`."""
    gangs: dict[object, list[Replica]] = {}
    for index, replica in enumerate(replicas):
        gang = gang_of(replica.pod)
        gangs.setdefault(replica.pod.sibling_key(gang.name) if gang else index, []).append(replica)
    units, rng = list(gangs.values()), random.Random(f"{seed} mix")
    numbers = (number for number in map(str, count()) if number not in taken)
    smallest = min(map(len, units))
    while pod_count >= smallest:
        rng.shuffle(units)
        for unit in units:
            if len(unit) <= pod_count:
                pod_count -= len(unit)
                yield from _copies(unit, [next(numbers) for _ in unit])


def _copies(unit: Sequence[Replica], numbers: Sequence[str]) -> Iterator[Step]:
    gang = numbered(original.name, numbers[0]) if (original := gang_of(unit[0].pod)) else ""
    added: list[Object] = [_renamed(unit[0].group, gang)] if unit[0].group else []
    for replica, number in zip(unit, numbers, strict=True):
        pod = in_gang(replica.pod, gang)
        old, spec = pod.metadata, pod.spec
        name = numbered(replica.origin.rpartition("/")[2], number)
        meta = ObjectMeta(
            name,
            namespace=old.namespace,
            labels=_updated(old.labels, {_NAME_LABEL: name, _INDEX_LABEL: number}),
            annotations=old.annotations,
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
