"""Real work on a virtual clock, which would otherwise jump ahead while that work is under way."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

_held: WeakKeyDictionary[Any, tuple[int, float, float]] = WeakKeyDictionary()


def virtual_clock() -> Any:
    """The running trio's MockClock, or None on real time."""
    trio = sys.modules.get("trio")
    clock = trio.lowlevel.current_clock() if trio and trio.lowlevel.in_trio_run() else None
    return clock if hasattr(clock, "autojump_threshold") else None


@contextmanager
def real_io() -> Iterator[None]:
    """Put this around a plugin's network calls. A virtual clock then runs at real speed and does not jump,
    so deadlines do not fire at once. On real time it does nothing."""
    clock = virtual_clock()
    if clock is None:
        yield
        return
    users, threshold, rate = _held.get(clock, (0, clock.autojump_threshold, clock.rate))
    _held[clock] = users + 1, threshold, rate
    clock.autojump_threshold, clock.rate = math.inf, 1.0
    try:
        yield
    finally:
        users = _held.pop(clock)[0] - 1
        if users:
            _held[clock] = users, threshold, rate
        else:
            clock.autojump_threshold, clock.rate = threshold, rate
