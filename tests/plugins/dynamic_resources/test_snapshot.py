"""The snapshot's operations keep claims right."""

import pytest

from hostler import ClusterSnapshot, FilterFailed, NodeInfo, PodInfo
from hostler.objects import ResourceClaim
from hostler.testing import make_node
from tests.plugins.dynamic_resources.builders import (
    allocated_on,
    asks,
    devices,
    given,
    make_claim,
    make_class,
    make_slice,
    user,
    want,
)


@pytest.fixture
def snapshot():
    nodes = [obj for name in "ab" for obj in (make_node(name), make_slice(name, devices(1)))]
    return ClusterSnapshot([*nodes, make_class(), make_claim("x"), make_claim("y")])


def state(snapshot, name):
    """The pool that the claim has a device of, and its consumers."""
    status = snapshot.get(ResourceClaim, f"default/{name}").status
    pool = status.allocation and status.allocation.devices.results[0].pool
    return pool, [consumer.name for consumer in status.reserved_for]


def owning(name, uid="", **keywords):
    owner = {"kind": "Pod", "name": name, "uid": uid, "controller": True}
    return PodInfo(user(name, metadata={"uid": uid}), [make_claim(name, ownerReferences=[owner], **keywords)])


def is_free(snapshot, node):
    try:
        snapshot.check_predicates(owning("probe"), node)
    except FilterFailed:
        return False
    return True


def test_scheduling_takes_the_device_and_unscheduling_frees_it(snapshot):
    snapshot.schedule_pod(user("x"), "a")
    assert (state(snapshot, "x"), is_free(snapshot, "a")) == (("a", ["x"]), False)
    snapshot.unschedule_pod("default", "x", "a")
    assert (state(snapshot, "x"), is_free(snapshot, "a")) == ((None, []), True)
    snapshot.schedule_pod(user("x"), "b")
    assert state(snapshot, "x") == ("b", ["x"])


def test_a_shared_claim_lasts_until_its_last_pod_goes(snapshot):
    snapshot.schedule_pod(user("one", "x"), "a")
    with pytest.raises(FilterFailed, match="resourceclaim not available on the node"):
        snapshot.schedule_pod(user("two", "x"), "b")
    assert snapshot.schedule_pod_on_any_node_matching(user("two", "x")) == "a"
    snapshot.force_remove_pod("default", "one", "a")
    assert state(snapshot, "x") == ("a", ["two"])
    snapshot.unschedule_pod("default", "two", "a")
    assert state(snapshot, "x") == (None, [])


def test_checking_and_failing_change_nothing(snapshot):
    before = dict(snapshot.all(ResourceClaim))
    snapshot.check_predicates(owning("new"), "a")
    with pytest.raises(FilterFailed):
        snapshot.schedule_pod(user("both", "x", "y"), "a")
    with pytest.raises(FilterFailed):
        snapshot.schedule_pod(PodInfo(user("big"), [make_claim("big", asks(want(2)))]), "a")
    assert (snapshot.all(ResourceClaim), is_free(snapshot, "a")) == (before, True)


def test_a_claim_named_twice_is_allocated_once(snapshot):
    snapshot.schedule_pod(user("p", "x", "x"), "a")
    assert state(snapshot, "x") == ("a", ["p"])


def test_forks_nest(snapshot):
    snapshot.schedule_pod(user("x"), "a")
    with snapshot.forked():
        with snapshot.forked() as inner:
            snapshot.unschedule_pod("default", "x", "a")
            snapshot.schedule_pod(user("y"), "b")
            inner.commit()
        assert (is_free(snapshot, "a"), is_free(snapshot, "b")) == (True, False)
    assert (is_free(snapshot, "a"), is_free(snapshot, "b")) == (False, True)
    assert (state(snapshot, "x"), state(snapshot, "y")) == (("a", ["x"]), (None, []))


def test_removal_drops_owned_claims_and_unscheduling_keeps_them(snapshot):
    for name in "ab":
        snapshot.schedule_pod(owning(name), name)
    snapshot.force_remove_pod("default", "a", "a")
    snapshot.unschedule_pod("default", "b", "b")
    assert (snapshot.get(ResourceClaim, "default/a"), state(snapshot, "b")) == (None, (None, []))
    assert is_free(snapshot, "a")


def test_a_node_leaves_and_returns_with_its_slices_and_claims(snapshot):
    snapshot.schedule_pod(owning("p"), "a")
    info = snapshot.get_node_info("a")
    snapshot.remove_node_info("a")
    assert snapshot.get(ResourceClaim, "default/p") is None
    snapshot.add_node_info(info)
    assert (state(snapshot, "p"), is_free(snapshot, "a")) == (("a", ["p"]), False)


def test_a_node_returns_with_the_allocation_of_a_shared_claim(snapshot):
    snapshot.schedule_pod(user("x"), "a")
    info = snapshot.get_node_info("a")
    snapshot.remove_node_info("a")
    assert state(snapshot, "x") == (None, [])
    snapshot.add_node_info(info)
    assert (state(snapshot, "x"), is_free(snapshot, "a")) == (("a", ["x"]), False)


@pytest.mark.parametrize(("add", "after"), [("schedule_pod", ("b", ["p"])), ("force_add_pod", (None, []))])
def test_a_pod_read_from_one_node_leaves_its_allocation_behind(snapshot, add, after):
    snapshot.schedule_pod(owning("p"), "a")
    (pod,) = snapshot.get_node_info("a").pods
    snapshot.unschedule_pod("default", "p", "a")
    getattr(snapshot, add)(pod, "b")
    assert state(snapshot, "p") == after


def test_a_new_node_brings_allocated_claims(snapshot):
    pod = owning("p", status=allocated_on("c"))
    snapshot.add_node_info(NodeInfo(make_node("c"), [pod], [make_slice("c", devices(2))]))
    snapshot.schedule_pod(user("x"), "c")
    assert (state(snapshot, "p"), given(snapshot.get(ResourceClaim, "default/x"))) == (("c", ["p"]), "d1")


def test_new_contents_replace_the_devices_too(snapshot):
    snapshot.schedule_pod(user("x"), "a")
    snapshot.set_cluster_state(
        [make_node("a"), make_node("b")], [], [make_class(), make_slice("a", devices(1))]
    )
    assert (is_free(snapshot, "a"), is_free(snapshot, "b")) == (True, False)
