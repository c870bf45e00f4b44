import pytest

from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import examine

BALANCE = "NodeResourcesBalancedAllocation"
THREE = {"resources": [{"name": "cpu"}, {"name": "memory"}, {"name": "example.com/widget"}]}

SCORES = {
    "equal shares": ({"cpu": 1, "memory": "4Gi"}, None, [100]),
    "half and a quarter": ({"cpu": 2, "memory": "4Gi"}, None, [87]),
    "a missing request is none": ({"cpu": 2}, None, [75]),
    "a share is capped at 1": ({"cpu": 400}, None, [50]),
    "even that of 50E": ({"memory": "50E"}, None, [50]),
    "a pod that asks for nothing is skipped": ({}, None, None),
    "three resources": ({"cpu": 1, "memory": "8Gi", "requests": {"example.com/widget": 3}}, THREE, [79]),
    "an extended resource not asked for": ({"cpu": 2, "memory": "4Gi"}, THREE, [87]),
}


@pytest.mark.parametrize(("fields", "args", "scores"), SCORES.values(), ids=SCORES)
def test_score(fields, args, scores):
    node = make_node(allocatable={"example.com/widget": 4})
    assert examine(BALANCE, make_pod(**fields), [node], args)[1] == scores


def test_placed_pods_count_and_a_resource_that_a_node_lacks_does_not():
    objects = [
        make_node("a"),
        make_node("b"),
        make_node("c", memory=0),
        make_pod("x", memory="8Gi", node_name="a"),
    ]
    assert examine(BALANCE, make_pod(cpu=2), objects)[1] == [100, 75, 100]
