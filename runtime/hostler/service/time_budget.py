"""The API's share of the event loop.

The snapshot actor spaces out queries, but only while the cycle runs, and only their leases. Binding goes on
long after the cycle, and parsing and encoding take its time just the same. So all of a query's work is done
in turns, one at a time, and while pods are being scheduled each turn is paid for with a rest.
"""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from hostler.actors.inspection import Inspection
from hostler.engine.engine import Engines

_REST_PER_TURN = 12
"""A twelfth of the time is measured. Reverting a fork and repairing caches can cost as much again."""
_BUSY_S = 0.5


class TimeBudget:
    def __init__(self, rest_per_turn: float = _REST_PER_TURN) -> None:
        self._turn, self._rest_per_turn = anyio.CapacityLimiter(1), rest_per_turn
        self._busy_until = self._rest_until = self._started = -math.inf

    def note_scheduling(self) -> None:
        self._busy_until = anyio.current_time() + _BUSY_S

    def _rest_ends(self) -> float:
        return min(self._rest_until, self._busy_until)

    @asynccontextmanager
    async def turn(self, unmeasured_s: float = 0.0) -> AsyncIterator[None]:
        """`unmeasured_s` is paid for too: an estimate of work that happens outside the block."""
        async with self._turn:
            while self._rest_ends() > anyio.current_time():  # noqa: ASYNC110 - it waits for a time
                await anyio.sleep_until(self._rest_ends())
            self._started = anyio.current_time()
            try:
                yield
            finally:
                now = anyio.current_time()
                self._rest_until = now + self._rest_per_turn * (now - self._started + unmeasured_s)

    @asynccontextmanager
    async def query(self, inspection: Inspection) -> AsyncIterator[Engines]:
        """A turn with a fork of the snapshot. Waiting for the cycle to give that up costs nothing."""
        async with self.turn(), inspection.query() as engines:
            self._started = anyio.current_time()
            yield engines
