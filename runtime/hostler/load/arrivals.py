"""When each step of a stream is due.

The times are fixed beforehand, so a scheduler that falls behind cannot slow its own load down.
"""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Literal, get_args

from hostler.errors import InputError, did_you_mean

Arrival = Literal["steady", "poisson", "bursty"]

_MEAN_BURST_SIZE = 100


def due_times(
    rate_per_s: float | None = None, arrival: Arrival = "steady", *, seed: int = 0
) -> Iterator[float]:
    """Seconds from the start, without end and never falling. With no rate, everything is due at once.

    Every kind of arrival has the same mean rate. Bursts come at random, and hold 100 steps on average.
    """
    if arrival not in get_args(Arrival):
        raise InputError(f"unknown arrival {arrival!r}{did_you_mean(arrival, get_args(Arrival))}")
    if rate_per_s is None:
        return itertools.repeat(0.0)
    if not 0 < rate_per_s < math.inf:
        raise InputError(f"the rate must be a number above 0, not {rate_per_s}")
    if arrival == "steady":
        return (index / rate_per_s for index in itertools.count())
    return _bursts(rate_per_s, _MEAN_BURST_SIZE if arrival == "bursty" else 1, random.Random(seed))


def _bursts(rate_per_s: float, mean_size: int, rng: random.Random) -> Iterator[float]:
    due_s = 0.0
    while True:
        yield from itertools.repeat(due_s, rng.randint(1, 2 * mean_size - 1))
        due_s += rng.expovariate(rate_per_s / mean_size)
