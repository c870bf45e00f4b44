"""An event loop whose clock and task order are the same in every run."""

import random
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio
import trio.testing

T = TypeVar("T")


def run_virtually(main: Callable[[], Awaitable[T]], *, seed: int = 0) -> T:
    """Run a coroutine function on virtual time, which jumps whenever all tasks wait.

    The seed picks the order in which tasks run. It also seeds the `random` module meanwhile, which jitters
    retries. This is the one place that touches trio's private switches.
    """
    core: Any = trio._core._run
    before = core._ALLOW_DETERMINISTIC_SCHEDULING, core._r.getstate(), random.getstate()
    core._ALLOW_DETERMINISTIC_SCHEDULING = True
    core._r.seed(seed)
    random.seed(seed)
    try:
        return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    finally:
        core._ALLOW_DETERMINISTIC_SCHEDULING = before[0]
        core._r.setstate(before[1])
        random.setstate(before[2])
