"""How many requests go out at once.

While the server answers promptly, a few connections carry all that it can take, and more would only cost
handshakes and crowd out its other clients. But requests that hang must not hold up the rest. So one that has
had no answer for a moment stops counting.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from hostler.cluster.kubernetes.rate_limit import RateLimit

_PROMPT_S = 0.1


class Window:
    def __init__(self, size: int) -> None:
        self._size, self._turn = size, anyio.Lock(fast_acquire=True)
        self._counts_until: dict[object, float] = {}  # the oldest first
        self._waiting: anyio.CancelScope | None = None

    @asynccontextmanager
    async def place(self, rate_limit: RateLimit | None) -> AsyncIterator[None]:
        """Requests enter in order. Time spent under the rate limit does not make one slow."""
        async with self._turn:
            if len(self._counts_until) >= self._size:
                oldest, until = next(iter(self._counts_until.items()))
                with anyio.CancelScope() as self._waiting:
                    await anyio.sleep_until(until)
                    self._counts_until.pop(oldest, None)
            if rate_limit:
                await rate_limit.wait()
            self._counts_until[request := object()] = anyio.current_time() + _PROMPT_S
        try:
            yield
        finally:
            if self._counts_until.pop(request, None) is not None and self._waiting:
                self._waiting.cancel()
