"""The time of an embedded cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from hostler.objects.times import seconds_of, timestamp_of

_START_S = seconds_of("2026-01-01T00:00:00Z")
_END_S = seconds_of("9999-01-01T00:00:00Z")


class Clock:
    """It stands still unless it is moved or `running`, so a run does not depend on the machine's speed."""

    def __init__(self, now_s: float = _START_S) -> None:
        self._offset_s, self._runner_count = now_s, 0

    @property
    def now_s(self) -> float:
        """Seconds since 1970."""
        return self._offset_s + anyio.current_time() if self._runner_count else self._offset_s

    @property
    def now(self) -> str:
        return timestamp_of(int(self.now_s))

    def set(self, now_s: float) -> None:
        self._offset_s = now_s - anyio.current_time() if self._runner_count else now_s

    def advance_to(self, time_s: float) -> None:
        """An earlier time changes nothing, nor does one that no timestamp can hold."""
        if self.now_s < time_s < _END_S:
            self.set(time_s)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Go on at the pace of the event loop's clock."""
        now_s, self._runner_count = self.now_s, self._runner_count + 1
        self.set(now_s)
        try:
            yield
        finally:
            now_s, self._runner_count = self.now_s, self._runner_count - 1
            self.set(now_s)
