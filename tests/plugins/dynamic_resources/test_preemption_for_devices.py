"""Preemption frees devices, for a gang or where the profile says so."""

import anyio
import pytest
from msgspec.structs import replace

from hostler import PodInfo, Profile, Scheduler, Settings, SnapshotStore
from hostler.objects import ResourceClaim, ResourceClaimStatus
from hostler.planning.simulate import simulate
from hostler.scheduling.updates import evict
from hostler.testing import make_node, make_pod
from tests.actors.stage import Stage
from tests.plugins.dynamic_resources.builders import (
    allocated_on,
    asks,
    device,
    devices,
    make_claim,
    make_class,
    make_slice,
    user,
    want,
)

FREES_DEVICES = [Profile.default().with_plugin("DefaultPreemption", args={"devices": True})]


def holder(*names, node="a", on="d0", pool=None, priority=0, **result):
    """Running pods that share one claim."""
    status = allocated_on(pool or node, on, **result)
    status["reservedFor"] = [{"resource": "pods", "name": name, "uid": name} for name in names]
    if pool:
        del status["allocation"]["nodeSelector"]
    pods = [user(name, names[0], node_name=node, priority=priority, metadata={"uid": name}) for name in names]
    return [make_claim(names[0], status=status), *pods]


def asker(request=None, name="urgent", **fields):
    return [make_claim(name, asks(request or want())), user(name, **{"priority": 10, **fields})]


def node_with(listed, name="a"):
    return [make_node(name), make_slice(name, listed)]


def share(amount, **fields):
    return {"shareID": f"0000000{amount}", "consumedCapacity": {"memory": amount}, **fields}


CASES = {
    "the cheapest holder, and no bystander": (
        [
            *node_with(devices(2)),
            *holder("x", priority=2),
            *holder("y", on="d1", priority=1),
            make_pod(node_name="a"),
            *asker(),
        ],
        "y",
    ),
    "as many as it needs": (
        [*node_with(devices(3)), *holder("x"), *holder("y", on="d1"), *asker(want(3))],
        "x y",
    ),
    "the device that it selects": (
        [
            *node_with([device("d0", big=False), device("d1", big=True)]),
            *holder("x"),
            *holder("y", on="d1", priority=1),
            *asker(want(1, "gpu.big")),
        ],
        "y",
    ),
    "every user of a claim": ([*node_with(devices(1)), *holder("x", "y"), *asker()], "x y"),
    "one pod rather than a claim's two": (
        [*node_with(devices(2)), *holder("x", "y"), *holder("z", on="d1"), *asker()],
        "z",
    ),
    "enough of a shared device": (
        [
            *node_with(devices(1, {"memory": 8}, shared=True)),
            *holder("x", **share(2)),
            *holder("y", **share(5)),
            *asker(want(share={"memory": 4})),
        ],
        "y",
    ),
    "a user on another node": (
        [
            make_node("a"),
            make_node("b"),
            make_slice(None, devices(1), name="net", allNodes=True),
            *holder("x", node="b", pool="net"),
            *asker(node_selector={"kubernetes.io/hostname": "a"}),
        ],
        "x",
    ),
    "nobody if one user must stay": (
        [
            *node_with(devices(1)),
            *holder("x", "y")[:2],
            user("y", "x", node_name="a", priority=99, metadata={"uid": "y"}),
            *asker(),
        ],
        "",
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
async def test_victims(objects, expected):
    result = await simulate([make_class(), *objects], FREES_DEVICES)
    assert " ".join(sorted(each.pod.removeprefix("default/") for each in result.preempted)) == expected
    assert len(result.placed) == bool(expected)


async def test_it_frees_a_device_that_is_asked_for_as_an_extended_resource():
    pod = make_pod("urgent", requests={"example.com/gpu": 1}, priority=10)
    objects = [make_class(extendedResourceName="example.com/gpu"), *node_with(devices(1)), *holder("x"), pod]
    result = await simulate(objects, FREES_DEVICES, Settings(kubernetes_version="1.36"))
    assert (len(result.preempted), len(result.placed)) == (1, 1)


@pytest.mark.parametrize("in_gang", [False, True])
async def test_by_default_only_a_gang_preempts_for_a_device(in_gang):
    annotations = {"hostler/gang": "g", "hostler/gang-min-member": "1"} if in_gang else {}
    result = await simulate(
        [make_class(), *node_with(devices(1)), *holder("x"), *asker(annotations=annotations)]
    )
    assert len(result.preempted) == len(result.placed) == in_gang


def release(cluster, name):
    claim = next(each for each in cluster.objects(ResourceClaim) if each.name == name)
    cluster.update(claim, replace(claim, status=ResourceClaimStatus()))


async def test_each_leader_waits_for_the_claims_and_keeps_their_devices_from_others(autojump_clock):
    held = [*holder("x"), *holder("y", on="d1"), *holder("z", on="d2", priority=1)]
    cluster = Stage(make_class(), *node_with(devices(3)), *held, *asker(want(2)))
    async with Scheduler(cluster, FREES_DEVICES, every_pod=True):
        await anyio.sleep(400)
    assert cluster.bound() == {"z": "a"}
    async with Scheduler(cluster, FREES_DEVICES, every_pod=True):
        release(cluster, "x")
        cluster.add(asker(name="low", priority=0))
        await anyio.sleep(400)
        assert cluster.bound() == {"z": "a"}
        release(cluster, "y")
        await anyio.sleep(20)
        assert cluster.bound() == {"z": "a", "urgent": "a"}


def test_where_no_controller_runs_the_last_victim_to_go_frees_the_claim():
    claim, *users = holder("x", "y")
    store = SnapshotStore([*node_with(devices(1)), claim, *users])
    evict(store, PodInfo(users[0]))
    assert [each.name for each in store.get(ResourceClaim, claim.key).status.reserved_for] == ["y"]
    changes = evict(store, PodInfo(users[1]))
    assert changes[-1].new.status.allocation is None
