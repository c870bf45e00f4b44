"""A pod is not bound to a node, or with a claim, that has stopped suiting it while it waited."""

import anyio
import pytest
from msgspec.structs import replace

from hostler import Profile, Scheduler, Settings
from hostler.objects import Node, PersistentVolumeClaim
from hostler.testing import make_node
from tests.actors.stage import Stage, pod
from tests.framework.plugins import plugin, profile_with
from tests.plugins.volumes.builders import LOCAL, bound, user

SSD = {"disk": "ssd"}


def delays_once(seconds):
    delays = [seconds]

    async def delay(*arguments):
        if delays:
            await anyio.sleep(delays.pop())

    return delay


def waiting_at(where, *objects):
    """A cluster, and a scheduler in which the pod ``p`` waits there for 8 s."""
    cluster, profile, delay = Stage(*objects), Profile.default(), delays_once(8)
    if where in ("permit", "pre_bind"):
        profile = profile_with(type("Slow", (plugin(**{where: delay}),), {"timeout_s": 60}))
    else:
        cluster.before["bind"] = delay
    if where == "the line":
        cluster.add(
            [make_node("own", labels={"own": ""}), pod("ahead", priority=1, node_selector={"own": ""})]
        )
    return cluster, Scheduler(cluster, [profile], Settings(max_bindings=1), every_pod=True)


def patch(changes):
    return lambda cluster: cluster.patch(Node, "a", changes)


async def replace_with_smaller(cluster):
    cluster.add([make_node("a", cpu="500m", labels=SSD)])


CHANGES = {
    "deleted": lambda cluster: cluster.delete(Node, "a"),
    "replaced": replace_with_smaller,
    "cordoned": patch({"spec": {"unschedulable": True}}),
    "tainted": patch({"spec": {"taints": [{"key": "going", "effect": "NoSchedule"}]}}),
    "shrunk": lambda cluster: cluster.patch(
        Node, "a", {"status": {"allocatable": {"cpu": "1m"}}}, status=True
    ),
    "relabelled": patch({"metadata": {"labels": {"disk": "hdd"}}}),
}
WAITS = ["permit", "pre_bind", "the line", "the request"]


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("where", WAITS)
async def test_a_pod_goes_elsewhere_if_its_node_stops_suiting_it(where, change, autojump_clock):
    cluster, scheduler = waiting_at(where, make_node("a", labels=SSD), pod("p", node_selector=SSD))
    async with scheduler:
        await anyio.sleep(1)
        await change(cluster)
        cluster.add([make_node("b", labels=SSD)])
        await anyio.sleep(35 if where == "the request" else 9 if where == "the line" else 2)
        assert cluster.bound().get("p") == "b"


@pytest.mark.parametrize("where", WAITS)
async def test_a_change_that_does_not_bear_on_the_pod_ends_no_wait(where, autojump_clock):
    tolerant = pod("p", node_selector=SSD, tolerations=[{"key": "known", "operator": "Exists"}])
    cluster, scheduler = waiting_at(where, make_node("a", labels=SSD), tolerant)
    async with scheduler:
        await anyio.sleep(1)
        taints = [{"key": "known", "effect": "NoSchedule"}, {"key": "idle", "effect": "PreferNoSchedule"}]
        await cluster.patch(Node, "a", {"metadata": {"labels": {"x": "y"}}, "spec": {"taints": taints}})
        await anyio.sleep(8)
    assert cluster.bound()["p"] == "a"
    assert {notice.reason for notice in cluster.notices} == {"Scheduled"}


def begin_deleting(cluster, claim):
    cluster.update(
        claim, replace(claim, metadata=replace(claim.metadata, deletion_timestamp=cluster.clock.now))
    )


@pytest.mark.parametrize("delete", [Stage.remove, begin_deleting])
@pytest.mark.parametrize("where", WAITS[:3])
async def test_a_pod_whose_claim_is_deleted_meanwhile_stays_pending(where, delete, autojump_clock):
    cluster, scheduler = waiting_at(where, make_node("a"), LOCAL, *bound(), user("data", name="p"))
    async with scheduler:
        await anyio.sleep(1)
        delete(cluster, await cluster.get(PersistentVolumeClaim, "default/data"))
        await anyio.sleep(20)
    assert "p" not in cluster.bound()
    assert 'persistentvolumeclaim "data"' in cluster.pod("p").status.condition("PodScheduled").message
