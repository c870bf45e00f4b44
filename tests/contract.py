"""What every `Cluster` must do. Subclass it where the fixture `cluster` is an empty one."""

from contextlib import asynccontextmanager

import anyio
import pytest

from hostler.cluster.errors import Conflict, KindNotServed, NotFound, Refused
from hostler.objects import Condition, Node, Pod, to_document
from hostler.testing import make_node, make_pod

LONG_AGO = "2020-01-01T00:00:00Z"


def unschedulable(message="no room", **fields):
    return Condition("PodScheduled", "False", "Unschedulable", message, **fields)


@asynccontextmanager
async def watching(cluster, kind, since):
    """Yields a function that waits for the next so many events."""
    send, receive = anyio.create_memory_object_stream(10_000)

    async def deliver(events):
        for event in events:
            send.send_nowait(event)

    async def take(count):
        with anyio.fail_after(60):
            return [await receive.receive() for _ in range(count)]

    with send, receive:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cluster.watch, kind, since, deliver)
            yield take
            tasks.cancel_scope.cancel()


ON_ONE_POD = {
    "bind": lambda cluster, pod: cluster.bind(pod, "a"),
    "condition": lambda cluster, pod: cluster.set_pod_condition(pod, unschedulable()),
    "delete": lambda cluster, pod: cluster.delete(Pod, pod.key, uid=pod.metadata.uid),
    "patch": lambda cluster, pod: cluster.patch(Pod, pod.key, {"metadata": {"uid": pod.metadata.uid}}),
    "patch status": lambda cluster, pod: cluster.patch(
        Pod, pod.key, {"metadata": {"uid": pod.metadata.uid}}, status=True
    ),
}


