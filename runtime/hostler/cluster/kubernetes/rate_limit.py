"""How long to wait before a request."""

import math
import random

import anyio

_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 10.0


def backoff_s(failures: int) -> float:
    """It doubles with each failure in a row, with jitter so that clients do not return all at once."""
    return min(_FIRST_RETRY_S * 2.0 ** min(failures - 1, 32), _LAST_RETRY_S) * random.uniform(1, 1.5)


class RateLimit:
    """A token bucket: `burst` requests at once, and then `qps` a second."""

    def __init__(self, qps: float, burst: int) -> None:
        self._interval_s, self._burst = 1 / qps, burst
        self._last_turn_at = -math.inf

    async def wait(self) -> None:
        now = anyio.current_time()
        self._last_turn_at = max(
            self._last_turn_at + self._interval_s, now - (self._burst - 1) * self._interval_s
        )
        if self._last_turn_at > now:
            try:
                await anyio.sleep_until(self._last_turn_at)
            except BaseException:
                self._last_turn_at -= self._interval_s  # or abandoned turns would pile up without bound
                raise
