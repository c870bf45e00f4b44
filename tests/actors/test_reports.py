"""A pod's condition ends up as its last decision has it, and a group's events do not grow with its square."""

from collections import Counter

import anyio
import pytest

from hostler import OutcomeUnknown, Scheduler, Unavailable
from hostler.cluster.errors import Refused
from hostler.objects import Node
from hostler.testing import make_node
from tests.actors.stage import Stage, failing, pod


def condition(cluster, name="p"):
    return cluster.pod(name).status.condition("PodScheduled")


async def test_a_slow_write_does_not_call_a_bound_pod_unschedulable(autojump_clock):
    async with Scheduler(cluster := Stage(pod("p"), set_pod_condition=lambda _: anyio.sleep(5))):
        await anyio.sleep(1)
        cluster.add([make_node("a")])
        await anyio.sleep(10)
    assert (cluster.bound(), condition(cluster).status) == ({"p": "a"}, "True")


async def test_a_slow_write_is_not_overtaken_by_a_later_one(autojump_clock):
    delays = [0, 0, 5]
    cluster = Stage(make_node("a"), pod("p", cpu=9), set_pod_condition=lambda _: anyio.sleep(delays.pop()))
    async with Scheduler(cluster) as scheduler:
        await anyio.sleep(1)
        cluster.add([make_node("b")])
        await scheduler.reload(scheduler.profiles)
        await anyio.sleep(10)
    assert condition(cluster).message.startswith("0/2 nodes")


@pytest.mark.parametrize("error", [Unavailable, OutcomeUnknown, Refused])
async def test_a_failed_write_is_repeated(error, autojump_clock):
    cluster = Stage(make_node("a"), pod("p", cpu=9), set_pod_condition=failing(error("no"), times=3))
    async with Scheduler(cluster):
        await anyio.sleep(10)
        assert condition(cluster).reason == "Unschedulable"


async def test_a_message_that_returns_is_written_though_the_watch_lags(autojump_clock):
    async with Scheduler(cluster := Stage(make_node("a"), pod("p", cpu=9))) as scheduler:
        await anyio.sleep(1)
        watch, first = cluster.watch_lag_s, condition(cluster).message
        for cordoned in True, False:
            cluster.watch_lag_s = watch
            await cluster.patch(Node, "a", {"spec": {"unschedulable": cordoned}})
            await anyio.sleep(1)
            cluster.watch_lag_s = 100
            await scheduler.reload(scheduler.profiles)
            await anyio.sleep(1)
            assert (condition(cluster).message == first) != cordoned


@pytest.mark.parametrize("pace_s", [0.1, 10])
async def test_a_gang_that_arrives_pod_by_pod_has_two_events_a_pod(pace_s, autojump_clock):
    annotations, writes = {"hostler/gang": "g", "hostler/gang-min-member": "60"}, []

    async def count(each):
        writes.append(each.name)

    async with Scheduler(cluster := Stage(make_node("a", cpu=60), set_pod_condition=count)):
        for number in range(59):
            cluster.add([pod(f"g-{number}", annotations=annotations)])
            await anyio.sleep(pace_s)
        await anyio.sleep(30)
        assert condition(cluster, "g-0").message == "gang default/g has 59 of the 60 pods that it needs"
        cluster.add([pod("g-59", annotations=annotations)])
        await anyio.sleep(1)
    assert Counter(notice.reason for notice in cluster.notices) == {"FailedScheduling": 59, "Scheduled": 60}
    assert len(writes) <= 59 * (2 + 59 * pace_s / 30)


@pytest.mark.parametrize("error", [OutcomeUnknown, Refused])
async def test_a_write_that_always_fails_is_repeated_at_a_steady_rate(error, autojump_clock):
    hours = Counter()

    async def fail(_):
        hours[anyio.current_time() // 3600] += 1
        raise error("no")

    async with Scheduler(Stage(make_node("a"), pod("p", cpu=9), set_pod_condition=fail)):
        await anyio.sleep(3 * 3600)
    assert 12 <= hours[2] <= 24  # one with each attempt, and one every 5 minutes