class ClusterContract:
    async def test_a_new_object_gets_an_identity_and_a_namespace(self, cluster):
        document = to_document(make_pod("web"))
        del document["metadata"]["namespace"]
        pod = await cluster.create(document)
        assert pod.metadata.namespace == "default"
        assert all((pod.metadata.uid, pod.metadata.resource_version, pod.metadata.creation_timestamp))
        assert pod.status.phase == "Pending"
        assert await cluster.get(Pod, "default/web") == pod

    async def test_a_name_can_be_generated(self, cluster):
        pods = [await cluster.create(make_pod("", metadata={"generateName": "web-"})) for _ in range(2)]
        assert len({pod.name for pod in pods if pod.name.startswith("web-")}) == 2

    @pytest.mark.parametrize(
        ("second", "error"),
        [
            pytest.param(make_pod("web"), Conflict, id="name taken"),
            pytest.param(make_pod(""), Refused, id="no name"),
            pytest.param({**to_document(make_pod("b")), "spec": {"containers": 3}}, Refused, id="malformed"),
            pytest.param({"kind": "Gadget", "metadata": {"name": "b"}}, KindNotServed, id="unknown kind"),
        ],
    )
    async def test_a_refused_creation_changes_nothing(self, cluster, second, error):
        first = await cluster.create(make_pod("web"))
        with pytest.raises(error):
            await cluster.create(second)
        assert (await cluster.list(Pod)).items == [first]

    @pytest.mark.parametrize("key", ["default/other", "default/", "default/..", "web", "default/web?x"])
    async def test_an_odd_key_names_nothing(self, cluster, key):
        pod = await cluster.create(make_pod("web"))
        with pytest.raises(NotFound):
            await cluster.get(Pod, key)
        with pytest.raises(NotFound):
            await cluster.delete(Pod, key)
        assert await cluster.get(Pod, pod.key) == pod

    @pytest.mark.parametrize("write", ON_ONE_POD.values(), ids=ON_ONE_POD)
    async def test_a_write_never_reaches_a_successor_of_the_same_name(self, cluster, write):
        old = await cluster.create(make_pod("web"))
        await cluster.delete(Pod, old.key)
        with pytest.raises(NotFound):
            await write(cluster, old)
        new = await cluster.create(make_pod("web"))
        with pytest.raises(Conflict):
            await write(cluster, old)
        assert await cluster.get(Pod, new.key) == new

    async def test_a_patch_merges_and_null_removes(self, cluster):
        await cluster.create(make_pod("web", labels={"keep": "1", "drop": "1"}))
        pod = await cluster.patch(Pod, "default/web", {"metadata": {"labels": {"drop": None, "add": "1"}}})
        assert pod.metadata.labels == {"keep": "1", "add": "1"}
        assert await cluster.get(Pod, pod.key) == pod

    async def test_a_resource_version_is_a_precondition(self, cluster):
        node = await cluster.create(make_node("a"))
        same = {"metadata": {"resourceVersion": node.metadata.resource_version}}
        assert (await cluster.patch(Node, "a", {**same, "spec": {"unschedulable": True}})).spec.unschedulable
        with pytest.raises(Conflict):
            await cluster.patch(Node, "a", {**same, "spec": {"unschedulable": False}})

    @pytest.mark.parametrize("status", [False, True])
    async def test_spec_and_status_are_patched_apart(self, cluster, status):
        await cluster.create(make_pod("web", scheduling_gates=[{"name": "wait"}]))
        changes = {"spec": {"schedulingGates": None}, "status": {"nominatedNodeName": "a"}}
        pod = await cluster.patch(Pod, "default/web", changes, status=status)
        assert (bool(pod.spec.scheduling_gates), bool(pod.status.nominated_node_name)) == (status, status)

    async def test_a_pod_is_bound_once(self, cluster):
        pod = await cluster.create(make_pod("web"))
        await cluster.set_pod_condition(pod, unschedulable())
        await cluster.bind(pod, "a")
        for node_name in "ab":
            with pytest.raises(Conflict, match='already assigned to node "a"'):
                await cluster.bind(pod, node_name)
        bound = await cluster.get(Pod, pod.key)
        scheduled = bound.status.condition("PodScheduled")
        assert (bound.spec.node_name, scheduled.status, scheduled.message) == ("a", "True", "")

    async def test_a_gated_pod_is_not_bound(self, cluster):
        pod = await cluster.create(make_pod("web", scheduling_gates=[{"name": "wait"}]))
        with pytest.raises(Conflict, match="schedulingGates"):
            await cluster.bind(pod, "a")

    async def test_a_condition_keeps_its_time_until_its_status_changes(self, cluster):
        pod = await cluster.create(make_pod("web"))

        async def after(condition):
            await cluster.set_pod_condition(await cluster.get(Pod, pod.key), condition)
            return (await cluster.get(Pod, pod.key)).status.condition(condition.type)

        first = unschedulable(last_transition_time=LONG_AGO)
        assert await after(first) == first
        assert (await after(Condition("DisruptionTarget", "True"))).last_transition_time
        assert await after(unschedulable("still")) == unschedulable("still", last_transition_time=LONG_AGO)
        changed = await after(Condition("PodScheduled", "Unknown"))
        assert (changed.reason, changed.message) == ("", "")
        assert changed.last_transition_time not in ("", LONG_AGO)
        assert (await cluster.get(Pod, pod.key)).status.condition("DisruptionTarget")

    async def test_a_nomination_is_set_left_and_cleared(self, cluster):
        pod = await cluster.create(make_pod("web"))
        for given, expected in [("a", "a"), (None, "a"), ("b", "b"), ("", "")]:
            await cluster.set_pod_condition(pod, unschedulable(), nominated_node_name=given)
            assert (await cluster.get(Pod, pod.key)).status.nominated_node_name == expected

    async def test_a_bound_pod_goes_at_once_without_a_grace_period(self, cluster):
        pod = await cluster.create(make_pod("web", node_name="a"))
        await cluster.delete(Pod, pod.key, uid=pod.metadata.uid, grace_period_s=0)
        assert (await cluster.list(Pod)).items == []

    async def test_a_watch_takes_up_where_the_list_left_off(self, cluster):
        await cluster.create(make_node("before"))
        listing = await cluster.list(Node)
        assert [node.name for node in listing.items] == ["before"]
        created = await cluster.create(make_node("a"))
        async with watching(cluster, Node, listing.resource_version) as take:
            await cluster.create(make_pod("another-kind"))
            cordoned = await cluster.patch(Node, "a", {"spec": {"unschedulable": True}})
            await cluster.delete(Node, "a")
            added, changed, gone = await take(3)
        assert [event.deleted for event in (added, changed, gone)] == [False, False, True]
        assert (added.object, changed.object) == (created, cordoned)
        assert (gone.object.metadata.uid, gone.object.spec) == (created.metadata.uid, cordoned.spec)
