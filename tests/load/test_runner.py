import pytest
import trio
from msgspec.structs import replace

from hostler import Plugin, Profile
from hostler.load import SHAPES, Step, Stream, make_stream, run_load
from hostler.manifests import load
from hostler.objects import DeviceClass, Pod, ResourceClaimTemplate, ResourceSlice
from hostler.testing import make_node, make_pod
from tests.load.test_mix import EXAMPLE, LIFETIME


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
    [cause] = report.causes
    assert (cause.cause, cause.count) == ("node(s) didn't match pod anti-affinity rules", 10)
    assert (cause.pods[0], cause.plugins) == ("default/app-0-20", ["InterPodAffinity"])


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
    [broken] = [each for each in report.plugins if each.error_count]
    assert (broken.plugin, broken.point, broken.error_count) == ("Broken", "pre_filter", report.error_count)
    assert report.error_count >= 2
    assert [(each.count, "boom" in each.cause) for each in report.causes] == [(2, True)]


def stream_of(pods, nodes, setup=()):
    return Stream(nodes, list(setup), lambda: map(Step, pods))


@pytest.mark.parametrize(("lifetime_s", "placed_count", "ends_by_s"), [(20, 4, 45), (3600, 2, 1)])
async def test_a_run_waits_for_lifetimes_that_end_soon(lifetime_s, placed_count, ends_by_s, autojump_clock):
    jobs = [make_pod(f"job-{index}", cpu=4, annotations={LIFETIME: str(lifetime_s)}) for index in range(3)]
    report = await run_load(stream_of([make_pod("plain"), *jobs], [make_node()]))
    assert (report.placed_count, trio.current_time() < ends_by_s) == (placed_count, True)


async def test_any_stream_gets_claims_from_its_templates(autojump_clock):
    kinds = DeviceClass, ResourceClaimTemplate, ResourceSlice
    setup = [obj for obj in load([EXAMPLE]).objects if isinstance(obj, kinds)]
    pods = [
        make_pod(f"pod-{index}", resource_claims=[{"name": "gpu", "resourceClaimTemplateName": template}])
        for index, template in enumerate(["one-gpu", "one-gpu", "absent"])
    ]
    report = await run_load(stream_of(pods, [make_node("gpu")], setup))
    assert report.placed_count == 2
    assert [(each.pods, "ResourceClaim" in each.cause) for each in report.causes] == [
        (["default/pod-2"], True)
    ]


async def test_owners_neither_delete_nor_replace_the_pods_of_a_stream(autojump_clock):
    mixed, kept = make_stream("mixed", node_count=12, pod_count=40), []
    pods = [replace(pod, metadata=replace(pod.metadata, annotations={LIFETIME: "1"})) for pod in mixed.pods()]

    async def look(inspection, timeline):
        kept.extend(inspection.known(Pod))

    await run_load(stream_of(pods, mixed.nodes, mixed.setup), rate_per_s=10, on_end=look)
    assert sorted(kept) == sorted(pod.key for pod in pods)
