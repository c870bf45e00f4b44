import pytest
from msgspec.structs import replace

from hostler import PodInfo, SnapshotStore
from hostler.objects import ResourceClaim
from hostler.scheduling.updates import Gone, Released, Updates, Watched, Written
from hostler.snapshot.placement import Placement
from hostler.testing import make_node, make_pod
from tests.snapshot.samples import claim

POD = PodInfo(make_pod(cpu=1))


def apply(store, *updates):
    waiting = Updates()
    waiting.extend(updates)
    return waiting.apply(store, 100)


def versioned(obj, version):
    return replace(obj, metadata=replace(obj.metadata, resource_version=str(version)))


def test_the_buffer_keeps_one_update_for_each_object():
    waiting, store = Updates(), SnapshotStore()
    for cpu in range(1, 1001):
        waiting.extend([Watched(make_node("n", cpu=cpu)), Placement(POD, "n"), Gone(POD.uid)])
    assert len(waiting) == 2
    waiting.apply(store, 100)
    assert store.nodes.free("cpu").tolist() == [1_000_000]


@pytest.mark.parametrize(("attempt", "stays"), [(2, True), (0, True), (1, False)])
def test_a_release_erases_only_its_own_attempt(attempt, stays):
    store = SnapshotStore()
    store.place(Placement(POD, "n", attempt))
    applied = apply(store, Released(POD.uid, 1))
    assert (store.placement(POD.uid) is not None, not applied.released) == (stays, stays)


def test_one_release_frees_the_node_and_all_that_the_pod_held():
    store = SnapshotStore([make_node("n"), claim("c")])
    store.place(Placement(POD, "n", 1, (claim("c", device="x"),)))
    apply(store, Released(POD.uid, 1))
    assert (store.node("n").requested, store.get(ResourceClaim, "default/c")) == ({}, claim("c"))


def test_a_late_watch_does_not_undo_our_own_write():
    store, written = SnapshotStore([versioned(claim("c"), 8)]), versioned(claim("c", device="x"), 10)
    apply(store, Written(written))
    apply(store, Watched(versioned(claim("c"), 9)))
    assert store.get(ResourceClaim, "default/c") == written


def test_a_heartbeat_wakes_nobody():
    store = SnapshotStore([versioned(make_node(), 1)])
    assert apply(store, Watched(versioned(make_node(), 2))).changes == []


def test_the_deletion_of_a_held_object_tells_of_the_version_that_was_held():
    store, held = SnapshotStore([free := claim("c")]), versioned(claim("c"), 7)
    store.place(Placement(POD, "n", held=(held,)))
    [change] = apply(store, Watched(free, deleted=True)).changes
    assert (change.event, change.old, change.new) == (ResourceClaim, held, None)
