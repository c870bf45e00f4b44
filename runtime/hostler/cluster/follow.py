"""List and watch as one stream of changes."""

import math
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NoReturn

import anyio
import structlog

from hostler.cluster.errors import ClusterError, Expired, Forbidden, KindNotServed, Refused
from hostler.cluster.protocol import Cluster, K, WatchEvent
from hostler.objects import Object

_log = structlog.get_logger()

_BATCH_SIZE = 256
_FIRST_RETRY_S, _LAST_RETRY_S = 0.5, 30.0
_CATCH_UP_S = 0.25

Transition = tuple[K | None, K | None]
"""An object before and after: (None, new) is an addition, and (old, None) a deletion."""


def is_optional(kind: type[Object]) -> bool:
    """Whether a cluster may lack it: it is a custom resource, or its API is still changing."""
    group = kind.api_version.rpartition("/")[0]
    return bool(kind.other_versions) or ("." in group and not group.endswith(".k8s.io"))


def is_absent(kind: type[Object], error: ClusterError) -> bool:
    """Whether to go on without the kind. kube-scheduler's role has no right to an API that is off."""
    return isinstance(error, KindNotServed) or (isinstance(error, Forbidden) and is_optional(kind))


class Follower(Generic[K]):
    """Keeps up with one kind, and hands each transition to `deliver` once, in order.

    After a broken watch it lists again and delivers the differences. A name that comes back with a new
    UID is a deletion and then an addition. `known` holds the objects by key, as last seen.

    `fields` is a field selector that only saves work. It is used if the cluster ``selects_fields``.
    """

    def __init__(
        self,
        cluster: Cluster,
        kind: type[K],
        deliver: Callable[[list[Transition[K]]], Awaitable[None]],
        fields: str = "",
    ) -> None:
        self._cluster, self._kind, self._deliver = cluster, kind, deliver
        self._selector = {"fields": fields} if fields and getattr(cluster, "selects_fields", False) else {}
        self._widened: anyio.Event | None = None
        self.known: dict[str, K] = {}
        self.listed = anyio.Event()
        self._version = "0"  # all up to here has been delivered
        self._idle_watch: anyio.CancelScope | None = None
        self._is_written_through = False

    async def run(self) -> NoReturn:
        """Follow until cancelled. Only the first list can fail it, with `KindNotServed` or `Refused`."""
        retry_s = _FIRST_RETRY_S
        while True:
            steady_at = math.inf
            try:
                version = await self._relist()
                steady_at = anyio.current_time() + _LAST_RETRY_S
                with anyio.CancelScope() as self._idle_watch:
                    if not self._is_widening:
                        await self._cluster.watch(self._kind, version, self._watched, **self._selector)
            except Expired:
                _log.info("a watch has expired; listing again", kind=self._kind.__name__)
                await anyio.lowlevel.checkpoint()
            except ClusterError as error:
                if isinstance(error, KindNotServed | Refused) and not self.listed.is_set():
                    raise
                _log.warning("cannot follow the cluster", kind=self._kind.__name__, error=str(error))
                if anyio.current_time() >= steady_at:  # a watch that fails at once must not relist apace
                    retry_s = _FIRST_RETRY_S
                await anyio.sleep(retry_s * random.uniform(1, 1.5))
                retry_s = min(2 * retry_s, _LAST_RETRY_S)

    async def catch_up(self, version: str) -> None:
        """Return once every change up to that resource version has been delivered.

        In a busy cluster a later event soon proves it. A silent watch proves nothing, as it may be broken,
        so then it lists again.
        """
        while int(self._version) < int(version):
            await anyio.sleep(_CATCH_UP_S)
            if self._idle_watch and int(self._version) < int(version):
                self._idle_watch.cancel()

    def widen(self) -> anyio.Event:
        """Drop the field selector: from now on, only what is deleted comes as deleted.

        The event is set once all objects are `known`. Those that were left out, and have not changed since,
        come with no transition.
        """
        if self._widened is None:
            self._widened = anyio.Event()
            if not self._selector:
                self._widened.set()
            elif self._idle_watch:
                self._idle_watch.cancel()
            self._selector = {}
        return self._widened

    @property
    def _is_widening(self) -> bool:
        return self._widened is not None and not self._widened.is_set()

    def write_through(self, obj: K) -> list[Transition[K]]:
        """Know the answer to a write ahead of the watch. The transitions are the caller's to deliver."""
        self._is_written_through, old = True, self.known.get(obj.key)
        if _version(obj) <= int(self._version) and old is None:
            return []  # The watch has shown it come and go.
        if old is None or old.metadata.resource_version != obj.metadata.resource_version:
            return self._transitions([WatchEvent(obj)])
        self.known[obj.key] = obj
        return [(old, obj)]

    async def _watched(self, events: Sequence[WatchEvent[K]]) -> None:
        """A delivery is never interrupted: its events are `known` already, and would not come again."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        events = _news(events, self._version)
        watch, self._idle_watch = self._idle_watch, None
        await self._apply(events, is_narrow=bool(self._selector))
        self._idle_watch = watch
        if events:
            self._version = events[-1].object.metadata.resource_version
        if watch and self._is_widening:
            watch.cancel()

    async def _relist(self) -> str:
        is_narrow = bool(self._selector)
        listing = await self._cluster.list(self._kind, **self._selector)
        if self._is_widening and not is_narrow:
            for obj in listing.items:
                if _version(obj) <= int(self._version):
                    self.known.setdefault(obj.key, obj)
        present = {obj.key for obj in listing.items} if self.known else set()
        absent = [obj for key, obj in self.known.items() if key not in present]
        if self._is_written_through:
            absent = [obj for obj in absent if _version(obj) <= int(listing.resource_version)]
        gone = [WatchEvent(obj, deleted=True) for obj in absent]
        await self._apply([*gone, *map(WatchEvent, listing.items)], is_narrow)
        self._version = listing.resource_version
        self.listed.set()
        if self._widened and not is_narrow:
            self._widened.set()
        return listing.resource_version

    async def _apply(self, events: Sequence[WatchEvent[K]], is_narrow: bool) -> None:
        for start in range(0, len(events), _BATCH_SIZE):
            if start:
                await anyio.lowlevel.checkpoint()
            batch = events[start : start + _BATCH_SIZE]
            if is_narrow and self._is_widening:  # the next list tells what became of them
                batch = [event for event in batch if not event.deleted]
            if transitions := self._transitions(batch):
                await self._deliver(transitions)

    def _transitions(self, events: Sequence[WatchEvent[K]]) -> list[Transition[K]]:
        transitions: list[Transition[K]] = []
        for event in events:
            new = event.object
            old = self.known.get(key := new.key)
            if self._is_written_through and old is not None and _version(old) > _version(new):
                continue
            same = old is not None and old.metadata.uid == new.metadata.uid
            if event.deleted:
                if same:
                    transitions.append((self.known.pop(key), None))
            elif old is None or not same:
                if old is not None:
                    transitions.append((old, None))
                transitions.append((None, new))
                self.known[key] = new
            elif old.metadata.resource_version != new.metadata.resource_version:
                transitions.append((old, new))
                self.known[key] = new
        return transitions


def _version(obj: Object) -> int:
    return int(obj.metadata.resource_version)


def _news(events: Sequence[WatchEvent[K]], version: str) -> list[WatchEvent[K]]:
    """Leave out what a watch repeats, which would bring back a deleted object or an earlier state."""
    news, newest = [], int(version)
    for event in events:
        if (at := _version(event.object)) > newest:
            news.append(event)
            newest = at
    return news
