"""The time of an embedded cluster."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio

from hostler.objects.times import seconds_of, timestamp_of

_START_S = seconds_of("2026-01-01T00:00:00Z")
_END_S = seconds_of("9999-01-01T00:00:00Z")


def virtual_clock() -> Any:
    """The running trio's MockClock, or None on real time."""
    trio = sys.modules.get("trio")
    clock = trio.lowlevel.current_clock() if trio and trio.lowlevel.in_trio_run() else None
    return clock if hasattr(clock, "autojump_threshold") else None


class Clock:
    """One that `is_real` shows the machine's time; under trio's MockClock, a test's own time passes instead.

    Any other stands still unless it is moved or `running`, so a run does not depend on the machine's speed.
    """

    def __init__(self, *, is_real: bool) -> None:
        self.is_real, self._runner_count = is_real, 0
        self._offset_s, self._loop_s = int(time.time()) if is_real and not virtual_clock() else _START_S, 0.0

    @property
    def now_s(self) -> float:
        """Seconds since 1970."""
        if self.is_real:
            if (virtual := virtual_clock()) is None:
                return time.time()
            self._loop_s = virtual.current_time()
        elif self._runner_count:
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

    def stop(self) -> None:
        """From now on it is not real."""
        self.set(int(self.now_s))
        self.is_real = False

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
