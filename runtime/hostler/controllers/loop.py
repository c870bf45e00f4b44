"""The loop that controllers share.

A controller follows some kinds, marks the keys that a change concerns, and is asked to reconcile each
marked key. Each kind is followed once, and one task does all the reconciling, in a fixed order: so
controllers cost little for each event, and the order of tasks does not decide what they do.
"""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn

import anyio
import anyio.lowlevel
import structlog
from sortedcontainers import SortedList

from hostler.cluster.errors import ClusterError, Conflict, NotFound
from hostler.cluster.follow import Follower, Transition
from hostler.cluster.protocol import Cluster, K
from hostler.objects import Object

_log = structlog.get_logger()

_FIRST_RETRY_S, _LAST_RETRY_S = 0.5, 60.0
_CATCH_UP_LIMIT = 100


class Agenda:
    """The keys that one controller has to look at, now or later. A key is held at most once for each."""

    def __init__(self, reconcile: Callable[[str], Awaitable[None]], wake: Callable[[], None]) -> None:
        self._reconcile, self._wake = reconcile, wake
        self._marked: set[str] = set()
        self._due_s: dict[str, float] = {}
        self._timers: SortedList[tuple[float, str]] = SortedList()
        self._retry_s: dict[str, float] = {}
        self.failures: dict[str, str] = {}

    @property
    def next_due_s(self) -> float:
        return self._timers[0][0] if self._timers else math.inf

    def mark(self, key: str) -> None:
        self._marked.add(key)
        self._wake()

    def mark_after(self, key: str, delay_s: float) -> None:
        """Mark the key later, in place of any earlier such request."""
        self.cancel_timer(key)
        self._due_s[key] = anyio.current_time() + delay_s
        self._timers.add((self._due_s[key], key))
        self._wake()

    def cancel_timer(self, key: str) -> None:
        if key in self._due_s:
            self._timers.remove((self._due_s.pop(key), key))

    async def work(self) -> None:
        """Reconcile what is due. A key that fails is tried again, with backoff."""
        keys, self._marked = self._marked, set()
        while self.next_due_s <= anyio.current_time():
            key = self._timers[0][1]
            self.cancel_timer(key)
            keys.add(key)
        for key in sorted(keys):
            retry_s = self._retry_s.pop(key, 0)
            if self.failures.pop(key, None) is not None:
                self.cancel_timer(key)
            try:
                await self._reconcile(key)
            except ClusterError as error:
                if retry_s or not isinstance(error, Conflict | NotFound):  # Once, those mean a late watch.
                    _log.warning("cannot reconcile", key=key, error=str(error))
                self.failures[key] = str(error)
                self._retry_s[key] = min(2 * retry_s or _FIRST_RETRY_S, _LAST_RETRY_S)
                self.mark_after(key, self._retry_s[key])


class ControlLoop:
    """Controllers call `follow` and `agenda` before `run`. `listed` is false during the first lists."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.listed = False
        self._followers: dict[type[Object], Follower[Any]] = {}
        self._observers: dict[type[Object], list[Callable[[Any], None]]] = {}
        self._agendas: list[Agenda] = []
        self._delivery_count = 0
        self._woken = anyio.Event()

    def follow(
        self, kind: type[K], observe: Callable[[list[Transition[K]]], None] | None = None
    ) -> Mapping[str, K]:
        """Have `observe` called with each batch of changes. Returns a live view of the objects, by key."""
        observers = self._observers.setdefault(kind, [])
        if observe:
            observers.append(observe)

        async def deliver(transitions: list[Transition[K]]) -> None:
            self._delivery_count += 1
            for observer in observers:
                observer(transitions)

        return self._followers.setdefault(kind, Follower(self.cluster, kind, deliver)).known

    def agenda(self, reconcile: Callable[[str], Awaitable[None]]) -> Agenda:
        self._agendas.append(Agenda(reconcile, self._wake))
        return self._agendas[-1]

    def failures(self) -> dict[str, str]:
        return {key: error for agenda in self._agendas for key, error in agenda.failures.items()}

    async def run(self, started: Callable[[], None], *, paced: bool = False) -> NoReturn:
        """List, make a first pass, and then one after each change; if `paced`, those are the caller's."""
        async with anyio.create_task_group() as tasks:
            for follower in self._followers.values():
                tasks.start_soon(follower.run)
                await follower.listed.wait()
            self.listed = True
            await self.step()
            started()
            if paced:
                await anyio.sleep_forever()
            while True:
                with anyio.CancelScope(deadline=min(agenda.next_due_s for agenda in self._agendas)):
                    await self._woken.wait()
                await self._let_followers_catch_up()
                await self.step()
        raise AssertionError("unreachable")

    def _wake(self) -> None:
        self._woken.set()

    async def step(self) -> bool:
        """Make one pass. Returns whether any key had been marked since the last."""
        marked, self._woken = self._woken.is_set(), anyio.Event()
        for agenda in self._agendas:
            await agenda.work()
        return marked

    async def _let_followers_catch_up(self) -> None:
        """Changes made together reach their followers in any order; act on them together too."""
        for _ in range(_CATCH_UP_LIMIT):
            count = self._delivery_count
            await anyio.lowlevel.checkpoint()
            await anyio.lowlevel.checkpoint()
            if count == self._delivery_count:
                return
