import pytest

from hostler import ClusterSnapshot, NoNodePassed
from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import container, examine

FIT, CPU = "NodeResourcesFit", ["Insufficient cpu"]
WIDGET = "example.com/widget"
SIDECAR = container("proxy", restart_policy="Always", cpu=1)

FILTERS = {
    "exactly fits": ({"cpu": 3}, []),
    "one milli too many": ({"cpu": "3001m"}, CPU),
    "every shortage is named": ({"cpu": 4, "memory": "17Gi"}, [*CPU, "Insufficient memory"]),
    "a resource that the node lacks": ({"requests": {WIDGET: 1}}, [f"Insufficient {WIDGET}"]),
    "a request of zero": ({"requests": {WIDGET: 0}}, []),
    "init containers do not add up": ({"cpu": 3, "init_containers": [container("a", cpu=3)] * 2}, []),
    "sidecars do": ({"cpu": 3, "init_containers": [SIDECAR]}, CPU),
    "an init container after a sidecar": ({"init_containers": [SIDECAR, container("a", cpu=3)]}, CPU),
    "an init container before a sidecar": ({"init_containers": [container("a", cpu=3), SIDECAR]}, []),
    "overhead": ({"cpu": 3, "overhead": {"cpu": "1m"}}, CPU),
    "pod-level requests": ({"cpu": 1, "resources": {"requests": {"cpu": 4}}}, CPU),
    "50E does not wrap around": ({"memory": "50E"}, ["Insufficient memory"]),
    "nor do 50E of CPUs": ({"cpu": "50E"}, CPU),
}


@pytest.mark.parametrize(("fields", "reasons"), FILTERS.values(), ids=FILTERS)
def test_filter(fields, reasons):
    assert examine(FIT, make_pod(**fields), [make_node(), make_pod("old", cpu=1, node_name="node")])[0] == [
        reasons
    ]


def test_the_number_of_pods_is_limited_and_finished_ones_do_not_count():
    running, done = make_pod("x", node_name="a"), make_pod("y", node_name="b", status={"phase": "Succeeded"})
    nodes = make_node("a", pods=1), make_node("b", pods=1)
    assert examine(FIT, make_pod(), [*nodes, running, done])[0] == [["Too many pods"], []]


@pytest.mark.parametrize(
    "args", [{"ignored_resources": [WIDGET, "cpu"]}, {"ignored_resource_groups": ["example.com"]}]
)
def test_only_extended_resources_can_be_ignored(args):
    assert examine(FIT, make_pod(cpu=5, requests={WIDGET: 1}), [make_node()], args)[0] == [CPU]


def ratio(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    return {"type": "RequestedToCapacityRatio", "requested_to_capacity_ratio": {"shape": shape}}


HALF_AND_QUARTER = {"cpu": 2, "memory": "4Gi"}
SCORES = {
    "least allocated floors the mean": ({}, HALF_AND_QUARTER, 62),
    "most allocated": ({"type": "MostAllocated"}, HALF_AND_QUARTER, 37),
    "weights": ({"resources": [{"name": "cpu", "weight": 3}, {"name": "memory"}]}, HALF_AND_QUARTER, 56),
    "missing requests are 100m and 200Mi": ({}, {}, 97),
    "pod-level requests are not scored": ({}, {"resources": {"requests": {"cpu": 4}}}, 97),
    "an extended resource not asked for": (
        {"resources": [{"name": "cpu"}, {"name": WIDGET}]},
        {"cpu": 2},
        50,
    ),
    "a ratio rounds the mean": (ratio((0, 0), (100, 10)), HALF_AND_QUARTER, 38),
    "a ratio drops what scores zero": (ratio((25, 0), (50, 10)), HALF_AND_QUARTER, 100),
    "a falling ratio truncates toward zero": (ratio((0, 10), (75, 0)), {"cpu": 1, "memory": "4Gi"}, 67),
}


@pytest.mark.parametrize(("strategy", "fields", "score"), SCORES.values(), ids=SCORES)
def test_score(strategy, fields, score):
    node = make_node(allocatable={WIDGET: 4})
    assert examine(FIT, make_pod(**fields), [node], {"scoring_strategy": strategy})[1] == [score]


@pytest.mark.parametrize(("reported", "score"), [({}, 97), ({"cpu": 0}, 100), ({"cpu": 2}, 50)])
def test_a_request_that_only_the_status_has_is_not_missing(reported, score):
    status = {"containerStatuses": [container(**reported)]}
    old = make_pod("old", node_name="node", containers=[container()], status=status)
    only_cpu = {"scoring_strategy": {"resources": [{"name": "cpu"}]}}
    assert examine(FIT, make_pod(cpu=0), [make_node(), old], only_cpu)[1] == [score]


def test_huge_amounts_score_exactly():
    nodes = [
        make_node("a", memory="100E"),
        make_node("b", memory=100 * 10**18 - 1),
        make_node("c", memory="50E"),
    ]
    only_memory = {"scoring_strategy": {"resources": [{"name": "memory"}]}}
    assert examine(FIT, make_pod(memory="50E"), nodes, only_memory)[1] == [50, 49, 0]


def test_a_huge_node_fills_to_the_last_byte():
    others = (make_node(f"n{number}", memory=0) for number in range(10))
    snapshot = ClusterSnapshot([make_node("huge", memory=100 * 10**18 + 1), *others])
    for name, size in zip("abc", ["50E", "50E", 1], strict=True):
        assert snapshot.schedule_pod_on_any_node_matching(make_pod(name, memory=size)) == "huge"
    with pytest.raises(NoNodePassed, match="11 Insufficient memory"):
        snapshot.schedule_pod_on_any_node_matching(make_pod("d", memory=1))
