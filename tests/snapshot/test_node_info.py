import pytest

from hostler import NodeInfo, PodInfo, PodNotFound, SnapshotStore
from hostler.testing import make_node, make_pod
from tests.snapshot.samples import claim, piece


def test_a_pod_info_is_a_pod_with_its_claims():
    info = PodInfo(make_pod("a", cpu=1), [claim("gpu")])
    assert (info.key, info.requests, info.claims) == ("default/a", {"cpu": 1000}, (claim("gpu"),))


def test_replicas_share_a_template_and_others_do_not():
    one, replica, other = (PodInfo(make_pod(name, cpu=cpu)) for name, cpu in [("a", 1), ("b", 1), ("c", 2)])
    assert one.template is replica.template is not other.template


def test_it_is_built_from_a_node_with_pods_and_slices():
    info = NodeInfo(make_node("n"), [make_pod("a", cpu=1), make_pod("b", cpu="500m")], [piece("s", "n")])
    assert [pod.name for pod in info.pods] == ["a", "b"]
    assert (info.name, info.requested, info.free("cpu"), info.free("pods")) == ("n", {"cpu": 1500}, 2500, 108)
    assert info.slices == (piece("s", "n"),)


def test_the_node_may_come_later_and_be_replaced():
    info = NodeInfo(pods=[make_pod(cpu=1)])
    assert (info.node, info.slices, info.free("cpu")) == (None, (), -1000)
    for cpu in 2, 8:
        info.set_node(node := make_node("n", cpu=cpu))
        assert (info.node, info.free("cpu")) == (node, cpu * 1000 - 1000)


def test_removing_a_pod_gives_back_what_it_took_when_added():
    info = NodeInfo(make_node(), [make_pod("a", cpu=1)])
    info.remove_pod(make_pod("a", cpu=3))
    assert (list(info.pods), info.requested) == ([], {})


def test_an_absent_pod_cannot_be_removed_nor_a_present_one_added():
    info = NodeInfo(make_node(), [make_pod("a", cpu=1)])
    with pytest.raises(PodNotFound, match="default/b"):
        info.remove_pod(make_pod("b"))
    with pytest.raises(ValueError, match="default/a"):
        info.add_pod(make_pod("a", cpu=1))
    assert info.requested == {"cpu": 1000}


def test_a_deep_copy_shares_nothing_that_can_change():
    info = NodeInfo(make_node("n"), [make_pod("a", cpu=1)], [piece("s", "n")])
    copy = info.deep_copy()
    info.add_pod(make_pod("b", cpu=1))
    info.set_node(make_node("n", cpu=64))
    assert ([pod.name for pod in copy.pods], copy.free("cpu"), copy.slices) == (["a"], 3000, info.slices)


def test_plugins_get_views_that_cannot_be_changed():
    view = SnapshotStore([make_node("n"), make_pod(cpu=1, node_name="n")]).view
    node = view.node("n")
    assert not any(hasattr(node, name) for name in ("add_pod", "remove_pod", "set_node"))
    assert not any(hasattr(view, name) for name in ("put", "place", "fork"))
    for mapping in node.requested, node.allocatable, node.labels, next(iter(node.pods)).requests:
        with pytest.raises(TypeError):
            mapping["cpu"] = 0
    with pytest.raises(ValueError, match="read-only"):
        view.nodes.free("cpu")[0] = 0
