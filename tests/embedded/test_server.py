import time

import pytest
import trio
import trio.testing

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import Conflict, Expired, KindNotServed, NotFound, Refused
from hostler.cluster.follow import Follower
from hostler.cluster.protocol import Notice
from hostler.objects import Condition, Node, Pod, to_document
from hostler.objects.times import timestamp_of
from hostler.testing import make_node, make_pod

KEY = "default/pod"
DUMPED = make_pod(
    "old",
    node_name="a",
    metadata={"uid": "u", "creationTimestamp": "2031-05-01T00:00:00Z"},
    status={"phase": "Running", "startTime": "2031-05-01T00:00:59Z"},
)


def with_pod(pod=None, **options):
    cluster = EmbeddedCluster([pod or make_pod()], **options)
    return cluster, cluster.objects(Pod)[0]


def test_two_runs_on_one_input_hold_the_same_objects():
    objects = [make_node(), make_pod("a"), make_pod("b"), DUMPED]
    held = EmbeddedCluster(objects, offline=True).objects()
    assert held == EmbeddedCluster(objects, offline=True).objects()
    assert len({obj.metadata.uid for obj in held}) == 4
    assert sorted(int(obj.metadata.resource_version) for obj in held) == [1, 2, 3, 4]


async def test_outside_an_offline_run_time_stamps_follow_the_clock():
    before = timestamp_of(int(time.time()))
    cluster = EmbeddedCluster([make_pod(), DUMPED])
    await cluster.bind(make_pod(), "a")
    new = cluster.objects(Pod)[0]
    assert (
        before <= new.metadata.creation_timestamp <= new.status.start_time <= timestamp_of(int(time.time()))
    )


async def test_what_an_offline_run_makes_is_younger_than_its_input():
    cluster = EmbeddedCluster([make_pod(), DUMPED], offline=True)
    await cluster.bind(make_pod(), "a")
    new, old = cluster.objects(Pod)
    assert new.metadata.creation_timestamp == new.status.start_time == "2031-05-01T00:01:00Z"
    assert (old.metadata.uid, old.spec, old.status) == ("u", DUMPED.spec, DUMPED.status)


@pytest.mark.parametrize(("instant", "phase"), [(True, "Running"), (False, "Pending")])
async def test_binding(instant, phase):
    cluster, pod = with_pod(instant_pods=instant)
    await cluster.set_pod_condition(pod, Condition("PodScheduled", "False"), nominated_node_name="b")
    await cluster.bind(pod, "a")
    bound = await cluster.get(Pod, KEY)
    assert (bound.spec.node_name, bound.status.phase, bound.ready) == ("a", phase, instant)
    assert (bound.status.condition("PodScheduled").status, bound.status.nominated_node_name) == ("True", "")


@pytest.mark.parametrize(
    ("held", "error", "text"),
    [
        pytest.param(make_pod("other"), NotFound, "not found", id="deleted"),
        pytest.param(make_pod(), Conflict, "uid", id="recreated"),
        pytest.param(make_pod(metadata={"uid": "u"}, node_name="b"), Conflict, "already", id="bound"),
        pytest.param(
            make_pod(metadata={"uid": "u"}, scheduling_gates=[{"name": "g"}]), Conflict, "Gates", id="gated"
        ),
        pytest.param(
            make_pod(metadata={"uid": "u", "deletionTimestamp": "2030-01-01T00:00:00Z"}),
            Conflict,
            "being deleted",
            id="terminating",
        ),
    ],
)
async def test_a_binding_that_fails_changes_nothing(held, error, text):
    cluster, before = with_pod(held)
    with pytest.raises(error, match=text):
        await cluster.bind(make_pod(metadata={"uid": "u"}), "a")
    assert cluster.objects() == [before]


