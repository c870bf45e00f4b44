"""Kubernetes' quantities and semantic versions in CEL.

The library has no opaque types, so these travel as tagged bytes, in one spelling for each value: that is
what makes ``==`` right. A function that raises ValueError gives the expression an error.
"""

import re
from collections.abc import Callable
from typing import Any

from hostler.objects import Quantity

_QUANTITY, _VERSION = b"quantity:", b"semver:"
_NANO = 10**9
_NUMBER = "0|[1-9][0-9]{0,18}"
_PART = f"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_BUILD = r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
_SEMVER = re.compile(rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_PART}(?:\.{_PART})*+))?{_BUILD}")
_LOOSE = re.compile(r"v?([0-9]{1,19})(?:\.([0-9]{1,19})(?:\.([0-9]{1,19})([-+].*)?)?)?")
_MAX_VERSION_LENGTH = 256


def quantity(nano: int) -> bytes:
    return b"%s%d" % (_QUANTITY, nano)


def version(text: str, normalize: bool = False) -> bytes:
    """`normalize` forgives a leading ``v``, leading zeros, and a missing minor or patch number."""
    if normalize and (loose := _LOOSE.fullmatch(text)):
        text = ".".join(str(int(number or 0)) for number in loose.groups()[:3]) + (loose[4] or "")
    if len(text) > _MAX_VERSION_LENGTH or not _SEMVER.fullmatch(text):
        raise ValueError(f"{text[:_MAX_VERSION_LENGTH]!r} is not a semantic version")
    return _VERSION + text.partition("+")[0].encode()


def _parse_quantity(text: str) -> bytes:
    return quantity(Quantity(text).nano)


def _nano(value: bytes | int) -> int:
    if isinstance(value, int):
        return value * _NANO
    if not value.startswith(_QUANTITY):
        raise ValueError("no such overload: the value is not a quantity")
    return int(value[len(_QUANTITY) :])


def _is_integer(value: bytes) -> bool:
    whole, fraction = divmod(_nano(value), _NANO)
    return not fraction and -(2**63) <= whole < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _nano(value) // _NANO


def _precedence(value: bytes) -> tuple[Any, ...]:
    """Major, minor and patch, then what puts a pre-release before its release and numbers before words."""
    form = _SEMVER.fullmatch(value[len(_VERSION) :].decode()) if value.startswith(_VERSION) else None
    if form is None:
        raise ValueError("no such overload: the value is not a semantic version")
    parts = [(0, int(part)) if part.isdigit() else (1, part) for part in (form[4] or "").split(".")]
    return int(form[1]), int(form[2]), int(form[3]), form[4] is None, parts


def _compare(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = _precedence if one.startswith(_VERSION) else _nano
    return int(key(one) > key(other)) - int(key(one) < key(other))


def _accepts(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def accepts(*arguments: object) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return accepts


FUNCTIONS: dict[str, Callable[..., object]] = {
    "quantity(string) bytes": _parse_quantity,
    "isQuantity(string) bool": _accepts(_parse_quantity),
    "sign(bytes) int": lambda value: _compare(quantity(_nano(value)), quantity(0)),
    ".isInteger(bytes) bool": _is_integer,
    ".asInteger(bytes) int": _as_integer,
    ".asApproximateFloat(bytes) double": lambda value: _nano(value) / _NANO,
    ".add(bytes,bytes) bytes": lambda one, other: quantity(_nano(one) + _nano(other)),
    ".add(bytes,int) bytes": lambda one, other: quantity(_nano(one) + _nano(other)),
    ".sub(bytes,bytes) bytes": lambda one, other: quantity(_nano(one) - _nano(other)),
    ".sub(bytes,int) bytes": lambda one, other: quantity(_nano(one) - _nano(other)),
    ".compareTo(bytes,bytes) int": _compare,
    ".isGreaterThan(bytes,bytes) bool": lambda one, other: _compare(one, other) > 0,
    ".isLessThan(bytes,bytes) bool": lambda one, other: _compare(one, other) < 0,
    "semver(string) bytes": version,
    "semver(string,bool) bytes": version,
    "isSemver(string) bool": _accepts(version),
    "isSemver(string,bool) bool": _accepts(version),
    ".major(bytes) int": lambda value: _precedence(value)[0],
    ".minor(bytes) int": lambda value: _precedence(value)[1],
    ".patch(bytes) int": lambda value: _precedence(value)[2],
}
"""By name, parameters and result. A leading dot marks a method of the first parameter."""
