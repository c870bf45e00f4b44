"""The snapshot actor: it applies the cluster's changes, and lends the snapshot to one borrower at a time.

It keeps receiving during a lease. If it did not, its mailbox would fill, and the modeler, the binder and in
the end the cycle itself would wait on each other in a ring.
"""

from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn, TypeVar

import anyio

from hostler.actors.mailbox import Reply
from hostler.actors.messages import Barrier, Borrow, Mailboxes, Run, Wake, run_on
from hostler.scheduling.updates import Updates
from hostler.snapshot.store import SnapshotStore
from hostler.snapshot.view import PodCountIndex

T = TypeVar("T")

_UPDATES_AT_ONCE = 512

_REST_PER_QUERY = 9
"""While pods are being scheduled, the next query waits this many times as long as the last one took."""
_BUSY_S = 0.5


class SnapshotActor:
    def __init__(self, store: SnapshotStore, mail: Mailboxes) -> None:
        self._store, self._mail = store, mail
        store.view.index(PodCountIndex)  # Made now, it grows as pods are listed, and not in one long step.
        self._updates = Updates()
        self._barriers: list[Barrier | Run[SnapshotStore]] = []
        self._cycles: deque[Borrow] = deque()
        self._queries: deque[Borrow] = deque()
        self._news = anyio.Event()
        self._generation = 0
        self._busy_until = self._rest_until = float("-inf")
        self.lent_since: float | None = None

    async def run(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._receive)
            await self._serve()

    async def read(self, look: Callable[[SnapshotStore], T]) -> T:
        """A quick look between two leases, with all news applied. It does not yield unless it must wait."""
        if self.lent_since is None and not (self._updates or self._mail.snapshot.depth):
            return look(self._store)
        return await run_on(self._mail.snapshot, look)

    async def _receive(self) -> NoReturn:
        while True:
            for message in await self._mail.snapshot.receive_all():
                if isinstance(message, list):
                    self._updates.extend(message)
                elif isinstance(message, Barrier | Run):
                    self._barriers.append(message)
                else:
                    (self._queries if message.is_query else self._cycles).append(message)
            self._news.set()

    async def _serve(self) -> NoReturn:
        while True:
            self._news = anyio.Event()
            barriers, self._barriers = self._barriers, []
            await self._catch_up()
            for barrier in barriers:
                if isinstance(barrier, Run):
                    barrier.on(self._store)
                else:
                    barrier.reply.send(None)
            query_at = min(self._rest_until, self._busy_until)
            if self._queries and query_at <= anyio.current_time():
                took_s = await self._lend(self._queries.popleft())
                self._rest_until = anyio.current_time() + _REST_PER_QUERY * took_s
            elif self._cycles:
                await self._lend(self._cycles.popleft())
                self._busy_until = anyio.current_time() + _BUSY_S
            elif self._queries:
                with anyio.CancelScope(deadline=query_at):
                    await self._news.wait()
            else:
                await self._news.wait()

    async def _catch_up(self) -> None:
        """Wake-ups go out only now, after the change, so a woken pod is sure to see what woke it."""
        while self._updates:
            applied = self._updates.apply(self._store, _UPDATES_AT_ONCE)
            self._generation += 1
            if applied.changes or applied.released:
                await self._mail.queue.send(Wake(self._generation, applied))
            if self._updates:
                await anyio.lowlevel.checkpoint()

    async def _lend(self, borrow: Borrow) -> float:
        started = self.lent_since = anyio.current_time()
        if borrow.is_query:
            self._store.fork()
        borrow.granted.send(self._generation)
        await borrow.returned.receive()
        while self._store.fork_depth:
            self._store.revert()
        self.lent_since = None
        return anyio.current_time() - started


@asynccontextmanager
async def lease(mail: Mailboxes, *, is_query: bool) -> AsyncIterator[int]:
    """Borrow the snapshot, and learn its generation. Whatever a query changes is reverted afterwards."""
    returned: Reply[None] = Reply()
    try:
        yield await mail.snapshot.ask(lambda granted: Borrow(granted, returned, is_query))
    finally:
        returned.send(None)
