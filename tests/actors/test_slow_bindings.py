"""What later versions of Kubernetes do about a pod that waits for its binding, and about victims."""

import anyio
import pytest

from hostler import Scheduler, Settings, Status
from hostler.objects import Pod
from hostler.testing import make_node
from tests.actors.stage import Stage, pod
from tests.framework.plugins import plugin, profile_with


def slow_at(point, version, cluster, answer=None):
    """Only the pod ``p`` waits there, for 2 s."""

    async def wait(pod, *arguments):
        if pod.name == "p":
            await anyio.sleep(2)
            return answer
        return None

    return Scheduler(cluster, [profile_with(plugin(**{point: wait}))], Settings(kubernetes_version=version))


@pytest.mark.parametrize("point", ["permit", "pre_bind"])
@pytest.mark.parametrize(("version", "nominated"), [("1.34", ""), ("1.35", "a")])
async def test_a_pod_is_nominated_while_it_waits(point, version, nominated, autojump_clock):
    async with slow_at(point, version, cluster := Stage(make_node("a"), pod("p"))):
        await anyio.sleep(1)
        status = cluster.pod("p").status
        assert (status.nominated_node_name, status.conditions) == (nominated, ())
        await anyio.sleep(2)
    assert (cluster.bound(), cluster.pod("p").status.nominated_node_name) == ({"p": "a"}, "")


async def test_a_failed_wait_ends_the_nomination(autojump_clock):
    cluster = Stage(make_node("a"), pod("p"))
    async with slow_at("pre_bind", "1.35", cluster, Status.unschedulable("no")):
        await anyio.sleep(2.5)
        assert cluster.pod("p").status.nominated_node_name == ""


async def test_a_pod_that_changes_meanwhile_is_nominated_all_the_same(autojump_clock):
    async with slow_at("pre_bind", "1.35", cluster := Stage(make_node("a"), pod("p"), watch_lag_s=0.5)):
        await cluster.patch(Pod, "default/p", {"metadata": {"annotations": {"a": "b"}}})
        await anyio.sleep(1.5)
        assert cluster.pod("p").status.nominated_node_name == "a"


async def test_a_quick_binding_is_the_only_write(autojump_clock):
    cluster = Stage(make_node("a"), pod("quick"))
    before = int(cluster.pod("quick").metadata.resource_version)
    async with slow_at("pre_bind", "1.35", cluster):
        await anyio.sleep(1)
    assert (cluster.bound(), int(cluster.pod("quick").metadata.resource_version)) == (
        {"quick": "a"},
        before + 1,
    )


@pytest.mark.parametrize(("version", "left"), [("1.35", ["high"]), ("1.36", ["p", "high"])])
async def test_a_victim_at_pre_bind_is_deleted_or_sent_back(version, left, autojump_clock):
    async with slow_at("pre_bind", version, cluster := Stage(make_node("a", cpu=1), pod("p"))):
        await anyio.sleep(1)
        cluster.add([pod("high", priority=10)])
        await anyio.sleep(0.5)
        assert ([each.name for each in cluster.objects(Pod)], cluster.bound()) == (left, {"high": "a"})


@pytest.mark.parametrize(("version", "events"), [("1.34", 1), ("1.35", 0)])
async def test_a_terminating_victim_is_evicted_again_or_left_alone(version, events, autojump_clock):
    cluster = Stage(make_node("a", cpu=1), pod("low", node_name="a"), instant_pods=False)
    await cluster.delete(Pod, "default/low")
    async with Scheduler(cluster, settings=Settings(kubernetes_version=version)):
        cluster.add([pod("high", priority=10)])
        await anyio.sleep(1)
        assert cluster.pod("high").status.nominated_node_name == "a"
    assert sum(notice.reason == "Preempted" for notice in cluster.notices) == events
