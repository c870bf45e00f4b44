"""``Gt`` and ``Lt`` tolerations are read, though no pod that has one is scheduled."""

import pytest

from hostler import InputError
from hostler.objects import Taint, Toleration, to_document
from hostler.planning import simulate
from hostler.testing import make_node, make_pod
from hostler.testing.virtual_time import run_virtually
from tests.planning.plans import read
from tests.plugins.dynamic_resources.builders import asks, make_claim, want


def above(value):
    return [{"key": "sla", "operator": "Gt", "value": value}]


@pytest.mark.parametrize("uid", ["", "dumped"])
def test_only_the_pod_that_compares_stays_pending(uid):
    pods = make_pod("gt", tolerations=above("1"), metadata={"uid": uid}), make_pod("plain")
    objects = read(*map(to_document, (make_node("n"), *pods)))
    result = run_virtually(lambda: simulate(objects))
    assert [each.pod for each in result.placed] == ["default/plain"]
    assert "spec.tolerations[0].operator: Gt" in result.pending[0].message


@pytest.mark.parametrize(
    ("obj", "error"),
    [
        (make_pod(tolerations=above("01")), "value: must be a 64-bit integer"),
        (make_claim("c", asks(want(tolerations=above("1")))), "operator: must be Equal or Exists"),
    ],
)
def test_what_no_api_server_accepts_is_refused(obj, error):
    with pytest.raises(InputError, match=error):
        read(to_document(obj))


@pytest.mark.parametrize(
    ("operator", "value", "is_tolerated"),
    [("Gt", "10", True), ("Gt", "9", False), ("Lt", "-1", True), ("Lt", "9", False), ("Gt", "high", False)],
)
def test_a_running_pod_stays_under_a_taint_that_it_tolerates(operator, value, is_tolerated):
    taint = Taint("sla", value=value, effect="NoExecute")
    assert Toleration("sla", operator, "9").tolerates(taint) == is_tolerated
