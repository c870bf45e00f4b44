"""An upper bound on the work of a CEL expression, known before it runs.

The library stops loops, but cannot be interrupted, and a few nested ``cel.bind`` or ``replace`` calls can
fill any memory without one. It shows its syntax tree only as protocol buffers (``cel.expr.CheckedExpr``).

A value's shape is its greatest length at each depth: () for a number, (3, 8) for three short strings. A call
costs one, and one more for each ten characters or elements that go in or come out.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

MAX_COST = 1_000_000

Shape = tuple[int, ...]
_Message = defaultdict[int, list[Any]]

# The fields of cel.expr.Expr.
_CONSTANT, _NAME, _SELECT, _CALL, _LIST, _MAP, _LOOP = range(3, 10)

_TEXT: Shape = (64,)
_DEVICE: Shape = (4, 32, 32, *_TEXT)
"""Fields, domains, names and text, at the limits of the API."""
_LOOKUPS = ("_[_]", "_[?_]", "_?._")
_SCALAR = {
    "size",
    "@in",
    "@not_strictly_false",
    "!_",
    "_&&_",
    "_||_",
    "_==_",
    "_!=_",
    "_<_",
    "_<=_",
    "_>_",
    "_>=_",
}


def cost(serialized: bytes, variables: Sequence[str]) -> int:
    """The bound for a serialized expression whose variables each hold a device. It stops past `MAX_COST`."""
    estimate = _Estimate()
    try:
        estimate.shape(_decode(_decode(serialized)[2][0])[4][0], dict.fromkeys(variables, _DEVICE), 1)
    except OverflowError:
        return MAX_COST + 1
    return estimate.total


class _Estimate:
    def __init__(self) -> None:
        self.total = 0

    def shape(self, encoded: bytes, names: Mapping[str, Shape], times: int) -> Shape:
        """Charge for evaluating an expression so many times."""
        expression = _decode(encoded)
        kind = next((kind for kind in range(_CONSTANT, _LOOP + 1) if kind in expression), None)
        if kind is None:
            return ()
        node = _decode(expression[kind][0])
        self._charge(times)
        if kind == _CONSTANT:
            return tuple(len(text) for text in node[6] + node[7])
        if kind == _NAME:
            return names.get(node[1][0].decode(), ())
        if kind == _SELECT:
            operand = self.shape(node[1][0], names, times)
            return _TEXT if (operand, node[2]) == (_DEVICE, [b"driver"]) else operand[1:]
        if kind == _LOOP:
            return self._loop(node, names, times)
        if kind == _CALL:
            return self._call(node, [self.shape(part, names, times) for part in node[1] + node[3]], times)
        entries = [_decode(entry) for entry in node[2]] if kind == _MAP else []
        parts = [part for entry in entries for part in entry[3] + entry[4]] if entries else node[1]
        return len(entries or parts), *_widest([self.shape(part, names, times) for part in parts])

    def _loop(self, node: _Message, names: Mapping[str, Shape], times: int) -> Shape:
        """All macros are loops; ``cel.bind`` is one with no turns. A turn adds at most one element."""
        item, accumulator = node[1][0].decode(), node[3][0].decode()
        over, start = self.shape(node[2][0], names, times), self.shape(node[4][0], names, times)
        if turns := _length(over):
            inside = {**names, item: over[1:], accumulator: start}
            self.shape(node[5][0], inside, times * turns)
            step = self.shape(node[6][0], inside, times * turns)
            start = (turns, *step[1:]) if step else ()
        return self.shape(node[7][0], {**names, accumulator: start}, times)

    def _call(self, node: _Message, arguments: list[Shape], times: int) -> Shape:
        function = node[2][0].decode()
        if function in _LOOKUPS:
            return arguments[0][1:]
        if function == "lists.range":
            constant = _decode(node[3][0])[_CONSTANT]
            result: Shape = (sum(_decode(constant[0])[3]) if constant else 10 * MAX_COST,)
        else:
            result = _result(function, arguments)
        weights = [_weight(each) for each in arguments]
        work = sum(weights) + _weight(result)
        if function in ("matches", "contains", "indexOf", "lastIndexOf", "distinct"):
            work += weights[0] * max(weights[1:] or weights) // 10
        self._charge(times * (work // 10))
        return result

    def _charge(self, amount: int) -> None:
        self.total += amount
        if self.total > MAX_COST:
            raise OverflowError


def _result(function: str, arguments: list[Shape]) -> Shape:
    widest, weights = _widest(arguments), [_weight(each) for each in arguments]
    match function:
        case "_+_" if widest:
            return sum(map(_length, arguments)), *widest[1:]
        case "replace" | "join":
            return ((weights[0] + 1) * (max(weights[1:], default=0) + 1),)
        case "split":
            return weights[0] + 1, weights[0]
        case "flatten":
            return weights[0], *widest[2:]
        case "format":
            return (256 * weights[0] + 32 * weights[1],)
        case "string" | "bytes" | "strings.quote":
            return (4 * weights[0] + 32,)
    return () if function in _SCALAR else widest


def _length(shape: Shape) -> int:
    return shape[0] if shape else 0


def _weight(shape: Shape) -> int:
    return math.prod(max(1, length) for length in shape)


def _widest(shapes: list[Shape]) -> Shape:
    return tuple(map(max, zip_longest(*shapes, fillvalue=0)))


def _decode(data: bytes) -> _Message:
    """A message's fields by number: integers for varints, and bytes for the rest."""
    fields: _Message = defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, at = {1: (8, at), 5: (4, at)}.get(tag & 7) or _varint(data, at)
        is_varint = tag & 7 == 0
        fields[tag >> 3].append(number if is_varint else data[at : at + number])
        at += 0 if is_varint else number
    return fields


def _varint(data: bytes, start: int) -> tuple[int, int]:
    end = start + 1
    while data[end - 1] & 0x80:
        end += 1
    return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(data[start:end])), end
