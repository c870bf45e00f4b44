import pytest
import trio

from hostler import Plugin, Profile
from hostler.load import SHAPES, Stream, make_stream, run_load


@pytest.mark.parametrize("shape", SHAPES)
async def test_every_shape_runs_to_its_end(shape, autojump_clock):
    tried = []
    report = await run_load(make_stream(shape, node_count=12, pod_count=40), on_progress=tried.append)
    assert (report.placed_count, report.pending_count, sum(tried)) == (40, 0, 40)
    assert report.preempted_count == (40 if shape == "preemption" else 0)
    assert trio.current_time() < 20


async def test_pods_that_fit_nowhere_are_pending(autojump_clock):
    report = await run_load(make_stream("anti-affinity", node_count=2, pod_count=30))
    assert (report.placed_count, report.pending_count) == (20, 10)


class Slow(Plugin):
    async def pre_filter(self, pod):
        await trio.sleep(0.2)


@pytest.mark.parametrize(("rate", "pods_per_second", "worst_ms"), [(1, 10 / 9.2, 200), (10, 5, 1100)])
async def test_latency_counts_from_when_a_pod_was_due(rate, pods_per_second, worst_ms, autojump_clock):
    stream = make_stream("basic", node_count=1, pod_count=10)
    report = await run_load(stream, [Profile.default().with_plugin(Slow)], rate_per_s=rate)
    assert report.latency_ms.max == pytest.approx(worst_ms)
    assert report.pods_per_second == pytest.approx(pods_per_second, abs=0.05)


async def test_pods_are_made_only_as_earlier_ones_are_tried(autojump_clock):
    stream, ahead, tried = make_stream("basic", node_count=40, pod_count=4000), [], []

    def steps():
        for made, step in enumerate(stream.steps()):
            ahead.append(made - sum(tried))
            yield step

    report = await run_load(Stream(stream.nodes, [], steps), on_progress=tried.append)
    assert report.placed_count == 4000
    assert max(ahead) < 2500


class Broken(Plugin):
    def pre_filter(self, pod):
        raise ValueError("boom")


async def test_a_plugin_that_always_fails_does_not_keep_it_running(autojump_clock):
    stream = make_stream("basic", node_count=1, pod_count=2)
    report = await run_load(stream, [Profile.default().with_plugin(Broken)])
    assert (report.placed_count, report.pending_count, report.pods_per_second) == (0, 2, 0)
