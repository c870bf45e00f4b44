"""Writes that wait for their turn, where those of one namespace cannot take every place.

A webhook that hangs mostly covers some namespaces only. So a namespace may start a write only while it has
fewer under way than three times the free places: alone it gets three quarters of them, the next one three
quarters of the rest, and so on.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Generic, TypeVar

T = TypeVar("T")

_SHARE = 3


class FairLine(Generic[T]):
    """At most `limit` items are out at once. They go by priority, highest first, and then by turn."""

    def __init__(self, limit: int) -> None:
        self._free, self._length = limit, 0
        self._out: dict[str, int] = {}
        self._common: list[tuple[int, int, str, T]] = []
        self._set_aside: dict[str, list[tuple[int, int, str, T]]] = {}  # their namespace had its share

    def __len__(self) -> int:
        return self._length

    def put(self, item: T, namespace: str, priority: int, turn: int) -> None:
        """No two items may have the same turn."""
        heappush(self._common, (-priority, turn, namespace, item))
        self._length += 1

    def take(self) -> T | None:
        """The first item that may start, if any. Say when it is `done`."""
        share = _SHARE * self._free
        while share:
            line = self._common
            for namespace, other in self._set_aside.items():
                if self._out.get(namespace, 0) < share and (not line or other[0] < line[0]):
                    line = other
            if not line:
                break
            _, _, namespace, item = entry = heappop(line)
            if (out := self._out.get(namespace, 0)) < share:
                if not line and line is not self._common:
                    del self._set_aside[namespace]
                self._out[namespace], self._free, self._length = out + 1, self._free - 1, self._length - 1
                return item
            heappush(self._set_aside.setdefault(namespace, []), entry)
        return None

    def done(self, namespace: str) -> None:
        self._free += 1
        if out := self._out.pop(namespace) - 1:
            self._out[namespace] = out

    def remove(self, unwanted: Callable[[T], bool]) -> list[T]:
        """Take these items out of the line."""
        entries = sorted(entry for line in (self._common, *self._set_aside.values()) for entry in line)
        self._common, self._set_aside = [entry for entry in entries if not unwanted(entry[3])], {}
        self._length = len(self._common)
        return [entry[3] for entry in entries if unwanted(entry[3])]
