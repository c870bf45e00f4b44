"""The time of an embedded cluster."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from hostler.objects.times import seconds_of, timestamp_of

_START_S = seconds_of("2026-01-01T00:00:00Z")
_END_S = seconds_of("9999-01-01T00:00:00Z")


class Clock:
    """It stands still unless it is moved or `running`, so a run does not depend on the machine's speed."""

    def __init__(self, now_s: float = _START_S) -> None:
        self._offset_s, self._loop_s, self._runner_count = now_s, 0.0, 0

    @property
    def now_s(self) -> float:
        """Seconds since 1970."""
        if self._runner_count:
            with suppress(RuntimeError):  # A caller outside any task gets the time as last read.
                self._loop_s = anyio.current_time()
        return self._offset_s + self._loop_s

    @property
    def now(self) -> str:
        return timestamp_of(int(self.now_s))

    def set(self, now_s: float) -> None:
        self._offset_s = now_s - self._loop_s

    def advance_to(self, time_s: float) -> None:
        """An earlier time changes nothing, nor does one that no timestamp can hold."""
        if self.now_s < time_s < _END_S:
            self.set(time_s)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Go on at the pace of the event loop's clock."""
        now_s, self._loop_s = self.now_s, anyio.current_time()
        self._runner_count += 1
        self.set(now_s)
        try:
            yield
        finally:
            self._runner_count -= 1
