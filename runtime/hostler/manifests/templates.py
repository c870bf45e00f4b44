"""What every workload has: a pod template, a selector, and the objects that it owns."""

import hashlib
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from hostler.manifests.problems import FieldError
from hostler.manifests.validation import validate
from hostler.objects import (
    DaemonSet,
    Deployment,
    LabelSelector,
    Object,
    ObjectMeta,
    OwnerReference,
    PersistentVolumeClaimTemplate,
    PodTemplateSpec,
    ReplicaSet,
    ReplicationController,
    Selector,
    StatefulSet,
    from_data,
)

S = TypeVar("S", bound=msgspec.Struct)
Selecting = Deployment | ReplicaSet | ReplicationController | DaemonSet | StatefulSet

_NO_VOWELS = "bcdfghjklmnpqrstvwxz2456789"
_TO_NO_VOWELS = bytes(ord(_NO_VOWELS[byte % len(_NO_VOWELS)]) for byte in range(256))


def uid_for(obj: Object) -> str:
    """A UID that depends only on the kind, namespace and name."""
    digits = hashlib.blake2s(f"{obj.plural}/{obj.key}".encode(), digest_size=16).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def spell(data: bytes) -> str:
    """A character for each byte, from the alphabet of Kubernetes' generated names."""
    return data.translate(_TO_NO_VOWELS).decode()


def suffix_for(seed: bytes, length: int = 5) -> str:
    return spell(hashlib.blake2s(seed, digest_size=length).digest())


def generated_name(prefix: str, seed: str) -> str:
    """What the API server makes of ``generateName``, with `seed` in place of chance."""
    return prefix[:58] + suffix_for(f"{prefix}/{seed}".encode())


def controller_reference(owner: Object) -> OwnerReference:
    return OwnerReference(type(owner).__name__, owner.name, owner.api_version, owner.metadata.uid, True, True)


def owned_by(owner: Object, template: ObjectMeta, name: str, labels: Mapping[str, str] = {}) -> ObjectMeta:
    """The metadata of an object that `owner` makes from a template."""
    return ObjectMeta(
        name=name,
        namespace=owner.metadata.namespace or "default",
        labels={**template.labels, **labels},
        annotations=template.annotations,
        owner_references=(controller_reference(owner),),
    )


def with_selector(workload: Selecting) -> Selecting:
    """Check the selector against the template's labels, or take it from them as old API versions did."""
    if isinstance(workload, StatefulSet):
        template = _checked(PodTemplateSpec, workload.spec.template, "spec.template")
        for index, claim in enumerate(workload.spec.volume_claim_templates):
            field = f"spec.volumeClaimTemplates[{index}]"
            if not _checked(PersistentVolumeClaimTemplate, claim, field).metadata.name:
                raise FieldError(f"{field}.metadata.name", "missing")
    else:
        template = workload.spec.template
    labels = template.metadata.labels
    if not template.spec.containers:
        raise FieldError("spec.template.spec.containers", "missing; a pod needs at least one")
    if not workload.spec.selector:
        if not labels:
            raise FieldError("spec.selector", "missing")
        selector = labels if isinstance(workload, ReplicationController) else LabelSelector(labels)
        return replace(workload, spec=replace(workload.spec, selector=selector))
    compiled = Selector.of(workload.spec.selector)
    if not compiled.requirements:
        raise FieldError("spec.selector", "needs matchLabels or matchExpressions")
    if not compiled.matches(labels):
        raise FieldError("spec.selector", "does not match spec.template.metadata.labels")
    return workload


def _checked(shape: type[S], document: object, field: str) -> S:
    try:
        record = from_data(shape, document)
        validate(record)
    except msgspec.ValidationError as error:
        raise FieldError.from_decoder(error).under(field) from None
    except FieldError as error:
        raise error.under(field) from None
    return record
