"""Where a naive build of these actors would hang, or leave a pod asleep."""

import anyio
import pytest

from hostler import Profile, Scheduler, Settings, Status
from hostler.actors.messages import PodUpdates
from hostler.cluster.errors import Unavailable
from hostler.objects import Pod
from hostler.testing import make_node
from tests.actors.stage import Stage, failing, pod
from tests.framework.plugins import plugin, profile_with


def slow_for(name, method, delay_s):
    async def dawdle(pod, *rest):
        if pod.name.startswith(name):
            await anyio.sleep(delay_s)

    return [profile_with(plugin(**{method: dawdle}, timeout_s=1000))]


async def test_a_flood_during_a_lease_fills_no_mailbox(autojump_clock):
    cluster = Stage(make_node("n", cpu=200, pods=200), pod("slow"))
    async with Scheduler(cluster, slow_for("slow", "pre_filter", 100), Settings(mailbox_size=1)) as scheduler:
        for number in range(50):
            await anyio.sleep(1)
            cluster.add([make_node(f"n{number}"), pod(f"bound{number}", node_name="n"), pod(f"new{number}")])
        await anyio.sleep(1)
        statistics = scheduler.statistics()
        assert (statistics.lease_age_s, statistics.nodes, statistics.queue.active) == (51, 1, 50)
        assert not any(statistics.mailbox_depths.values())
        await anyio.sleep(50)
        assert len(cluster.bound()) == 101


async def test_room_that_comes_during_an_attempt_wakes_the_pod(autojump_clock):
    cluster = Stage(make_node("n", cpu=1), old := pod("old", node_name="n"), pod("slow"))
    async with Scheduler(cluster, slow_for("slow", "pre_filter", 10)):
        await anyio.sleep(5)
        cluster.remove(old)
        await anyio.sleep(17)
        assert cluster.bound() == {"slow": "n"}


async def test_a_slow_release_cannot_erase_the_next_placement(autojump_clock):
    cluster = Stage(make_node("n", cpu=1), pod("slow"), bind=failing(Unavailable("429")))
    async with Scheduler(cluster, slow_for("slow", "unreserve", 20)) as scheduler:
        await anyio.sleep(5)
        await cluster.patch(Pod, "default/slow", {"metadata": {"labels": {"new": "label"}}})
        await anyio.sleep(14)
        assert cluster.bound() == {}
        await anyio.sleep(100)
        assert (cluster.bound(), scheduler.statistics().placed_pods) == ({"slow": "n"}, 1)


@pytest.mark.parametrize("method", ["permit", "pre_bind"])
async def test_long_waits_hold_up_no_other_pod(method, autojump_clock):
    cluster = Stage(make_node("n", cpu=9), *(pod(f"slow{number}") for number in range(5)), pod("quick"))
    async with Scheduler(cluster, slow_for("slow", method, 500), Settings(max_bindings=1)):
        await anyio.sleep(0.1)
        assert cluster.bound() == {"quick": "n"}
        await anyio.sleep(500)
        assert len(cluster.bound()) == 6


async def test_a_pod_deleted_at_permit_is_unreserved_at_once(autojump_clock):
    undone = []
    holds = plugin(
        permit=lambda *_: Status.wait(900), unreserve=lambda pod, node_name: undone.append(pod.name)
    )
    async with Scheduler(cluster := Stage(make_node(), pod("a")), [profile_with(holds)]) as scheduler:
        await anyio.sleep(1)
        cluster.remove(pod("a"))
        await anyio.sleep(1)
        assert (undone, scheduler.statistics().placed_pods) == (["a"], 0)


async def test_a_pod_that_is_forgotten_while_it_waits_may_wait_twice(autojump_clock):
    cluster = Stage(make_node("n"), pod("slow"))
    async with Scheduler(cluster, slow_for("slow", "permit", 10)) as scheduler:
        await anyio.sleep(1)
        await scheduler.with_modeler(lambda modeler: modeler.forget_by_key("default/slow"))
        await anyio.sleep(60)
        assert (cluster.bound(), scheduler.statistics().placed_pods) == ({"slow": "n"}, 1)


async def test_a_batch_is_bounded_in_time(autojump_clock):
    cluster = Stage(make_node("n", cpu=9), *(pod(f"slow{number}") for number in range(5)))
    async with Scheduler(cluster, slow_for("slow", "pre_filter", 1)):
        await anyio.sleep(1.5)
        assert cluster.bound() == {"slow0": "n"}


async def test_an_event_that_the_watch_repeats_does_not_turn_back_time(autojump_clock):
    class Stuttering(Stage):
        async def watch(self, kind, since, deliver):
            history = []

            async def deliver_with_the_first(events):
                history.extend(events)
                await deliver([*events, history[0]])

            await super().watch(kind, since, deliver_with_the_first)

    async with Scheduler(cluster := Stuttering(make_node("n", cpu=1))):
        cluster.add([ghost := pod("ghost", node_name="n")])
        await anyio.sleep(1)
        cluster.remove(ghost)
        cluster.add([pod("new")])
        await anyio.sleep(1)
        assert cluster.bound() == {"new": "n"}


def delay_next_news(scheduler):
    """A sender that finds the queue's mailbox full can be overtaken by a later one."""
    mailbox = scheduler._mail.queue
    send, delays_s = mailbox.send, [5]

    async def send_late(message):
        if isinstance(message, PodUpdates) and delays_s:
            await anyio.sleep(delays_s.pop())
        await send(message)

    mailbox.send = send_late


async def test_a_reload_brings_back_no_pod_that_left_meanwhile(autojump_clock):
    cluster = Stage(make_node("n", cpu=1), huge := pod("huge", cpu=2))
    async with Scheduler(cluster) as scheduler, anyio.create_task_group() as tasks:
        await anyio.sleep(1)
        delay_next_news(scheduler)
        tasks.start_soon(scheduler.reload, [Profile.default()])
        await anyio.sleep(1)
        cluster.remove(huge)
        await anyio.sleep(10)
        assert await scheduler.inspection.waiting() == []


async def test_a_pod_that_arrives_during_a_reload_is_sorted_by_the_new_names(autojump_clock):
    async with Scheduler(cluster := Stage(make_node("n", cpu=1)), paused=True) as scheduler:
        delay_next_news(scheduler)
        cluster.add([pod("new", scheduler_name="batch")])
        await anyio.sleep(1)
        await scheduler.reload([Profile.default("batch")])
        await anyio.sleep(10)
        await scheduler.resume()
        await anyio.sleep(1)
        assert cluster.bound() == {"new": "n"}


async def test_queries_leave_scheduling_most_of_the_time(autojump_clock):
    async def keep_asking():
        while True:
            async with scheduler.inspection.query():
                await anyio.sleep(0.1)

    cluster = Stage(make_node("n", cpu=99), *(pod(f"slow{number}") for number in range(50)))
    profiles = slow_for("slow", "pre_filter", 0.1)
    async with Scheduler(cluster, profiles) as scheduler, anyio.create_task_group() as askers:
        for _ in range(3):
            askers.start_soon(keep_asking)
        await anyio.sleep(6)
        askers.cancel_scope.cancel()
    assert len(cluster.bound()) == 50
