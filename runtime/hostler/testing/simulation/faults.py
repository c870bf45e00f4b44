"""The embedded cluster as one scheduler process sees it over a bad network."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from random import Random
from typing import Any, TypeVar

import anyio

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import ClusterError, Conflict, Expired, OutcomeUnknown, Unavailable
from hostler.cluster.protocol import K, Listing, Notice, WatchEvent
from hostler.objects import Condition, Document, Node, Object, Pod
from hostler.testing.simulation.checker import Checker, Choice
from hostler.testing.simulation.history import Horizon

T = TypeVar("T")

Log = list[tuple[float, str, str]]
"""Every action, fault, decision and binding: when, what, and to whom."""

FAULTS = (
    *("watch late", "watch repeats", "watch lost"),
    *("409", "429", "500", "slow", "hang", "answer lost", "lands late"),
    *("pod goes while being bound", "plugin raises", "plugin hangs"),
)
_MAX_LANDING_S = 20.0
_AN_INSTANT_S = 1e-6


class FaultInjector:
    """Each run has some of the faults, each at a rate of its own, so that no fault always masks another."""

    def __init__(self, random: Random, log: Log) -> None:
        self.random, self._log = random, log
        self._rates = {fault: random.choice((0, 0, 0.03, 0.2)) for fault in FAULTS}
        self._awaited: dict[str, anyio.Event] = {}

    def note(self, what: str, detail: str = "") -> None:
        self._log.append((anyio.current_time(), what, detail))
        if awaited := self._awaited.pop(what, None):
            awaited.set()

    async def happens(self, what: str, *, within_s: float) -> bool:
        """Wait until it is next noted."""
        with anyio.move_on_after(within_s) as scope:
            await self._awaited.setdefault(what, anyio.Event()).wait()
        return not scope.cancelled_caught

    def injects(self, fault: str, detail: str) -> bool:
        if struck := self.random.random() < self._rates.get(fault, 0):
            self.note(fault, detail)
        return struck

    def clear(self) -> None:
        self._rates.clear()


class FaultyCluster:
    """It also shows each write to the checker. `choices` are this process's decisions, by UID and node."""

    def __init__(
        self,
        cluster: EmbeddedCluster,
        faults: FaultInjector,
        checker: Checker,
        disturb: Callable[[Pod], Awaitable[None]],
        start_soon: Callable[[Callable[[], Coroutine[Any, Any, None]]], object],
    ) -> None:
        self._cluster, self._faults, self._checker = cluster, faults, checker
        self._disturb, self._start_soon = disturb, start_soon
        self._told: list[tuple[float, type[Object], int]] = []
        self._stall = 0, 0.0  # news of pods after this version waits until this time
        self.choices: dict[tuple[str, str], Choice] = {}

    def stall(self, after_version: str) -> None:
        """Hold back later news of pods, for longer than an assumption lasts."""
        self._faults.note("watch stalls")
        self._stall = int(after_version), anyio.current_time() + self._faults.random.uniform(31, 60)

    def horizon(self, ago_s: float = 0) -> Horizon:
        """What it had been told before that moment."""
        before = anyio.current_time() - ago_s - _AN_INSTANT_S
        versions = {kind: version for at, kind, version in self._told if at < before}
        return Horizon(versions.get(Node, 0), versions.get(Pod, 0))

    async def list(self, kind: type[K]) -> Listing[K]:
        listing = await self._request(f"list {kind.plural}", partial(self._cluster.list, kind))
        self._told.append((anyio.current_time(), kind, int(listing.resource_version)))
        return listing

    async def watch(
        self, kind: type[K], since: str, deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]]
    ) -> None:
        faults, random = self._faults, self._faults.random
        previous: Sequence[WatchEvent[K]] = ()

        async def relay(events: Sequence[WatchEvent[K]]) -> None:
            nonlocal previous
            if faults.injects("watch late", kind.plural):
                await anyio.sleep(random.choice((random.uniform(0, 3), random.uniform(31, 60))))
            if faults.injects("watch lost", kind.plural):
                await anyio.sleep(random.uniform(0, 40))
                raise random.choice((Expired, Unavailable))("the watch broke")
            await deliver(events)
            self._told.append((anyio.current_time(), kind, int(events[-1].object.metadata.resource_version)))
            if previous and faults.injects("watch repeats", kind.plural):
                await deliver(previous)
            previous = events

        async def relay_around_stall(events: Sequence[WatchEvent[K]]) -> None:
            version, until = self._stall
            early = sum(int(event.object.metadata.resource_version) <= version for event in events)
            if anyio.current_time() < until and early < len(events):
                if early:
                    await relay(events[:early])
                await anyio.sleep_until(until)
                events = events[early:]
            await relay(events)

        await self._cluster.watch(kind, since, relay_around_stall if kind is Pod else relay)

    async def get(self, kind: type[K], key: str) -> K:
        return await self._request(f"get {key}", partial(self._cluster.get, kind, key))

    async def create(self, obj: Object | Document) -> Object:
        return await self._write("create", partial(self._cluster.create, obj))

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        async def patch() -> K:
            patched = await self._cluster.patch(kind, key, changes, status=status)
            self._checker.written()
            return patched

        return await self._write(f"patch {kind.plural} {key}", patch, may_conflict=True)

    async def delete(
        self, kind: type[Object], key: str, *, uid: str = "", grace_period_s: int | None = None
    ) -> None:
        async def delete() -> None:
            doomed = await self._cluster.get(kind, key)
            await self._cluster.delete(kind, key, uid=uid, grace_period_s=grace_period_s)
            if isinstance(doomed, Pod):
                self._faults.note("evicted", key)
                self._checker.evicted(doomed)

        if kind is Pod:
            self._checker.eviction_requested(key, uid, self.horizon())
        await self._write(f"delete {key}", delete)
        if self._checker.teams:  # so that a crash can fall between two members of a gang
            await anyio.sleep(0.01)

    async def bind(self, pod: Pod, node_name: str) -> None:
        async def bind() -> None:
            await self._cluster.bind(pod, node_name)
            bound = await self._cluster.get(Pod, pod.key)
            self._faults.note("bound", f"{pod.key} to {node_name}")
            self._checker.binding(bound, self.choices.get((bound.metadata.uid, node_name)))

        self._checker.binding_requested(pod, node_name, self.horizon())
        if self._faults.injects("pod goes while being bound", pod.key):
            await self._disturb(pod)
        await self._write(f"bind {pod.key}", bind, may_conflict=True)

    async def set_pod_condition(
        self, pod: Pod, condition: Condition, *, nominated_node_name: str | None = None
    ) -> None:
        write = partial(self._cluster.set_pod_condition, nominated_node_name=nominated_node_name)
        await self._write(f"set {condition.type} of {pod.key}", partial(write, pod, condition))

    def notify(self, notice: Notice) -> None:
        self._cluster.notify(notice)

    async def _request(self, what: str, serve: Callable[[], Awaitable[T]]) -> T:
        """The cluster acts at some moment between the request and its answer."""
        faults, random = self._faults, self._faults.random
        if faults.injects("429", what):
            await anyio.sleep(0.1)
            raise Unavailable("429 Too Many Requests")
        if faults.injects("hang", what):
            await anyio.sleep(random.uniform(5, 45))
        slow = faults.injects("slow", what)
        if slow:
            await anyio.sleep(random.uniform(0, 2))
        answer = await serve()
        if slow:
            await anyio.sleep(random.uniform(0, 2))
        return answer

    async def _write(self, what: str, serve: Callable[[], Awaitable[T]], *, may_conflict: bool = False) -> T:
        faults = self._faults
        if may_conflict and faults.injects("409", what):
            raise Conflict("409 Conflict")
        if faults.injects("500", what):
            raise OutcomeUnknown("500 Internal Server Error")
        if faults.injects("lands late", what):
            self._start_soon(partial(self._land, faults.random.uniform(0, _MAX_LANDING_S), serve))
            raise OutcomeUnknown("the request timed out")
        answer = await self._request(what, serve)
        if faults.injects("answer lost", what):
            raise OutcomeUnknown("the request timed out")
        return answer

    async def _land(self, delay_s: float, serve: Callable[[], Awaitable[object]]) -> None:
        await anyio.sleep(delay_s)
        try:
            await serve()
        except ClusterError as error:
            self._faults.note("a late write was refused", str(error))
