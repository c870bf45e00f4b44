"""Names, UIDs and owner references that are the same in every run."""

import hashlib
from collections.abc import Mapping

from hostler.objects import Object, ObjectMeta, OwnerReference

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


def owned_by(
    owner: Object, template: ObjectMeta, name: str = "", labels: Mapping[str, str] = {}
) -> ObjectMeta:
    """The metadata of an object that `owner` makes from a template. Without a name, it is given one."""
    return ObjectMeta(
        name=name,
        generate_name="" if name else f"{owner.name}-",
        namespace=owner.metadata.namespace or "default",
        labels={**template.labels, **labels},
        annotations=template.annotations,
        owner_references=(controller_reference(owner),),
    )


def number_in(annotations: Mapping[str, str], key: str) -> int:
    """The whole number that an annotation holds, or else 0."""
    text = annotations.get(key, "")
    return int(text) if len(text) < 19 and text.removeprefix("-").isdecimal() else 0
