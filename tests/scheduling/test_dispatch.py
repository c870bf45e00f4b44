"""A plugin that picks the next job."""

import anyio
import pytest

from hostler import EmbeddedCluster, InputError, Plugin, Profile, Scheduler
from hostler.objects import Pod
from hostler.testing import make_node, make_pod, schedule


class LastFirst(Plugin):
    async def dispatch_jobs(self, backlog):
        for job in sorted(backlog.ready, key=lambda job: -job.turn):
            await backlog.attempt(job)

    def describe_wait(self, pod):
        return "It came too early."


def bound(cluster):
    return sorted(pod.name for pod in cluster.objects(Pod) if pod.spec.node_name)


def test_it_gives_the_order_and_adds_to_the_message():
    decisions = schedule(
        [make_node(cpu=4), make_pod("a", cpu=4, priority=0), make_pod("b", cpu=4)], LastFirst
    )
    assert decisions["default/b"].node_name
    assert decisions["default/a"].message.endswith("for incoming pod. It came too early.")


async def test_a_job_that_is_passed_over_is_offered_again_within_a_minute(autojump_clock):
    class NotYet(LastFirst):
        async def dispatch_jobs(self, backlog):
            if anyio.current_time() > 90:
                await super().dispatch_jobs(backlog)

    cluster = EmbeddedCluster([make_node(), make_pod()])
    async with Scheduler(cluster, [Profile.default().with_plugin(NotYet)], every_pod=True):
        await anyio.sleep(90)
        assert bound(cluster) == []
        await anyio.sleep(61)
        assert bound(cluster) == ["pod"]


async def test_its_failure_costs_its_own_pods_a_backoff_and_other_profiles_nothing(autojump_clock):
    class Flaky(LastFirst):
        async def dispatch_jobs(self, backlog):
            if anyio.current_time() < 5:
                raise RuntimeError("not now")
            await super().dispatch_jobs(backlog)

    profiles = [Profile.default("plain"), Profile.default("flaky").with_plugin(Flaky)]
    cluster = EmbeddedCluster(
        [make_node(), *(make_pod(name, scheduler_name=name) for name in ("plain", "flaky"))]
    )
    async with Scheduler(cluster, profiles):
        await anyio.sleep(2)
        assert bound(cluster) == ["plain"]
        assert "not now" in (await cluster.get(Pod, "default/flaky")).status.condition("PodScheduled").message
        await anyio.sleep(20)
        assert bound(cluster) == ["flaky", "plain"]


async def test_a_reload_hands_waiting_pods_to_the_sort_and_back(autojump_clock):
    class Never(Plugin):
        async def dispatch_jobs(self, backlog):
            pass

    cluster, holding = EmbeddedCluster([make_node(), make_pod("a")]), Profile.default().with_plugin(Never)
    async with Scheduler(cluster, [holding], every_pod=True) as scheduler:
        await anyio.sleep(1)
        assert (bound(cluster), scheduler.statistics().queue.active) == ([], 1)
        await scheduler.reload([Profile.default()])
        await anyio.sleep(1)
        await scheduler.reload([holding])
        cluster.add([make_pod("b")])
        await anyio.sleep(1)
        assert bound(cluster) == ["a"]


def test_it_must_be_async():
    class Plain(Plugin):
        def dispatch_jobs(self, backlog):
            pass

    with pytest.raises(InputError, match="dispatch_jobs must be async"):
        schedule([make_node()], Plain)
