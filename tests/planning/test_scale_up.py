from random import Random

import pytest
from msgspec.structs import replace

from benchmarks.planners import scale_up_case
from hostler import InputError
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL
from hostler.planning import scale_up
from hostler.testing import make_node
from hostler.testing.random_cluster import random_node, random_pod
from tests.planning.plans import (
    DISK,
    WANTS_GPU,
    apart,
    bought,
    carry_out,
    document,
    gang,
    gpu_class,
    gpus,
    group,
    near,
    read,
    replica,
    spread,
    storage_class,
    workload,
)

SMALL, LARGE = group("small", 1, cpu=2), group("large", 3, cpu=8)
ZONAL = [group(zone, 1, zone=zone) for zone in ("east", "west")]
FULL = [make_node(f"old-{zone}", cpu=0, zone=zone) for zone in ("east", "west")]


def pods(count, app="web", **fields):
    return [replica(f"{app}-{index}", app=app, **fields) for index in range(count)]


async def checked(objects, groups, extras=lambda node: (), **options):
    """`extras` gives the documents that come with a new node."""
    plan = await scale_up(objects, groups, **options)
    nodes = bought(plan, groups)
    more = [each for node in nodes for each in extras(node.name)]
    carry_out([*objects, *nodes, *(read(*more, beside=nodes) if more else ())], plan.placed)
    assert {node.name for node in nodes} <= {each.node for each in plan.placed}
    return plan


def mix(plan):
    return {each.group: each.count for each in plan.add}


CASES = {
    "nothing is pending": ([], [SMALL], {}, []),
    "the room at hand comes first": ([make_node(), *pods(3, cpu=2)], [SMALL], {"small": 1}, []),
    "a mix beats any one group": (pods(5, cpu=2), [SMALL, LARGE], {"small": 1, "large": 1}, []),
    "with no prices, the fewest nodes": (
        pods(5, cpu=2),
        [group("s", cpu=2), group("l", cpu=10)],
        {"l": 1},
        [],
    ),
    "free nodes": (pods(3, cpu=2), [group("own", 0, 2, cpu=2), SMALL], {"own": 2, "small": 1}, []),
    "a maximum": (pods(9, cpu=2), [group("large", 3, 1, cpu=8), SMALL], {"large": 1, "small": 5}, []),
    "all at their maximum": (
        pods(2, cpu=2),
        [group("s", 1, 1, cpu=2)],
        {"s": 1},
        ["s: it is at its maximum of 1"],
    ),
    "a maximum of nothing": (pods(1), [group("s", 1, 0)], {}, ["s: it is at its maximum of 0"]),
    "too large for any": (
        pods(1, cpu=9) + pods(1, "ok", cpu=1),
        [SMALL, LARGE],
        {"small": 1},
        ["small, large: Insufficient cpu"],
    ),
    "taints": (pods(1), [group("t", 1, taints=["gpu:NoSchedule"]), LARGE], {"large": 1}, []),
    "selectors": (pods(1, node_selector={ZONE_LABEL: "west"}), ZONAL, {"west": 1}, []),
    "hostnames of their own": (pods(4, cpu=1, **apart()), [LARGE, SMALL], {"small": 4}, []),
    "spreading over zones": ([*FULL, *pods(8, cpu=1, **spread())], ZONAL, {"east": 1, "west": 1}, []),
    "spreading over hosts": (pods(8, cpu=1, **spread(key=HOSTNAME_LABEL)), [group("g")], {"g": 2}, []),
    "affinity": (pods(1, cpu=2, **near("db")) + pods(1, "db", cpu=1), [SMALL, LARGE], {"large": 1}, []),
    "a gated pod": (pods(1, scheduling_gates=[{"name": "wait"}]), [SMALL], {}, ["gate"]),
    "a gang": (pods(4, cpu=2, **gang("g", 4)), [SMALL, LARGE], {"large": 1}, []),
    "a gang in one zone": (
        pods(3, cpu=4, **gang("g", 3, ZONE_LABEL)),
        [group("east", 1, 2, zone="east"), group("west", 2, zone="west")],
        {"west": 3},
        [],
    ),
    "a gang in one zone, with room in two": (
        [
            *(make_node(zone, zone=zone) for zone in ("east", "west")),
            *pods(3, cpu=4, **gang("g", 3, ZONE_LABEL)),
        ],
        [group("west", 1, zone="west")],
        {"west": 2},
        [],
    ),
    "nothing is bought for half a gang": (
        pods(3, cpu=2, **gang("g", 3)) + pods(1, "solo", cpu=1),
        [group("s", 1, 2, cpu=2)],
        {"s": 1},
        ["gang default/g needs 3"] * 3,
    ),
}


@pytest.mark.parametrize(("objects", "groups", "added", "reasons"), CASES.values(), ids=CASES)
async def test_scale_up(objects, groups, added, reasons):
    plan = await checked(objects, groups)
    assert mix(plan) == added
    for pending, reason in zip(plan.pending, reasons, strict=True):
        assert reason in pending.message


