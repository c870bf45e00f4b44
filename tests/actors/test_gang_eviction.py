"""A gang that is preempted is not left half evicted."""

import anyio
import pytest

from hostler import EmbeddedCluster, Scheduler, Unavailable
from hostler.objects import Pod
from hostler.testing import make_node
from tests.actors.stage import Stage, hang, pod

ALL = ["g0", "g1", "g2"]


def three_members(size=3, **options):
    gang = {"hostler/gang": "g", "hostler/gang-min-member": str(size)}
    members = [pod(f"g{n}", cpu=4, node_name=f"n{n}", annotations=gang) for n in range(3)]
    nodes = [make_node(f"n{n}") for n in range(3)]
    return Stage(*nodes, *members, pod("high", cpu=4, priority=10), instant_pods=False, **options)


async def drop_preemptor(cluster):
    await EmbeddedCluster.delete(cluster, Pod, "default/high")
    await anyio.sleep(1)


@pytest.mark.parametrize(("call", "evicted"), [("delete", ALL), ("set_pod_condition", [])])
async def test_a_preemptor_that_goes_midway_takes_all_or_none(call, evicted, autojump_clock):
    async def midway(subject):
        if getattr(subject, "key", subject) == "default/g1" and cluster.before.pop(call):
            await drop_preemptor(cluster)

    async with Scheduler(cluster := three_members(**{call: midway})):
        await anyio.sleep(10)
    assert cluster.terminating() == evicted
    marks = [cluster.pod(name).status.condition("DisruptionTarget").status for name in ALL]
    assert marks == [str(bool(evicted))] * 3


async def test_a_member_that_cannot_be_deleted_is_tried_again(autojump_clock):
    async def fail(key):
        if key == "default/g1" and anyio.current_time() < 20:
            if any(each.name == "high" for each in cluster.objects(Pod)):
                await drop_preemptor(cluster)
            raise Unavailable("not now")

    async with Scheduler(cluster := three_members(delete=fail)):
        await anyio.sleep(60)
    assert cluster.terminating() == ALL


async def test_the_next_leader_finishes(autojump_clock):
    async def stall(key):
        if key == "default/g1":
            await hang()

    async with Scheduler(cluster := three_members(delete=stall)):
        await anyio.sleep(5)
    assert cluster.terminating() == ["g0"]
    cluster.before.clear()
    await drop_preemptor(cluster)
    async with Scheduler(cluster):
        await anyio.sleep(5)
    assert cluster.terminating() == ALL


async def test_the_next_leader_waits_for_victims_on_other_nodes(autojump_clock):
    async with Scheduler(cluster := three_members()):
        await anyio.sleep(5)
    node = cluster.pod("high").status.nominated_node_name
    cluster.remove(cluster.pod("g" + node[1]))
    cluster.add([pod("intruder", cpu=4, node_name=node)])
    async with Scheduler(cluster):
        await anyio.sleep(400)
    assert "intruder" not in cluster.terminating()


async def test_two_preemptors_do_not_both_take_the_one_spare_member(autojump_clock):
    cluster = three_members(size=2, watch_lag_s=3)
    cluster.add([pod("higher", cpu=4, priority=10)])
    async with Scheduler(cluster):
        await anyio.sleep(20)
    assert cluster.terminating() == ALL


async def test_a_spare_member_is_deleted_only_once_the_watch_shows_its_mark(autojump_clock):
    cluster = three_members(size=2, watch_lag_s=3)
    async with Scheduler(cluster):
        await anyio.sleep(2)
        assert any(each.status.condition("DisruptionTarget") for each in cluster.objects(Pod))
        assert cluster.terminating() == []
        await anyio.sleep(10)
        assert len(cluster.terminating()) == 1


async def test_a_replacement_does_not_join_members_that_are_about_to_go(autojump_clock):
    async def stall(key):
        if key == "default/g1":
            cluster.add([make_node("new"), pod("g3", annotations=cluster.pod("g1").metadata.annotations)])
            await anyio.sleep(5)

    async with Scheduler(cluster := three_members(delete=stall)):
        await anyio.sleep(10)
    assert "g3" not in cluster.bound()


async def test_nor_does_a_spare_member_while_the_marks_are_on_their_way(autojump_clock):
    async def stall(subject):
        if subject.name == "g0":
            cluster.add([make_node("new", cpu=1), pod("g3", annotations=subject.metadata.annotations)])
            await anyio.sleep(5)

    async with Scheduler(cluster := three_members(set_pod_condition=stall)):
        await anyio.sleep(10)
    assert (cluster.terminating(), "g3" in cluster.bound()) == (ALL, False)
