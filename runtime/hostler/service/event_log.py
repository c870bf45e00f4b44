"""The latest events, and readers' places in them.

Events are derived from what the watches show, never from our own decisions. So each is on disk before it is
heard, and a standby hears the same as the leader. A cursor is an event's number with the log's random name:
after a restart, or on another replica, it is unknown, and the reader is told to list.

The scheduler needs no finished pods, so they are followed only once a reader has been given a cursor.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import anyio
from msgspec.structs import replace

from hostler.actors.inspection import Inspection
from hostler.actors.mailbox import SchedulerStopped
from hostler.cluster.errors import Expired, NotFound
from hostler.cluster.follow import Transition
from hostler.cluster.protocol import Cluster
from hostler.objects import Node, Object, Pod, ResourceClaim
from hostler.service.events import PodBound, PodEvent, PodListing
from hostler.service.pod_states import PodStates, devices_of
from hostler.threads import LoopThread

KEPT_EVENTS = 25_000
"""At least this many, and at most twice as many."""
EVENTS_PER_PAUSE = 1024


class EventLog:
    def __init__(self, cluster: Cluster, is_ours: Callable[[Pod], bool]) -> None:
        self._cluster, self._is_ours = cluster, is_ours
        self._name, self._dropped_count = secrets.token_hex(4), 0
        self._is_used = self._is_closed = self._has_readers = False
        self._inspection: Inspection | None = None
        self._events: list[PodEvent] = []
        self._news: anyio.Event | None = None

    def cursor(self) -> str:
        """For a reader that starts now."""
        self._has_readers = True
        if self._inspection:
            self._inspection.follow_finished_pods()
        return f"{self._name}-{self._dropped_count + len(self._events)}"

    @contextmanager
    def following(self, inspection: Inspection) -> Iterator[None]:
        """For one scheduler's time. What happened since the last one's is unknown."""
        if self._is_used:
            self._name, self._events = secrets.token_hex(4), []
        self._is_used, self._is_closed = True, False
        self._inspection = inspection
        if self._has_readers:
            inspection.follow_finished_pods()
        inspection.listen(self._hear)
        self._wake()
        try:
            yield
        finally:
            self._inspection = None

    def close(self) -> None:
        self._is_closed = True
        self._wake()

    def _states(self, inspection: Inspection) -> PodStates:
        return PodStates(inspection.known(Node), inspection.known(ResourceClaim), self._is_ours)

    def _hear(self, transitions: Sequence[Transition[Object]]) -> None:
        for event in self._states(self._inspection).changes(transitions) if self._inspection else ():
            number = self._dropped_count + len(self._events) + 1
            self._events.append(replace(event, cursor=f"{self._name}-{number}"))
            self._wake()
        if (surplus := len(self._events) - KEPT_EVENTS) > KEPT_EVENTS:
            del self._events[:surplus]
            self._dropped_count += surplus

    def _wake(self) -> None:
        if self._news is not None:
            self._news.set()
            self._news = None

    async def listing(self) -> PodListing:
        while self._inspection and not (all_known := self._inspection.follow_finished_pods()).is_set():
            with anyio.move_on_after(1):  # the scheduler may end meanwhile
                await all_known.wait()
        if (inspection := self._inspection) is None:
            raise SchedulerStopped(
                "the service has stopped" if self._is_closed else "the cluster has not been listed yet"
            )
        # These are taken in one step, so they agree however long the rest takes.
        cursor, states, pods = (
            self.cursor(),
            self._states(inspection).copy(),
            list(inspection.known(Pod).values()),
        )
        events = []
        for position, pod in enumerate(pods):
            if position % EVENTS_PER_PAUSE == 0:
                await anyio.lowlevel.checkpoint()
            if event := states.latest(pod):
                events.append(await self._completed(replace(event, cursor=cursor)))
        return PodListing(events, cursor)

    async def wait(self, after: str) -> None:
        """Until there is an event after the cursor, or the log is closed. Raises `Expired`."""
        while self._position(after) == len(self._events) and not self._is_closed:
            self._news = self._news or anyio.Event()
            await self._news.wait()

    async def read(self, after: str, limit: int) -> list[PodEvent]:
        start = self._position(after)
        return [await self._completed(event) for event in self._events[start : start + limit]]

    def _position(self, cursor: str) -> int:
        name, _, number = cursor.partition("-")
        is_ours = name == self._name and number.isdecimal() and len(number) < 19
        if is_ours and 0 <= (position := int(number) - self._dropped_count) <= len(self._events):
            return position
        raise Expired("the events after this cursor are no longer kept; list the pods again")

    async def _completed(self, event: PodEvent) -> PodEvent:
        """The watch of claims may lag behind that of pods."""
        if not (isinstance(event, PodBound) and event.pod.spec.resource_claims and not event.devices):
            return event
        claims = []
        for name in event.pod.claim_names():
            with suppress(NotFound):
                claims.append(await self._cluster.get(ResourceClaim, event.pod.sibling_key(name)))
        return replace(event, devices=devices_of(event.pod, claims))


class EventStream:
    """Cancelling a read, or a `ClusterError`, loses no event."""

    def __init__(self, log: EventLog, after: str, thread: LoopThread) -> None:
        self._log, self._after, self._thread, self._count = log, after, thread, 0

    def __aiter__(self) -> "EventStream":
        return self

    async def __anext__(self) -> PodEvent:
        self._thread.check()
        self._count += 1
        if self._count % EVENTS_PER_PAUSE == 0:
            await anyio.lowlevel.checkpoint()
        await self._log.wait(self._after)
        for event in await self._log.read(self._after, 1):
            self._after = event.cursor
            return event
        raise StopAsyncIteration
