"""The highest rate at which a load holds a latency.

The first run has all pods at once. Its throughput is the ceiling, since a higher rate could hold only for as
long as the stream is short. The search tries that rate, and then bisects between the highest rate that has
held and the lowest that has not. Every run has the whole stream, so the cluster fills alike in each.
"""

import math
from collections.abc import Awaitable
from typing import Protocol

import anyio
import msgspec

from hostler.errors import InputError
from hostler.load.meter import LoadReport

_PRECISION = 0.05


class Run(Protocol):
    def __call__(self, *, rate_per_s: float | None) -> Awaitable[LoadReport]: ...


class RateTrial(msgspec.Struct, frozen=True):
    """One run. `rate_per_s` is None for the first, which has all pods at once and is not judged."""

    rate_per_s: float | None
    holds: bool | None
    report: LoadReport


class RateSearch(msgspec.Struct, frozen=True):
    """`rate_per_s` is the highest rate that held, or None. `ended` says why no further run was made."""

    target_p99_ms: float
    rate_per_s: float | None
    ended: str
    runs: list[RateTrial]

    @property
    def report(self) -> LoadReport:
        """That of the run at `rate_per_s`, or else of the last run."""
        return ([each for each in self.runs if each.holds] or self.runs)[-1].report


async def find_rate(
    run: Run, target_p99_ms: float, *, max_runs: int = 8, timeout_s: float = 120
) -> RateSearch:
    """Search for the highest rate, to within 5%, at which every pod is placed and the p99 meets the target.

    `run` is called with ``rate_per_s``, as ``functools.partial(run_load, stream)`` can be. The first run goes
    to its end, and the others have `timeout_s` between them.
    """
    for name, value in ("target p99", target_p99_ms), ("search's timeout", timeout_s):
        if not 0 < value < math.inf:
            raise InputError(f"the {name} must be a number above 0, not {value}")
    first = await run(rate_per_s=None)
    runs, held, failed = [RateTrial(None, None, first)], 0.0, math.inf

    def result(ended: str) -> RateSearch:
        return RateSearch(target_p99_ms, held or None, ended, runs)

    if first.pending_count:
        return result("pods stay pending")
    if not first.pods_per_second:
        return result("the stream is too short to measure")
    rate = first.pods_per_second
    with anyio.move_on_after(timeout_s) as scope:
        while len(runs) < max_runs:
            if anyio.current_time() + first.placed_count / rate > scope.deadline:
                return result(
                    f"a run at {rate:,g} pods a second would go past the timeout of {timeout_s:g} s"
                )
            report = await run(rate_per_s=rate)
            holds = not report.pending_count and report.latency_ms.p99 <= target_p99_ms
            runs.append(RateTrial(rate, holds, report))
            held, failed = (rate, failed) if holds else (held, rate)
            if failed == math.inf:
                return result("the target holds at the full throughput")
            if failed <= held * (1 + _PRECISION):
                return result(f"the rate is known to within {_PRECISION:.0%}")
            rate = float(f"{(held + failed) / 2:.3g}")
        return result(f"it has made {len(runs)} runs")
    return result(f"the timeout of {timeout_s:g} s has passed")
