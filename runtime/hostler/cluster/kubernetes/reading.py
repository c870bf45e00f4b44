"""Paged lists, and watches that outlast their connections."""

import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Generic, NoReturn
from urllib.parse import urlencode

import anyio
import msgspec
import structlog

from hostler.cluster.errors import ClusterError, Expired, Unavailable
from hostler.cluster.kubernetes.decoding import decode, parse
from hostler.cluster.kubernetes.paths import collection_path
from hostler.cluster.kubernetes.requests import Requester, wait_after
from hostler.cluster.kubernetes.status import Unauthenticated, error_for
from hostler.cluster.protocol import K, Listing, WatchEvent
from hostler.objects import Object

_log = structlog.get_logger()

_PAGE_SIZE = 500
_PAGE_TIMEOUT_S = 65.0
_DECODED_AT_ONCE = 100
# The server is asked to end each watch within this time, so a longer silence is a dead connection.
_WATCH_S = (30, 45)
_GRACE_S = 10.0
# Each batch passes through several actors. After one, let the next gather: a lone event still goes at once.
_GATHER_S = 0.005


class _Position(msgspec.Struct, frozen=True, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct, frozen=True):
    metadata: _Position
    items: list[msgspec.Raw] | None = None


class _Line(msgspec.Struct, frozen=True, gc=False):
    type: str
    object: msgspec.Raw


async def list_all(
    requester: Requester, kind: type[K], api_version: str = "", fields: str = ""
) -> Listing[K]:
    try:
        return await _list(requester, kind, api_version, fields, _PAGE_SIZE)
    except Expired:
        # The history was compacted between two pages, and might be again. One page cannot expire.
        return await _list(requester, kind, api_version, fields, 0)


async def _list(
    requester: Requester, kind: type[K], api_version: str, fields: str, page_size: int
) -> Listing[K]:
    items: list[K] = []
    position = _Position()
    while True:
        query = urlencode({"limit": page_size, "continue": position.next_page} | _selector(fields))
        path = f"{collection_path(kind, '', api_version)}?{query}"
        page = parse(_Page, await requester.send("GET", path, timeout_s=_PAGE_TIMEOUT_S))
        for count, text in enumerate(page.items or ()):
            if count % _DECODED_AT_ONCE == 0:
                await anyio.lowlevel.checkpoint()
            items.append(decode(kind, text, api_version))
        position = page.metadata
        if not position.next_page:
            return Listing(items, position.resource_version)


def _selector(fields: str) -> dict[str, str]:
    return {"fieldSelector": fields} if fields else {}


class WatchDecoder(Generic[K]):
    """Turns the bytes of a watch, cut anywhere, into events. `version` is where to resume after them.

    An error in the stream becomes `error`, and ends it: the events before it are still returned.
    """

    def __init__(self, kind: type[K], version: str, api_version: str = "") -> None:
        self._kind, self.version, self.api_version = kind, version, api_version
        self._unfinished = b""
        self.error: ClusterError | None = None

    def feed(self, data: bytes) -> list[WatchEvent[K]]:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        events = []
        for text in filter(bytes.strip, lines):
            if self.error:
                break
            try:
                line = parse(_Line, text)
                if line.type == "ERROR":
                    self.error = error_for(line.object)
                elif line.type == "BOOKMARK":
                    self.version = parse(_Page, line.object).metadata.resource_version
                else:
                    events.append(
                        WatchEvent(decode(self._kind, line.object, self.api_version), line.type == "DELETED")
                    )
                    self.version = events[-1].object.metadata.resource_version
            except Unavailable as garbled:
                # Resuming would meet the same line again, and skipping it would lose a change.
                self.error = ClusterError(str(garbled))
        return events


async def watch_all(
    requester: Requester,
    kind: type[K],
    since: str,
    deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]],
    api_version: str,
    fields: str,
    broken: dict[type[Object], ClusterError],
) -> NoReturn:
    """The kind is in `broken` from an error until the next watch of it is open."""
    failures = 0
    while True:
        decoder, started_at = WatchDecoder(kind, since, api_version), anyio.current_time()
        async with aclosing(_batches(requester, kind, decoder, fields, broken)) as batches:
            async for events in batches:
                await deliver(events)
        if decoder.version != since or anyio.current_time() - started_at >= _WATCH_S[0] / 2:
            failures = 0
        else:
            failures += 1
        since, error = decoder.version, decoder.error
        if error and not isinstance(error, Expired):
            broken[kind] = error
        if isinstance(error, Unavailable) or (isinstance(error, Unauthenticated) and failures <= 1):
            _log.warning("a watch broke, and will resume", kind=kind.__name__, error=str(error))
        elif error:
            raise error
        if error or failures:
            await anyio.sleep(wait_after(error, max(failures, 1)))


async def _batches(
    requester: Requester,
    kind: type[K],
    decoder: WatchDecoder[K],
    fields: str,
    broken: dict[type[Object], ClusterError],
) -> AsyncGenerator[list[WatchEvent[K]], None]:
    """The events of one request. Whatever cuts it short is left in the decoder."""
    duration_s = random.randint(*_WATCH_S)
    query = {"resourceVersion": decoder.version, "timeoutSeconds": duration_s, "allowWatchBookmarks": "true"}
    path = collection_path(kind, "", decoder.api_version)
    try:
        async with requester.stream(
            f"{path}?watch=true&{urlencode(query | _selector(fields))}"
        ) as connection:
            broken.pop(kind, None)
            while not decoder.error:
                with anyio.fail_after(duration_s + _GRACE_S):
                    data = await connection.read_some()
                if not data:
                    return
                if events := decoder.feed(data):
                    yield events
                    await anyio.sleep(_GATHER_S)
    except ClusterError as error:
        decoder.error = error
    except OSError as error:
        decoder.error = Unavailable(str(error) or "the connection went silent")