async def test_scarce_room_goes_to_pods_in_the_order_of_the_queue():
    objects = pods(1, "big", cpu=3) + pods(1, "vip", cpu=1, priority=5) + pods(3, cpu=1)
    plan = await checked(objects, [group("g", 2.5, 1)])
    assert ([each.pod for each in plan.pending], plan.cost) == ([f"default/web-{i}" for i in range(3)], 2.5)


async def test_new_nodes_carry_their_daemon_pods():
    agent = workload("DaemonSet", "agent")
    plan = await checked(read(agent, *pods(4, cpu=1)), [group("g")], lambda _: [agent])
    assert mix(plan) == {"g": 2}


async def test_even_those_that_a_dump_shows_only_as_pods():
    agent = replica("agent-x", "old", app="agent", kind="DaemonSet", cpu=1)
    assert mix(await checked([make_node("old", cpu=1), agent, *pods(4, cpu=1)], [group("g")])) == {"g": 2}


async def test_and_those_of_a_set_beside_the_templates():
    assert mix(await scale_up(pods(4, cpu=1), read(group("g"), workload("DaemonSet", "agent")))) == {"g": 2}


async def test_and_the_static_pods_of_a_template_that_is_in_the_cluster():
    proxy = replica("proxy-old", "old", app="old", kind="Node", cpu=1)
    objects = [make_node("old"), proxy, replica("filler", "old", cpu=3), *pods(4, cpu=1)]
    assert mix(await scale_up(objects, [group("old")])) == {"old": 2}


async def test_a_label_that_names_the_template_names_each_new_node():
    labels = {"topology.topolvm.io/node": "g", "pool": "g"}
    objects = [replica(key[:4], node_selector={key: "g"}) for key in labels]
    plan = await scale_up(objects, [group("g", labels=labels)])
    assert [each.pod for each in (*plan.placed, *plan.pending)] == ["default/pool", "default/topo"]
    assert "selector" in plan.pending[0].message


async def test_new_nodes_have_devices_of_their_own():
    groups = read(SMALL, group("gpu", 9), gpus("gpu", 2))
    objects = read(*gpu_class(), *pods(3, resource_claims=WANTS_GPU))
    assert mix(await checked(objects, groups, lambda node: [gpus(node, 2)])) == {"gpu": 2}


async def test_new_nodes_have_volume_limits():
    def limits(node):
        driver = {"name": "disk.example.com", "nodeID": node, "allocatable": {"count": 2}}
        return [document("CSINode", node, "storage.k8s.io/v1", spec={"drivers": [driver]})]

    claims = [{"metadata": {"name": "data"}, "spec": DISK}]
    objects = read(storage_class(), workload("StatefulSet", "db", 5, cpu="1m", volumeClaimTemplates=claims))
    assert mix(await checked(objects, read(SMALL, *limits("small")), limits)) == {"small": 3}


async def test_a_claim_that_nothing_can_serve_is_named():
    claims = [{"metadata": {"name": "data"}, "spec": DISK}]
    plan = await scale_up(read(workload("StatefulSet", "db", 1, volumeClaimTemplates=claims)), [SMALL])
    assert "default/data-db-0" in plan.pending[0].message


async def test_a_template_may_be_a_dump_of_a_cordoned_node():
    template = group("g", unschedulable=True, taints=["node.kubernetes.io/unschedulable:NoSchedule"])
    assert mix(await scale_up(pods(1), [template])) == {"g": 1}


FAULTS = {
    "there is no node group": [],
    r"Node g: metadata.annotations\[hostler/price\]: 'cheap'": [group("g", "cheap")],
    "'-1' is not a number from 0 up": [group("g", -1)],
    "'nan' is not a number": [group("g", "nan")],
    r"hostler/max-count\]: '1.5'": [group("g", 1, 1.5)],
    "Node g: .* missing, though other groups have it": [SMALL, group("g")],
    "did you mean 'hostler/max-count'": [make_node("g", annotations={"hostler/maxCount": "1"})],
    "it must be an annotation": [group("g", labels={"hostler/price": "1"})],
    "status.allocatable.pods": [group("g", pods=0)],
}


@pytest.mark.parametrize(("message", "groups"), FAULTS.items(), ids=FAULTS)
async def test_bad_groups(message, groups):
    with pytest.raises(InputError, match=message):
        await scale_up(pods(1), groups)


async def test_the_proposal_is_near_the_optimum_and_never_behind_first_fit():
    results = [await scale_up_case(seed, tight=True) for seed in range(12)]
    assert all(optimum - 1e-9 <= cost <= baseline + 1e-9 for cost, optimum, baseline in results)
    assert sum(cost / optimum for cost, optimum, _ in results) / len(results) < 1.05


@pytest.mark.parametrize("seed", range(10))
async def test_random_plans_can_be_carried_out(seed):
    random = Random(seed)
    objects = [random_node(random, "old")] + [random_pod(random, f"p{i}") for i in range(14)]
    groups = [random_node(random, f"g{i}") for i in range(3)]
    groups = [replace(node, spec=replace(node.spec, unschedulable=False)) for node in groups]
    plan = await checked(objects, groups, effort=300)
    assert plan.add
    assert sorted(each.pod for each in (*plan.placed, *plan.pending)) == sorted(o.key for o in objects[1:])
