"""YAML as kubectl reads it: ``y`` is a boolean, ``1e3`` and ``0o644`` are numbers, ``12:30`` is a string.

libyaml parses, and the values are built here from its events. PyYAML's own composer recurses in C
without a bound, and does not count what aliases expand to.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from hostler.errors import InputError
from hostler.manifests import limits
from hostler.manifests.problems import printable

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]*|(?P<octal>0[0-7]*))")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MAX_NUMBER_LENGTH = 100
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_TEMPLATE_HINT = "; if this is a template, render it first (helm template)"
_COMMENT_HINT = "; a comment starts with #, and JSON has none"

_HINTS = {
    "{{": _TEMPLATE_HINT,
    "***": "; put the redactor's mask in quotes",
    "```": "; remove the ``` lines around it",
    "\xa0": "; replace the no-break spaces with plain ones",
    "\t": "; indent with spaces, not tabs",
    "// ": _COMMENT_HINT,
}
_OPENINGS = {
    ("//", "/*"): _COMMENT_HINT,
    ("Warning: ", "WARNING: "): "; remove the warning that was saved above the objects",
    ("NAME: ", "Release "): "; this looks like the output of helm install; use helm template",
}


@lru_cache(maxsize=4096)
def _resolve(text: str) -> str | int | float | None:
    """What an unquoted scalar stands for."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789" and len(text) <= _MAX_NUMBER_LENGTH:
        digits = text.replace("_", "")
        if integer := _INTEGER.fullmatch(digits):
            return int(digits, 8 if integer["octal"] else 0)
        if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
            return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def parse_yaml(text: str, source: str, warn: Callable[[str], None]) -> Iterator[tuple[str, Any]]:
    """Each document that is not empty, after its place as ``source:line``."""
    try:
        yield from _Builder(text, source, warn).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line if mark else 0
        content = "".join(text.split("\n", line + 1)[max(line - 1, 0) : line + 1])
        hint = next((hint for start, hint in _OPENINGS.items() if text.startswith(start)), "")
        hint = hint or next((hint for sign, hint in _HINTS.items() if sign in content), "")
        problem = " ".join(filter(None, (error.problem, error.context)))
        raise InputError(f"{source}:{line + 1}: not valid YAML: {problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: not valid YAML: {error.reason}") from None


class _Builder:
    def __init__(self, text: str, source: str, warn: Callable[[str], None]) -> None:
        self._next: Callable[[], Any] = yaml.CSafeLoader(text).get_event
        self._source, self._warn = source, warn
        self._anchors: dict[str, tuple[Any, int]] = {}  # a value, and how many values it expands to
        self._written = self._aliased = 0

    def documents(self) -> Iterator[tuple[str, Any]]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent):
                if (value := self._value(event, 0)) is not None:
                    yield self._place(event), value
                self._anchors.clear()

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        before = self._written + self._aliased
        self._written += 1
        value: Any
        if kind is yaml.ScalarEvent:
            self._written += len(event.value) >> 6  # a long string counts as one value every 64 characters
            plain = event.implicit[0] if event.tag is None else event.tag in _TYPED_TAGS
            value = _resolve(event.value) if plain else event.value
        elif depth >= limits.MAX_YAML_DEPTH:
            raise self._error(event, f"nested deeper than the limit of {limits.MAX_YAML_DEPTH} levels")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor is not None:
            self._anchors[event.anchor] = value, self._written + self._aliased - before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"*{event.anchor} names no anchor that ends before it in this document")
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > limits.MAX_ALIASED_VALUES:
            raise self._error(event, f"aliases expand past the limit of {limits.MAX_ALIASED_VALUES:,} values")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        own_keys = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, depth)
            value = self._value(self._next(), depth)
            if key == "<<" and not getattr(event, "style", None):
                # As in kubectl, a merge overrides the keys above it, and the first of several merges wins.
                for merged in reversed(value) if isinstance(value, list) else (value,):
                    if not isinstance(merged, dict):
                        raise self._error(event, "<< merges a mapping, or a list of mappings")
                    mapping.update(merged)
                continue
            if not isinstance(key, str):
                if key is None or isinstance(key, dict | list):
                    raise self._error(event, f"a key must be a string{_TEMPLATE_HINT}")
                key = str(key).lower()
            if key in own_keys:
                if depth == 1 and key in ("apiVersion", "kind"):
                    raise self._error(event, f"{key} is given twice; is a '---' missing between two objects?")
                self._warn(f"{self._place(event)}: {printable(key)} is given twice; the last one counts")
            own_keys.add(key)
            mapping[key] = value
        return mapping

    def _place(self, event: Any) -> str:
        return f"{self._source}:{event.start_mark.line + 1}"

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._place(event)}: {problem}")


class _Dumper(yaml.CSafeDumper):
    """Quotes the strings that kubectl would read as something else."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, style=None if _resolve(text) == text else '"'
    ),
)


def to_yaml(data: object) -> bytes:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, encoding="utf-8")
