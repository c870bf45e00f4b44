from random import Random

import pytest

from hostler import Profile, Settings
from hostler.objects import Node
from hostler.testing import check_plugin, random_objects, schedule

SHAPE = {
    "shape": [
        {"utilization": 0, "score": 0},
        {"utilization": 60, "score": 10},
        {"utilization": 100, "score": 3},
    ]
}
RESOURCES = [{"name": "cpu", "weight": 3}, {"name": "memory"}, {"name": "example.com/widget", "weight": 2}]
STRATEGIES = [
    {},
    {"type": "MostAllocated", "resources": RESOURCES},
    {"type": "RequestedToCapacityRatio", "resources": RESOURCES, "requested_to_capacity_ratio": SHAPE},
]


def profile(seed):
    fit = Profile.default().with_plugin("NodeResourcesFit", {"scoring_strategy": STRATEGIES[seed % 3]})
    return fit.with_plugin("NodeResourcesBalancedAllocation", {"resources": RESOURCES[: 2 + seed % 2]})


def outcome(objects, seed, task_order=0, **settings):
    decisions = schedule(objects, profile(seed), Settings(seed=seed, **settings), task_order=task_order)
    return [(key, decision.node_name, decision.message) for key, decision in decisions.items()]


@pytest.mark.parametrize("seed", range(6))
def test_decisions_depend_on_no_cache_batch_size_or_task_order(seed):
    objects = random_objects(Random(seed), 20, 70)
    expected = outcome(objects, seed, cache=False)
    assert len({node_name for _, node_name, _ in expected}) > 5
    assert outcome(objects, seed) == expected
    assert outcome(objects, seed, task_order=1, batch_size=1, mailbox_size=1) == expected
    assert outcome(objects, seed, task_order=2, batch_size=7, max_bindings=1, thread_rows=1) == expected


@pytest.mark.parametrize("seed", range(6))
def test_no_node_is_overcommitted(seed):
    objects = random_objects(Random(seed), 6, 80)
    bound = [decision for decision in schedule(objects, profile(seed)).values() if decision.node_name]
    assert 0 < len(bound) < 80
    for node in (obj for obj in objects if isinstance(obj, Node)):
        asked = [d.pod.spec.containers[0].resources.requests for d in bound if d.node_name == node.name]
        assert len(asked) <= node.status.allocatable["pods"].value
        for name in {name for requests in asked for name in requests}:
            assert (
                sum(each[name].nano for each in asked if name in each) <= node.status.allocatable[name].nano
            )


@pytest.mark.parametrize("seed", range(6))
def test_the_built_in_plugins_cache_correctly_and_their_forms_agree(seed):
    assert check_plugin(profile(seed), random_objects(Random(seed), 14, 40), seed=seed, changes=25) is None
