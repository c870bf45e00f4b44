"""Real work on a virtual clock, which would otherwise jump ahead while that work is under way."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from hostler.cluster.embedded.clock import virtual_clock

_held: WeakKeyDictionary[Any, tuple[int, float, float]] = WeakKeyDictionary()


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
