from random import Random

import pytest

from benchmarks.planners import consolidate_case
from hostler import InputError
from hostler.objects import ZONE_LABEL
from hostler.planning import consolidate
from hostler.testing import make_node, make_pod
from hostler.testing.random_cluster import random_node, random_pod
from tests.planning.plans import (
    WANTS_GPU,
    apart,
    budget,
    carry_out,
    gang,
    gpu_class,
    gpus,
    group,
    read,
    replica,
    spread,
)

NODES = [make_node("a", zone="east"), make_node("b", zone="east"), make_node("c", zone="west")]


def one_each(**fields):
    return [replica(f"on-{name}", name, **fields) for name in "abc"]


async def checked(objects, **options):
    plan = await consolidate(objects, **options)
    carry_out(objects, plan.placed, plan.moves, plan.remove)
    return plan


CASES = {
    "an empty cluster": ([], 3, 0),
    "all on one node": (one_each(cpu=1), 2, 2),
    "room for one node's pods": (one_each(cpu=2), 1, 1),
    "no room": (one_each(cpu=3), 0, 0),
    "the node with most pods stays": ([*one_each(cpu=1), replica("more", "b", cpu=1)], 2, 2),
    "daemon pods go with their node": (one_each(cpu=3, kind="DaemonSet"), 3, 0),
    "anti-affinity": (one_each(**apart()), 0, 0),
    "spreading": (one_each(**spread()), 1, 1),
    "one budget for all nodes": ([*one_each(), budget(1)], 1, 1),
    "a gang stays in its zone": (
        [*one_each(cpu=3, **gang("g", 2, ZONE_LABEL))[:2], make_pod("bare", node_name="c")],
        0,
        0,
    ),
    "a gang closes up": (one_each(cpu=2, **gang("g", 2, ZONE_LABEL))[:2], 2, 1),
    "pending pods keep their room": ([*one_each(cpu=2)[:2], replica("new", cpu=3)], 1, 1),
}


@pytest.mark.parametrize(("objects", "removed_count", "move_count"), CASES.values(), ids=CASES)
async def test_consolidate(objects, removed_count, move_count):
    plan = await checked(NODES + objects)
    assert (len(plan.remove), len(plan.moves), plan.saving) == (removed_count, move_count, None)


async def test_a_dear_node_goes_before_two_cheap_ones():
    nodes = [group("a", 0.1), group("b", 0.2), group("c", 0.7, cpu=8)]
    plan = await checked(nodes + one_each(cpu=2))
    assert (plan.remove, plan.saving) == (["c"], 0.7)


async def test_nodes_that_must_stay_are_named_and_take_pods():
    nodes = [
        make_node("a", annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}),
        make_node("b", labels={"node-role.kubernetes.io/control-plane": ""}),
        *map(make_node, "cde"),
    ]
    plan = await checked([*nodes, make_pod("bare", node_name="c"), replica("p", "d")], among="abcd")
    assert (plan.remove, [each.node for each in plan.kept]) == (["d"], ["a", "b", "c"])
    assert plan.kept[2].reason.startswith("pod default/bare: it has no controller")


async def test_devices_limit_it():
    pods = [replica(f"p{i}", resource_claims=WANTS_GPU) for i in range(3)]
    plan = await checked(read(*NODES, *gpu_class(), *(gpus(name, 2) for name in "abc"), *pods))
    assert (len(plan.placed), len(plan.remove)) == (3, 1)


async def test_only_the_nodes_that_may_go_are_judged_and_they_must_exist():
    objects = [*NODES, make_pod("bare", node_name="a")]
    assert (await consolidate(objects, among=["b"])).kept == []
    with pytest.raises(InputError, match="no node 'd'"):
        await consolidate(objects, among=["d"])


async def test_no_nodes():
    assert (await consolidate([replica("p")])).remove == []


async def test_it_is_near_the_optimum_and_never_behind_first_fit():
    results = [await consolidate_case(seed) for seed in range(16)]
    assert all(baseline - 1e-9 <= saved <= optimum + 1e-9 for saved, optimum, baseline in results)
    assert sum(saved / optimum if optimum else 1 for saved, optimum, _ in results) / len(results) > 0.95


@pytest.mark.parametrize("seed", range(10))
async def test_random_plans_can_be_carried_out(seed):
    random = Random(seed)
    objects = [random_node(random, f"n{i}") for i in range(10)] + [
        random_pod(random, f"p{i}") for i in range(16)
    ]
    assert (await checked(objects, ignore=["no-controller"], effort=500)).remove
