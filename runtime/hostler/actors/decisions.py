"""Decisions as a stream, for programs that embed the scheduler."""

from collections import deque
from collections.abc import Sequence

import anyio

from hostler.scheduling.outcomes import Decision


class DecisionsLost(RuntimeError):
    """The reader fell too far behind. Reading on continues with the decisions that were kept."""


class DecisionStream:
    """An async iterator that ends when the scheduler does. A slow reader never holds up scheduling."""

    def __init__(self, limit: int) -> None:
        self._unread: deque[Decision] = deque(maxlen=limit)
        self._limit, self._lost, self._ended = limit, 0, False
        self._news = anyio.Event()

    def __aiter__(self) -> "DecisionStream":
        return self

    async def __anext__(self) -> Decision:
        await anyio.lowlevel.checkpoint_if_cancelled()
        while not self._unread:
            if self._ended:
                raise StopAsyncIteration
            if self._news.is_set():
                self._news = anyio.Event()
            await self._news.wait()
        if lost := self._lost:
            self._lost = 0
            raise DecisionsLost(f"{lost} decisions were dropped, as more than {self._limit} were unread")
        return self._unread.popleft()

    def _hear(self, decisions: Sequence[Decision]) -> None:
        self._lost += max(0, len(self._unread) + len(decisions) - self._limit)
        self._unread.extend(decisions)
        self._news.set()

    def _end(self) -> None:
        self._ended = True
        self._news.set()
