import pytest

from hostler.testing import make_node, make_pod, schedule
from tests.plugins.verdicts import examine

NODES = [
    make_node("a", labels={"gen": "3", "disk": "ssd"}),
    make_node("b", labels={"gen": "10"}),
    make_node("c"),
]


def term(*expressions, names=()):
    return {
        "matchExpressions": [{"key": k, "operator": op, "values": values} for k, op, *values in expressions],
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]} for name in names],
    }


def required(*terms):
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}


def pod_with(node_affinity, **fields):
    return make_pod(affinity={"nodeAffinity": node_affinity}, **fields)


FILTERS = {
    "a selector": (make_pod(node_selector={"disk": "ssd"}), "a"),
    "In": (pod_with(required(term(("gen", "In", "3", "10")))), "ab"),
    "NotIn takes a missing label": (pod_with(required(term(("gen", "NotIn", "3")))), "bc"),
    "Exists": (pod_with(required(term(("disk", "Exists")))), "a"),
    "DoesNotExist": (pod_with(required(term(("disk", "DoesNotExist")))), "bc"),
    "Gt compares numbers": (pod_with(required(term(("gen", "Gt", "4")))), "b"),
    "Lt": (pod_with(required(term(("gen", "Lt", "4")))), "a"),
    "a term needs all": (pod_with(required(term(("gen", "Exists"), ("disk", "DoesNotExist")))), "b"),
    "any term will do": (pod_with(required(term(("disk", "Exists")), term(names="c"))), "ac"),
    "an empty term": (pod_with(required(term())), ""),
    "selector and affinity": (pod_with(required(term(names="b")), node_selector={"disk": "ssd"}), ""),
    "names in conflict": (pod_with(required(term(names="ab"))), ""),
}


@pytest.mark.parametrize(("pod", "fitting"), FILTERS.values(), ids=FILTERS)
def test_filter(pod, fitting):
    reasons, _ = examine("NodeAffinity", pod, NODES)
    assert "".join(node.name for node, why in zip(NODES, reasons, strict=True) if not why) == fitting


def test_a_profiles_own_affinity_comes_first():
    args = {"added_affinity": required(term(("gen", "Exists")))}
    assert examine("NodeAffinity", make_pod(node_selector={"disk": "ssd"}), NODES, args)[0] == [
        [],
        ["node(s) didn't match Pod's node affinity/selector"],
        ["node(s) didn't match scheduler-enforced node affinity"],
    ]


def test_nodes_that_are_not_named_skip_all_filters():
    message = schedule([*NODES, pod_with(required(term(names="a")), cpu=9)])["default/pod"].message
    assert message.startswith(
        "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    )


def test_score_is_the_share_of_the_best_nodes_weights():
    wishes = [
        {"weight": weight, "preference": term((key, "Exists"))} for key, weight in [("gen", 1), ("disk", 2)]
    ]
    pod = pod_with({"preferredDuringSchedulingIgnoredDuringExecution": wishes})
    assert examine("NodeAffinity", pod, NODES)[1] == [100, 33, 0]


def test_a_pod_that_names_a_node_fits_no_other():
    reasons, _ = examine("NodeName", make_pod(node_name="b"), NODES)
    assert [bool(why) for why in reasons] == [True, False, True]


def test_a_pod_that_names_a_node_which_is_gone_is_only_unschedulable():
    decision = schedule([*NODES, pod_with(required(term(names="z")))])["default/pod"]
    assert decision.message.startswith("0/3 nodes are available: 3 node(s) didn't satisfy plugin(s)")
