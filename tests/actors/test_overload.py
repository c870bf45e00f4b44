"""More pods than room, or than the cluster will bind."""

import gc
from itertools import pairwise

import anyio
import pytest

from hostler import Scheduler, Settings, Status
from hostler.objects import Pod
from hostler.testing import make_node
from hostler.testing.random_cluster import renamed
from tests.actors.stage import Stage, hang, pod
from tests.framework.plugins import plugin, profile_with
from tests.service.desk import serving


def replicas(prefix, count, **fields):
    first = pod(prefix, **fields)
    return [renamed(first, f"{prefix}-{number}") for number in range(count)]


def live_pods():
    """Pods themselves are not tracked by the collector, but whatever waits in the scheduler has a PodInfo."""
    gc.collect()
    return sum(type(obj).__name__ == "PodInfo" for obj in gc.get_objects())


async def test_100_000_unschedulable_pods_delay_no_other_and_are_not_retried_in_vain(autojump_clock):
    tried = []
    counting = plugin(pre_filter=lambda pod: tried.append(pod.name))
    cluster = Stage(make_node("n", cpu=2), set_pod_condition=hang)
    async with Scheduler(cluster, [profile_with(counting)]) as scheduler:
        cluster.add([*replicas("huge", 100_000, cpu=3), pod("urgent", priority=1)])
        await anyio.sleep(1)
        assert (cluster.bound(), scheduler.statistics().queue.unschedulable) == ({"urgent": "n"}, 100_000)
        tried.clear()
        cluster.remove(pod("urgent"))
        cluster.add([make_node("as-small", cpu=2), pod("small")])
        await anyio.sleep(1)
        assert (tried, list(cluster.bound())) == (["small"], ["small"])


async def test_a_high_priority_pod_overtakes_a_backlog_in_the_queue(autojump_clock):
    slow = plugin(reserve=dawdle)
    async with Scheduler(cluster := Stage(make_node("n", cpu=9999, pods=9999)), [profile_with(slow)]):
        cluster.add(replicas("crowd", 2000))
        await anyio.sleep(1)
        cluster.add([pod("urgent", priority=1)])
        await anyio.sleep(0.1)
        assert "urgent" in cluster.bound()
        assert len(cluster.bound()) < 200


async def dawdle(*arguments):
    await anyio.sleep(0.01)


async def test_a_high_priority_pod_overtakes_a_backlog_of_bindings(autojump_clock):
    cluster = Stage(
        make_node("n", cpu=9999, pods=9999), *replicas("crowd", 2000), bind=lambda *_: anyio.sleep(1)
    )
    async with Scheduler(cluster) as scheduler:
        await anyio.sleep(0.5)
        cluster.add([pod("urgent", priority=1)])
        await anyio.sleep(2)
        assert "urgent" in cluster.bound()
        assert scheduler.statistics().bindings_in_flight > 1200


@pytest.mark.parametrize(
    "fields",
    [{"cpu": "1m"}, {"cpu": 1000}, {"cpu": 1, "priority": 1}],
    ids=["bindings", "conditions", "evictions"],
)
async def test_while_writes_stall_memory_follows_the_pods_that_exist(fields, autojump_clock):
    """The pods need what the stalled writes would do, and are deleted before they get it."""
    full = [make_node("n", cpu=50, pods=999), *replicas("old", 49, node_name="n")]
    cluster, kept = Stage(*full, bind=hang, set_pod_condition=hang), []
    async with Scheduler(cluster, None, Settings(max_bindings=16)) as scheduler:
        for wave in range(10):
            cluster.add(pods := replicas(f"wave{wave}", 40, **fields))
            await anyio.sleep(1)
            for each in pods:
                cluster.remove(each)
            await anyio.sleep(1)
            kept.append(live_pods() + len(scheduler._reporter._reports) if wave in (4, 9) else 0)
        assert await scheduler.inspection.waiting() == []  # the actors still answer
    assert kept[9] <= kept[4] + 100
    assert len(cluster.objects(Pod)) == 49


async def test_other_tasks_get_turns_during_a_flood(autojump_clock):
    """The Lease is renewed, and health answered, by tasks on the same event loop."""
    tried, seen = [], [0]
    counting = plugin(pre_filter=lambda pod: tried.append(pod.name))
    async with Scheduler(cluster := Stage(make_node(pods=1000)), [profile_with(counting)]) as scheduler:
        cluster.add(replicas("crowd", 3000, cpu="1m"))
        while len(tried) < 3000:
            await anyio.lowlevel.checkpoint()
            seen.append(len(tried))
    assert max(later - earlier for earlier, later in pairwise(seen)) <= scheduler.settings.batch_size


async def test_the_service_stays_healthy_while_writes_stall(autojump_clock):
    cluster = Stage(make_node(), *replicas("crowd", 300), bind=hang, set_pod_condition=hang)
    async with serving(cluster=cluster) as desk:
        await anyio.sleep(1000)
        assert await desk.get("/healthz") == "ok"


async def test_a_pod_that_is_costly_to_reject_is_not_tried_after_every_change(autojump_clock):
    tries = []

    async def ponder(pod, node):
        tries.append(await anyio.sleep(2))
        return Status.unschedulable("no licence")

    costly = profile_with(plugin(filter=ponder, applies=lambda pod: "costly" in pod.labels))
    others = [pod(f"other-{number}", cpu="1m", node_name="a") for number in range(50)]
    cluster = Stage(make_node("a"), *others, pod("p", labels={"costly": ""}))
    async with Scheduler(cluster, [costly]):
        for other in others:
            await cluster.delete(Pod, other.key)
            await anyio.sleep(1)
    assert len(tries) == 4
