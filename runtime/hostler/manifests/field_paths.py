"""Paths into a document whose schema is not known, such as ``spec.tasks.*.replicas``.

``*`` stands for each item of a list or a map, and ``[a.b/c]`` is a key that has dots.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar

import msgspec

from hostler.manifests.problems import FieldError
from hostler.objects import from_data

T = TypeVar("T")

_STEP = re.compile(r"([^.\[\]]+)|\[([^\[\]]+)\]")
_is_path = re.compile(r"([\w-]+|\*)(\.([\w-]+|\*)|\[[^\[\]]+\])*").fullmatch


def check_paths(*paths: str) -> None:
    """An empty one stands for no field. Raises ValueError."""
    for path in (each for each in paths if each and not _is_path(each)):
        raise ValueError(f"{path!r} is not a path such as spec.workers.*.replicas")


class Field(NamedTuple):
    """A value in a document. `key` is the last step of its `path`."""

    value: Any
    path: str = ""
    key: str = ""

    def find(self, path: str) -> list["Field"]:
        """What is there and not null. Raises `FieldError` if the way leads through a plain value."""
        found = [self] if path else []
        for name, quoted in _STEP.findall(path):
            found = [inner for each in found for inner in each._step(name, quoted) if inner.value is not None]
        return found

    def near_misses(self, path: str) -> Iterator[tuple[str, str]]:
        """The path of each key that stands where a like one on the way is absent, and that one."""
        found = [self]
        for name, quoted in _STEP.findall(path):
            for each in found if name not in ("", "*") else ():
                if isinstance(each.value, dict) and name not in each.value:
                    keys = {key.lower(): key for key in each.value}
                    for close in get_close_matches(name.lower(), keys, n=1, cutoff=0.88):
                        yield f"{each.path}.{keys[close]}", name
            maps = (each for each in found if isinstance(each.value, list | dict if name == "*" else dict))
            found = [inner for each in maps for inner in each._step(name, quoted)]

    def get(self, path: str, shape: type[T]) -> T | None:
        return next((each.as_a(shape) for each in self.find(path)), None)

    def is_set(self, path: str) -> bool:
        return any(each.value not in (False, "false", "", []) for each in self.find(path))

    def as_a(self, shape: type[T]) -> T:
        try:
            return from_data(shape, self.value)
        except msgspec.ValidationError as error:
            raise FieldError.from_decoder(error).under(self.path) from None

    def _step(self, name: str, quoted: str) -> Iterator["Field"]:
        if name == "*" and isinstance(self.value, list):
            yield from (Field(item, f"{self.path}[{at}]", str(at)) for at, item in enumerate(self.value))
        elif not isinstance(self.value, dict):
            raise FieldError(self.path, "must be a list or a map" if name == "*" else "must be a map")
        else:
            for key in self.value if name == "*" else (name or quoted,):
                path = f"{self.path}[{key}]" if quoted else f"{self.path}.{key}".lstrip(".")
                yield Field(self.value.get(key), path, key)