async def test_status_is_patched_apart_from_the_rest():
    cluster, _ = with_pod(make_pod(labels={"a": "1", "b": "2"}))
    changes = {"metadata": {"labels": {"a": None, "c": "3"}}, "status": {"phase": "Failed"}}
    pod = await cluster.patch(Pod, KEY, changes)
    assert (pod.metadata.labels, pod.status.phase) == ({"b": "2", "c": "3"}, "Pending")
    pod = await cluster.patch(Pod, KEY, {**changes, "metadata": {"labels": None}}, status=True)
    assert (pod.metadata.labels, pod.status.phase) == ({"b": "2", "c": "3"}, "Failed")
    assert await cluster.patch(Pod, KEY, changes) is pod


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        pytest.param({"metadata": {"uid": "other"}}, Conflict, id="another uid"),
        pytest.param({"metadata": {"resourceVersion": "9"}}, Conflict, id="another version"),
        pytest.param({"metadata": {"name": "other"}}, Refused, id="rename"),
        pytest.param({"spec": {"nodeName": "a"}}, Refused, id="node"),
        pytest.param({"spec": {"schedulingGates": [{"name": "g"}]}}, Refused, id="new gate"),
        pytest.param({"spec": {"containers": 3}}, Refused, id="wrong type"),
    ],
)
async def test_a_patch_that_fails_changes_nothing(changes, error):
    cluster, before = with_pod()
    with pytest.raises(error):
        await cluster.patch(Pod, KEY, changes)
    assert cluster.objects() == [before]


async def test_creating():
    cluster = EmbeddedCluster()
    assert (await cluster.create(to_document(make_pod()))).status.phase == "Pending"
    generated = {"kind": "Node", "metadata": {"generateName": "n-"}}
    assert (await cluster.create(generated)).name != (await cluster.create(generated)).name
    for obj, error in [
        (make_pod(), Conflict),
        ({"kind": "Widget"}, KindNotServed),
        ({"kind": "Node"}, Refused),
        ({"kind": "Node", "spec": 1}, Refused),
    ]:
        with pytest.raises(error):
            await cluster.create(obj)


async def test_without_instant_pods_a_bound_pod_terminates_first():
    cluster, pod = with_pod(make_pod(node_name="a"), instant_pods=False)
    with pytest.raises(Conflict):
        await cluster.delete(Pod, KEY, uid="other")
    await cluster.delete(Pod, KEY, uid=pod.metadata.uid)
    assert (await cluster.get(Pod, KEY)).metadata.deletion_timestamp
    await cluster.delete(Pod, KEY, grace_period_s=0)
    assert cluster.objects() == []


async def test_a_watch_gets_each_later_change_of_its_kind_in_batches(nursery):
    cluster, pod = with_pod()
    batches = []

    async def deliver(events):
        batches.append([(each.object.metadata.resource_version, each.deleted) for each in events])

    nursery.start_soon(cluster.watch, Pod, (await cluster.list(Pod)).resource_version, deliver)
    await cluster.bind(pod, "a")
    await trio.testing.wait_all_tasks_blocked()
    cluster.add([make_node(), make_pod()])
    cluster.remove(pod)
    await trio.testing.wait_all_tasks_blocked()
    assert batches == [[("2", False)], [("4", True), ("5", False), ("6", True)]]


async def test_a_watch_from_too_long_ago_expires():
    cluster = EmbeddedCluster([make_node(f"n{i}") for i in range(5)], history_size=2)
    with pytest.raises(Expired):
        await cluster.watch(Node, "1", None)


async def test_a_follower_that_falls_behind_catches_up(nursery):
    cluster = EmbeddedCluster(history_size=2)
    seen = []

    async def deliver(transitions):
        seen.extend(new.name for _, new in transitions)

    nursery.start_soon(Follower(cluster, Node, deliver).run)
    await trio.testing.wait_all_tasks_blocked()
    cluster.add(make_node(f"n{i}") for i in range(9))
    await trio.testing.wait_all_tasks_blocked()
    assert seen == [f"n{i}" for i in range(9)]


def test_only_the_latest_notices_are_kept():
    cluster, pod = with_pod()
    for count in range(1500):
        cluster.notify(Notice(pod, "Normal", "Scheduled", "Binding", str(count), "hostler"))
    assert (len(cluster.notices), cluster.notices[-1].note) == (1000, "1499")
