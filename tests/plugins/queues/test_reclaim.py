from collections import Counter

import pytest

from hostler.objects import ObjectMeta, VolcanoQueue, WorkloadPriorityClass
from hostler.planning import simulate
from hostler.planning.explain import explain
from tests.plugins.queues.teams import GPU, batch, cohort, flavor, gang, kueue, made, nodes, pods

CLUSTER = [*nodes(2), flavor()]


def filling(team, counts=(8, 8), gpus=1, **fields):
    on_nodes = enumerate(counts)
    return [
        pod
        for n, count in on_nodes
        for pod in pods(team, count, gpus, name=f"on{n}-", node_name=f"n{n}", **fields)
    ]


async def outcome(objects, **args):
    """By team, how many start and how many are evicted."""
    result = await simulate(objects, [batch(**args)])
    return tuple(
        dict(Counter(each.pod.partition("/")[0] for each in found))
        for found in (result.placed, result.preempted)
    )


@pytest.mark.parametrize(
    ("policy", "priority", "taken"),
    [("Any", -1, 8), ("LowerPriority", 1, 8), ("LowerPriority", 0, 0), ("Never", 1, 0)],
)
async def test_a_queue_takes_back_its_guarantee_and_no_more(policy, priority, taken):
    queues = [*kueue("a", 8), *kueue("b", 8, reclaim=policy)]
    found = await outcome([*CLUSTER, *queues, *filling("a"), *pods("b", 12, priority=priority)])
    assert found == (({"b": taken}, {"a": taken}) if taken else ({}, {}))


async def test_a_queue_within_its_guarantee_loses_nothing_even_to_a_higher_priority():
    queues = [*kueue("a", 16), *kueue("b", 8, reclaim="Any")]
    assert await outcome([*CLUSTER, *queues, *filling("a"), *pods("b", priority=9)]) == ({}, {})


async def test_quota_is_reclaimed_where_the_nodes_have_room():
    queues = [*kueue("a", 2), *kueue("b", 6, reclaim="Any")]
    assert await outcome([*CLUSTER, *queues, *filling("a", (4, 4)), *pods("b", 1, 6)]) == ({"b": 1}, {"a": 6})


async def test_a_whole_node_is_cleared_within_what_is_borrowed():
    queues = [*kueue("a", 8), *kueue("b", 8, reclaim="Any")]
    assert await outcome([*CLUSTER, *queues, *filling("a"), *pods("b", 1, 8)]) == ({"b": 1}, {"a": 8})


async def test_the_queue_that_borrows_most_loses_first():
    queues = [*kueue("a", 2), *kueue("b", 7), *kueue("c", 7, reclaim="Any")]
    running = [*filling("a", (8, 0)), *filling("b", (0, 8))]
    assert await outcome([*CLUSTER, *queues, *running, *pods("c", 4)]) == ({"c": 4}, {"a": 4})


async def test_a_gang_that_would_borrow_reclaims_nothing():
    queues = [*kueue("a", 4), *kueue("b", 12, reclaim="Any")]
    assert await outcome([*CLUSTER, *queues, *filling("a", (8, 0)), *gang("b", 2)]) == ({}, {})


async def test_a_borrowing_gang_is_evicted_whole():
    queues = [*kueue("a", 8), *kueue("b", 8, reclaim="Any")]
    running = [gang("a", 2, node_name=f"n{n}")[n] for n in range(2)]
    assert await outcome([*CLUSTER, *queues, *running, *pods("b")]) == ({"b": 1}, {"a": 2})


async def test_a_queue_reclaims_its_cohorts_guarantee():
    tree = [
        cohort("x", "all", 8),
        cohort("y", "all", 8),
        *kueue("a", 0, "x"),
        *kueue("b", 0, "y", reclaim="Any"),
    ]
    assert await outcome([*CLUSTER, *tree, *filling("a"), *pods("b", 12)]) == ({"b": 8}, {"a": 8})


@pytest.mark.parametrize(("policy", "taken"), [("LowerPriority", 2), ("Never", 0)])
async def test_a_higher_priority_takes_quota_within_its_queue(policy, taken):
    objects = [*CLUSTER, *kueue("a", 4, within=policy), *filling("a", (2, 2)), *pods("a", 1, 2, priority=1)]
    assert await outcome(objects) == (({"a": 1}, {"a": taken}) if taken else ({}, {}))


