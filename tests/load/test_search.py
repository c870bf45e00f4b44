from functools import partial

import pytest
import trio

from hostler import InputError, Profile
from hostler.load import LoadReport, find_rate, make_stream, run_load
from hostler.load.meter import Latency
from tests.load.test_runner import Slow


def scheduler_that_holds(limit_per_s, pending_count=0):
    """A stream of 1,000 pods, on a scheduler that takes 1,000 a second at most."""

    async def run(*, rate_per_s):
        elapsed_s = 1000 / (rate_per_s or 1000)
        await trio.sleep(elapsed_s)
        p99 = 5 if rate_per_s and rate_per_s <= limit_per_s else 500
        return LoadReport(1000 / elapsed_s, Latency(1, p99, p99), 1000, pending_count, 0, elapsed_s)

    return run


@pytest.mark.parametrize(
    ("limit", "bounds", "rate", "run_count", "ended"),
    [
        (2000, {}, 1000, 2, "full throughput"),
        (700, {}, 688, 7, "within 5%"),
        (700, {"max_runs": 3}, 500, 3, "3 runs"),
        (700, {"timeout_s": 4}, 500, 3, "would go past the timeout"),
        (0, {"timeout_s": 1000}, None, 8, "8 runs"),
    ],
)
async def test_the_search_is_bounded(limit, bounds, rate, run_count, ended, autojump_clock):
    search = await find_rate(scheduler_that_holds(limit), 10, **bounds)
    assert (search.rate_per_s, len(search.runs), ended in search.ended) == (rate, run_count, True)
    assert search.report.pods_per_second == pytest.approx(rate or search.runs[-1].rate_per_s)


async def test_no_rate_holds_while_pods_stay_pending(autojump_clock):
    search = await find_rate(scheduler_that_holds(2000, pending_count=1), 10)
    assert (search.rate_per_s, len(search.runs), search.ended) == (None, 1, "pods stay pending")


async def test_a_real_scheduler_holds_its_throughput_but_not_less_than_its_delay(autojump_clock):
    run = partial(
        run_load, make_stream("basic", node_count=1, pod_count=10), [Profile.default().with_plugin(Slow)]
    )
    assert (await find_rate(run, 250)).rate_per_s == 5
    assert (await find_rate(run, 150, max_runs=4)).rate_per_s is None
    cut = await find_rate(partial(run, arrival="poisson"), 250, timeout_s=2.01)
    assert (len(cut.runs), cut.ended) == (1, "the timeout of 2.01 s has passed")


@pytest.mark.parametrize("target", [0, -1, float("nan")])
async def test_a_target_must_be_above_zero(target):
    with pytest.raises(InputError, match="target p99"):
        await find_rate(scheduler_that_holds(1), target)
