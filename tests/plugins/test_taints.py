import pytest

from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import examine

FILTERS = {
    "no toleration": ("k=v:NoSchedule", [], False),
    "NoExecute": ("k=v:NoExecute", [], False),
    "a preference does not filter": ("k=v:PreferNoSchedule", [], True),
    "equal": ("k=v:NoSchedule", [{"key": "k", "value": "v"}], True),
    "another value": ("k=v:NoSchedule", [{"key": "k", "value": "w"}], False),
    "another effect": ("k=v:NoSchedule", [{"key": "k", "value": "v", "effect": "NoExecute"}], False),
    "any value": ("k=v:NoSchedule", [{"key": "k", "operator": "Exists"}], True),
    "any taint": ("k=v:NoExecute", [{"operator": "Exists"}], True),
}


@pytest.mark.parametrize(("taint", "tolerations", "fits"), FILTERS.values(), ids=FILTERS)
def test_filter(taint, tolerations, fits):
    reasons, _ = examine("TaintToleration", make_pod(tolerations=tolerations), [make_node(taints=[taint])])
    assert reasons == [[] if fits else ["node(s) had untolerated taint(s)"]]


@pytest.mark.parametrize(
    ("tolerations", "scores"),
    [([], [100, 67, 0]), ([{"key": "a"}], [100, 100, 0]), ([{"operator": "Exists"}], [100, 100, 100])],
)
def test_score_falls_with_each_untolerated_preference(tolerations, scores):
    nodes = [
        make_node(f"n{keys}", taints=[f"{key}:PreferNoSchedule" for key in keys]) for keys in ("", "a", "abc")
    ]
    assert examine("TaintToleration", make_pod(tolerations=tolerations), nodes)[1] == scores


@pytest.mark.parametrize(
    ("tolerations", "reasons"),
    [([], ["node(s) were unschedulable"]), ([{"key": "node.kubernetes.io/unschedulable"}], [])],
)
def test_a_cordon_can_be_tolerated(tolerations, reasons):
    nodes = [make_node("a", unschedulable=True), make_node("b")]
    assert examine("NodeUnschedulable", make_pod(tolerations=tolerations), nodes)[0] == [reasons, []]