async def test_nobody_is_evicted_for_room_that_the_queue_may_not_use():
    others = filling("other", queue=None, priority=-1)
    assert await outcome([*CLUSTER, *kueue("a", 2), *others, *pods("a", 5)]) == ({"a": 2}, {"other": 2})


TEAMS = {
    "a": {"namespaces": ["a"], "quotas": [{"guarantee": 8}, {"resource": "cpu", "guarantee": 128}]},
    "b": {"namespaces": ["b"], "quotas": [{"guarantee": 8}]},
}


async def test_a_guarantee_of_gpus_alone_reclaims_the_cpu_that_goes_with_them():
    objects = [*nodes(2), *filling("a", queue=None, cpu=8), *pods("b", 1, 2, queue=None, cpu=40)]
    assert await outcome(objects, queues=TEAMS) == ({"b": 1}, {"a": 5})


async def test_a_borrower_is_not_taken_below_its_guarantee_where_smaller_victims_do():
    queues = [*kueue("a", 14), *kueue("b", 2, reclaim="Any")]
    running = [*filling("a", (1, 0), 8), *filling("a", (0, 8))]
    assert await outcome([*CLUSTER, *queues, *running, *pods("b", 1, 2)]) == ({"b": 1}, {"a": 2})


async def test_a_nominee_does_not_keep_the_next_pod_from_reclaiming_on_its_node():
    nominee = pods("b", name="first", queue=None, status={"nominatedNodeName": "n0"})
    queues = {team: {"namespaces": [team], "quotas": [{"guarantee": 4}]} for team in "ab"}
    objects = [*nodes(1), *filling("a", (7,), queue=None), *nominee, *pods("b", queue=None)]
    (found,) = await explain(objects, [batch(queues=queues)], pods=["b/p0"])
    assert len(found.preemption.victims) == 1


@pytest.mark.parametrize(
    ("fields", "marks", "taken"),
    [({}, {}, 1), ({}, {"volcano.sh/preemptable": "false"}, 0), ({"priority": 2_000_000_000}, {}, 0)],
)
async def test_protected_pods_are_not_reclaimed(fields, marks, taken):
    queues = [made(VolcanoQueue, team, deserved={GPU: 8}) for team in "ab"]
    running = filling(
        "a", queue=None, annotations={"scheduling.volcano.sh/queue-name": "a", **marks}, **fields
    )
    waiting = pods("b", queue=None, annotations={"scheduling.volcano.sh/queue-name": "b"})
    assert await outcome([*nodes(2), *queues, *running, *waiting]) == (
        ({"b": 1}, {"a": 1}) if taken else ({}, {})
    )


async def test_a_workloads_priority_takes_the_place_of_its_pods():
    high, label = WorkloadPriorityClass(ObjectMeta("high"), 100), {"kueue.x-k8s.io/priority-class": "high"}
    objects = [*CLUSTER, high, *kueue("a", 1, within="LowerPriority")]
    assert await outcome([*objects, *filling("a", (1,), labels=label), *pods("a", priority=9)]) == ({}, {})
    assert await outcome([*objects, *filling("a", (1,), priority=9), *pods("a", labels=label)]) == (
        {"a": 1},
        {"a": 1},
    )


async def test_victims_do_not_take_their_room_back_where_guarantees_exceed_the_nodes():
    nominee = pods("b", 1, 6, status={"nominatedNodeName": "n0"})
    objects = [*nodes(1), flavor(), *kueue("a", 6), *kueue("b", 6, reclaim="Any"), *nominee]
    result = await simulate([*objects, *pods("a", 1, 4, priority=10)], [batch()])
    assert ([each.pod for each in result.placed], result.preempted) == (["b/p0"], [])


async def test_a_pod_in_no_queue_leaves_a_nominee_its_quota_beside_what_is_not_lent():
    queues = {"a": {"namespaces": ["a"]}, "b": {"quotas": [{"guarantee": 8, "lending_limit": 0}]}}
    nominee = pods("a", 1, 8, queue=None, priority=10, status={"nominatedNodeName": "n0"})
    objects = [*nodes(2), *nominee, *pods("other", queue=None)]
    (found,) = await explain(objects, [batch(queues=queues)], pods=["other/p0"])
    assert found.node is None
