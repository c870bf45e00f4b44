import pytest

from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import container, examine


def listening(port=80, restart_policy="", **fields):
    return [
        container(ports=[{"containerPort": 80, "hostPort": port, **fields}], restart_policy=restart_policy)
    ]


CASES = {
    "the same port": ({"containers": listening()}, listening(), True),
    "another port": ({"containers": listening()}, listening(81), False),
    "no host port": ({"containers": listening(0)}, listening(0), False),
    "another protocol": ({"containers": listening()}, listening(protocol="UDP"), False),
    "another address": ({"containers": listening(hostIP="10.0.0.1")}, listening(hostIP="10.0.0.2"), False),
    "all addresses are taken": ({"containers": listening()}, listening(hostIP="10.0.0.1"), True),
    "all addresses are wanted": ({"containers": listening(hostIP="10.0.0.1")}, listening(), True),
    "0.0.0.0 is all": ({"containers": listening(hostIP="10.0.0.1")}, listening(hostIP="0.0.0.0"), True),
    "one address twice": ({"containers": listening(hostIP="10.0.0.1")}, listening(hostIP="10.0.0.1"), True),
    "TCP is the default": ({"containers": listening(protocol="TCP")}, listening(), True),
    "a sidecar's port": ({"init_containers": listening(restart_policy="Always")}, listening(), True),
    "an init container's port": ({"init_containers": listening()}, listening(), False),
}


@pytest.mark.parametrize(("placed", "wanted", "clash"), CASES.values(), ids=CASES)
def test_filter(placed, wanted, clash):
    objects = [make_node("a"), make_node("b"), make_pod("old", node_name="a", **placed)]
    reasons, _ = examine("NodePorts", make_pod(containers=wanted), objects)
    assert reasons == [["node(s) didn't have free ports for the requested pod ports"] * clash, []]
