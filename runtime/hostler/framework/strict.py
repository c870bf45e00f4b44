"""Plain data to a type, where an unknown key at any depth is a fault, whether or not the type says so."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as shapes

from hostler.errors import InputError, did_you_mean
from hostler.manifests.problems import FieldError
from hostler.objects import from_data

T = TypeVar("T")

_RECORDS = (shapes.StructType, shapes.DataclassType, shapes.TypedDictType)
_NAMES = (shapes.LiteralType, shapes.EnumType)
_class_info: Callable[[type], shapes.Type] = lru_cache(shapes.type_info)


def convert(shape: type[T], data: object, *, camel_case: bool = False) -> T:
    """Raises `FieldError`. With `camel_case`, the keys that name fields are spelt as in Kubernetes."""
    info = _class_info(shape) if isinstance(shape, type) else shapes.type_info(shape)  # may not be hashable
    return _typed(shape, _check(info, data, camel_case), camel_case)


def _typed(shape: type[T], data: object, camel_case: bool) -> T:
    try:
        return from_data(shape, data)
    except msgspec.ValidationError as error:
        fault = FieldError.from_decoder(error)
        if camel_case:
            raise FieldError(camel(fault.path), fault.problem) from None
        hint = "start each item of a list with '- '", "write it as [[name]], or as name = [...]"
        raise FieldError(fault.path, fault.problem.replace(*hint)) from None


@contextmanager
def under(key: str) -> Iterator[None]:
    """A fault in the block lies under this key."""
    try:
        yield
    except FieldError as fault:
        raise fault.under(key) from None
    except InputError as error:
        raise FieldError(key, str(error)) from None


def camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _check(shape: shapes.Type, data: Any, camel_case: bool) -> Any:
    """The data with nulls dropped and keys spelt as the type has them. Wrong types are left to msgspec."""
    if isinstance(data, float) and math.isnan(data):
        raise FieldError("", "expected a number, got nan")
    if isinstance(shape, shapes.Metadata):
        return _check(shape.type, data, camel_case)
    if isinstance(shape, shapes.UnionType):
        for member in shape.types:
            if not _tagged_otherwise(member, data):
                data = _check(member, data, camel_case)
    elif isinstance(data, dict) and isinstance(shape, _RECORDS):
        return _check_fields(shape, data, camel_case)
    elif isinstance(data, dict) and isinstance(shape, shapes.DictType):
        return {key: _check_at(key, shape.value_type, value, camel_case) for key, value in data.items()}
    elif isinstance(data, list) and isinstance(shape, shapes.CollectionType):
        return [_check_at(f"[{i}]", shape.item_type, item, camel_case) for i, item in enumerate(data)]
    elif (
        isinstance(data, list) and isinstance(shape, shapes.TupleType) and len(data) == len(shape.item_types)
    ):
        return [_check_at(f"[{i}]", shape.item_types[i], item, camel_case) for i, item in enumerate(data)]
    elif isinstance(data, str) and isinstance(shape, _NAMES):
        valid = shape.values if isinstance(shape, shapes.LiteralType) else [item.value for item in shape.cls]
        if data not in valid:
            raise FieldError("", f"{data!r} is not a valid value{did_you_mean(data, map(str, valid))}")
    return data


def _check_at(key: str, shape: shapes.Type, data: object, camel_case: bool) -> Any:
    with under(key):
        return _check(shape, data, camel_case)


def _tagged_otherwise(shape: shapes.Type, data: object) -> bool:
    tagged = isinstance(shape, shapes.StructType) and shape.tag_field and isinstance(data, dict)
    return bool(tagged and data.get(shape.tag_field) != shape.tag)  # type: ignore[attr-defined]


def _check_fields(shape: Any, data: dict[str, Any], camel_case: bool) -> dict[str, Any]:
    types = {field.encode_name: field.type for field in shape.fields}
    if tag_field := getattr(shape, "tag_field", None):
        types[tag_field] = shapes.AnyType()
    # Go keeps acronyms in capitals, as in metricsURL, so camelCase keys match whatever their case.
    names = {camel(name).lower() if camel_case else name: name for name in types}
    checked = {}
    for key, value in data.items():
        name = names.get(key.lower() if camel_case else key)
        if name is None:
            raise FieldError(
                key, f"unknown key{did_you_mean(key, map(camel, types) if camel_case else types)}"
            )
        if value is not None:
            checked[name] = _check_at(key, types[name], value, camel_case)
    _typed(shape.cls, checked, camel_case)  # here, since msgspec's own paths leave out the keys of a dict
    return checked
