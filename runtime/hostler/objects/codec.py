"""Objects to and from JSON.

Decoding raises ``msgspec.ValidationError``, whose text ends with the path of the field at fault.
As in Kubernetes, a null means the same as an absent field.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import msgspec

from hostler.objects.meta import Document, Object
from hostler.objects.quantity import Quantity

T = TypeVar("T")


def from_json(shape: type[T], text: bytes | msgspec.Raw) -> T:
    try:
        decoded: T = _decoder(shape).decode(text)
    except msgspec.ValidationError:
        return from_data(shape, msgspec.json.decode(text))
    return decoded


def from_data(shape: type[T], data: object) -> T:
    try:
        return msgspec.convert(data, shape, dec_hook=_decode_quantity)
    except msgspec.ValidationError:
        return msgspec.convert(_without_nulls(data), shape, dec_hook=_decode_quantity)


def to_data(value: object) -> Any:
    """Any part of an object as plain dicts and lists."""
    return msgspec.json.decode(to_json(value))


def to_document(obj: Object) -> Document:
    """A whole object with its ``apiVersion`` and ``kind``, as a manifest has it."""
    return {"apiVersion": obj.api_version, "kind": type(obj).__name__, **to_data(obj)}


def _encode_quantity(value: object) -> str:
    if isinstance(value, Quantity):
        return str(value)
    raise NotImplementedError(f"a {type(value).__name__} cannot be written as JSON")


to_json = msgspec.json.Encoder(enc_hook=_encode_quantity).encode

_shared_quantity = lru_cache(maxsize=4096)(Quantity)


def _decode_quantity(shape: type, value: object) -> Quantity:
    if shape is not Quantity:
        raise NotImplementedError(f"cannot decode a {shape.__name__}")
    if isinstance(value, bool) or not isinstance(value, str | int | float | Quantity):
        raise TypeError("Expected a quantity such as 500m, 2 or 1.5Gi")
    return _shared_quantity(str(value))


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(
    partial(msgspec.json.Decoder, dec_hook=_decode_quantity)
)


def _without_nulls(data: object) -> object:
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    if isinstance(data, list):
        return [_without_nulls(value) for value in data if value is not None]
    return data
