"""Objects to and from JSON.

Decoding raises ``msgspec.ValidationError``, whose text ends with the path of the field at fault.
As in Kubernetes, a null means the same as an absent field.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from hostler.objects.digest import template_digest
from hostler.objects.meta import Document, Object
from hostler.objects.quantity import Quantity
from hostler.objects.workloads import DaemonSet, Deployment, Job, ReplicaSet

T = TypeVar("T")

_REVISED = DaemonSet, Deployment, Job, ReplicaSet
"""The kinds whose templates get a digest. A StatefulSet keeps its own whole."""


def from_json(shape: type[T], text: bytes | msgspec.Raw) -> T:
    try:
        decoded: T = _decoder(shape).decode(text)
    except msgspec.ValidationError:
        return from_data(shape, msgspec.json.decode(text))
    return _with_digest(decoded, msgspec.json.decode(text)) if shape in _REVISED else decoded


def from_data(shape: type[T], data: object) -> T:
    try:
        decoded = msgspec.convert(data, shape, dec_hook=_decode_quantity)
    except msgspec.ValidationError:
        decoded = msgspec.convert(_without_nulls(data), shape, dec_hook=_decode_quantity)
    return _with_digest(decoded, data) if shape in _REVISED else decoded


def _with_digest(workload: T, document: Any) -> T:
    """A document that Hostler wrote has lost what the digest stands for, and brings the digest along."""
    assert isinstance(workload, _REVISED)
    template = workload.spec.template
    for field in "spec", "template", "spec":
        document = document.get(field) if isinstance(document, dict) else None
    if not isinstance(document, dict) or not (digest := template_digest(document)):
        return workload
    return replace(workload, spec=replace(workload.spec, template=replace(template, digest=digest)))


def to_data(value: object) -> Any:
    """Any part of an object as plain dicts and lists."""
    return msgspec.json.decode(to_json(value))


def to_document(obj: Object) -> Document:
    """A whole object with its ``apiVersion`` and ``kind``, as a manifest has it."""
    return {"apiVersion": obj.api_version, "kind": obj.kind, **to_data(obj)}


def _encode_quantity(value: object) -> str:
    if isinstance(value, Quantity):
        return str(value)
    raise NotImplementedError(f"a {type(value).__name__} cannot be written as JSON")


to_json = msgspec.json.Encoder(enc_hook=_encode_quantity).encode

_shared_quantity = lru_cache(maxsize=4096)(Quantity)


def _decode_quantity(shape: type, value: object) -> Quantity:
    if shape is not Quantity:
        raise NotImplementedError(f"cannot decode a {shape.__name__}")
    if type(value) is str:
        return _shared_quantity(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float | Quantity):
        raise TypeError("Expected a quantity such as 500m, 2 or 1.5Gi")
    return _shared_quantity(str(value))


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(
    partial(msgspec.json.Decoder, dec_hook=_decode_quantity)
)


def _without_nulls(data: object) -> object:
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    if isinstance(data, list | tuple):
        return [_without_nulls(value) for value in data if value is not None]
    return data
