"""The objects of one kind, and the recent changes that watchers read."""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NoReturn

import anyio
import anyio.lowlevel

from hostler.cluster.errors import Expired
from hostler.cluster.protocol import K, WatchEvent


class Table(Generic[K]):
    """Keeps between `history_size` and twice as many changes. A watcher is only a position in them."""

    def __init__(self, history_size: int) -> None:
        self.objects: dict[str, K] = {}
        self._history_size = history_size
        self._history: list[WatchEvent[K]] = []
        self._dropped_count = 0
        self._last_dropped_version = 0
        self._changed: anyio.Event | None = None

    def record(self, key: str, obj: K, deleted: bool = False) -> None:
        """Apply a change, whose resource version must be above all earlier ones."""
        if deleted:
            del self.objects[key]
        else:
            self.objects[key] = obj
        self._history.append(WatchEvent(obj, deleted))
        if len(self._history) > 2 * self._history_size:
            self._last_dropped_version = _version(self._history[self._history_size - 1])
            self._dropped_count += self._history_size
            del self._history[: self._history_size]
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    def forget_history(self, version: int) -> None:
        """A watch can then start from this resource version, and from no earlier one."""
        self._dropped_count += len(self._history)
        self._history, self._last_dropped_version = [], version

    async def watch(
        self, since: int, deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]]
    ) -> NoReturn:
        if since < self._last_dropped_version:
            raise Expired(f"too old resource version: {since} ({self._last_dropped_version})")
        position = self._dropped_count + bisect_right(self._history, since, key=_version)
        while True:
            if position == self._dropped_count + len(self._history):
                self._changed = self._changed or anyio.Event()
                await self._changed.wait()
            else:
                await anyio.lowlevel.checkpoint()
            if position < self._dropped_count:
                raise Expired("the watcher fell too far behind")
            events = self._history[position - self._dropped_count :]
            position += len(events)
            await deliver(events)


def _version(event: WatchEvent[K]) -> int:
    return int(event.object.metadata.resource_version)
