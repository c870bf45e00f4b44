"""What the client does beyond the contract, against the real API server."""

import anyio
import pytest
from structlog.testing import capture_logs

from hostler.cluster.errors import Expired, KindNotServed, Refused, Unavailable
from hostler.cluster.follow import Follower
from hostler.cluster.kubernetes import KubernetesCluster, reading
from hostler.cluster.protocol import Notice
from hostler.objects import KINDS, DeviceTaintRule, Node, Pod, PodGroup, pod_requests, to_document
from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import ControlPlane, wait_until
from tests.contract import unschedulable, watching

EVENTS = "/apis/events.k8s.io/v1/namespaces/default/events"


def failed(pod, note="no room"):
    return Notice(pod, "Warning", "FailedScheduling", "Scheduling", note, "hostler")


async def test_the_server_names_its_version(cluster):
    version = await cluster.server_version()
    assert (version.major, version.minor) == (1, 34)
    assert version.build.startswith("v1.34.")


async def test_every_built_in_kind_can_be_listed(cluster):
    for kind in set(await cluster.may_serve(KINDS.values())) - {DeviceTaintRule}:
        assert (await cluster.list(kind)).resource_version
    with pytest.raises(KindNotServed):
        await cluster.list(PodGroup)
    with pytest.raises(KindNotServed):
        await cluster.watch(PodGroup, "1", None)


async def test_a_list_of_many_pages_is_whole(control_plane, cluster, monkeypatch):
    monkeypatch.setattr(reading, "_PAGE_SIZE", 7)
    names = [f"n{i:02}" for i in range(30)]
    control_plane.create(map(make_node, names))
    assert [node.name for node in (await cluster.list(Node)).items] == names


async def test_a_document_keeps_the_fields_that_we_do_not_model(control_plane, cluster):
    document = to_document(make_pod("web"))
    document["spec"]["hostname"] = "kept"
    await cluster.create(document)
    assert control_plane.kubectl("get", "pod", "web", "-o=jsonpath={.spec.hostname}") == "kept"


async def test_a_bound_pod_stays_while_it_terminates(cluster):
    pod = await cluster.create(make_pod("web", node_name="a"))
    await cluster.delete(Pod, pod.key)
    assert (await cluster.get(Pod, pod.key)).metadata.deletion_timestamp


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_many_bindings_at_once_and_their_events(control_plane, backend):
    control_plane.create(make_pod(f"p{i}") for i in range(100))

    async def bind(cluster, pod):
        await cluster.bind(pod, "a")
        cluster.notify(Notice(pod, "Normal", "Scheduled", "Binding", "bound", "hostler"))

    async def main():
        async with KubernetesCluster.connect(control_plane.kubeconfig, max_bindings=8) as cluster:
            listing = await cluster.list(Pod)
            async with watching(cluster, Pod, listing.resource_version) as take:
                async with anyio.create_task_group() as tasks:
                    for pod in listing.items:
                        tasks.start_soon(bind, cluster, pod)
                return await take(100)

    assert len({e.object.name for e in anyio.run(main, backend=backend) if e.object.spec.node_name}) == 100
    assert len(control_plane.request("GET", EVENTS)["items"]) == 100


async def test_repeated_events_are_a_series_that_kubectl_describes(control_plane, cluster):
    pod = await cluster.create(make_pod("web"))
    for _ in range(3):
        cluster.notify(failed(pod))
        await cluster.flush_events()
    assert "x3 over" in control_plane.kubectl("describe", "pod", "web")
    control_plane.request("DELETE", EVENTS)
    cluster.notify(failed(pod))
    await cluster.flush_events()
    assert [event["series"]["count"] for event in control_plane.request("GET", EVENTS)["items"]] == [4]


async def test_the_longest_name_and_a_long_note_still_make_an_event(control_plane, cluster):
    pod = await cluster.create(make_pod("a" * 235 + "." + "b" * 17))
    cluster.notify(failed(pod, "x" + "é" * 2000))
    await cluster.flush_events()
    assert [event["note"] for event in control_plane.request("GET", EVENTS)["items"]] == [
        "x" + "é" * 509 + " ..."
    ]


async def test_events_and_conditions_have_the_fields_of_kube_schedulers(control_plane):
    plane = control_plane
    plane.start_scheduler()
    plane.create([make_node("a"), make_pod("theirs", cpu=99), make_pod("ours", scheduler_name="hostler")])
    [theirs] = wait_until(lambda: plane.request("GET", EVENTS)["items"])

    def conditions(name):
        return plane.request("GET", f"/api/v1/namespaces/default/pods/{name}")["status"].get("conditions")

    async with KubernetesCluster.connect(plane.kubeconfig) as cluster:
        pod = await cluster.get(Pod, "default/ours")
        await cluster.set_pod_condition(pod, unschedulable())
        cluster.notify(failed(pod))
    ours = plane.request("GET", EVENTS)["items"][0]
    assert (ours["regarding"]["name"], ours.keys()) == ("ours", theirs.keys())
    assert ours["regarding"].keys() == theirs["regarding"].keys()
    assert ours["reportingInstance"] == theirs["reportingInstance"].replace("default-scheduler", "hostler")
    assert conditions("ours")[0].keys() == wait_until(lambda: conditions("theirs"))[0].keys()


async def test_the_guard_stops_writes_but_not_reads_reviews_or_the_lease(control_plane, cluster):
    pod = await cluster.create(make_pod("web"))
    cluster.may_write = lambda: False
    with pytest.raises(Unavailable, match="not allowed"):
        await cluster.bind(pod, "a")
    cluster.notify(failed(pod))
    await cluster.flush_events()
    assert await cluster.get(Pod, pod.key) == pod
    assert control_plane.request("GET", EVENTS)["items"] == []
    review = {"spec": {"token": control_plane.token}}
    answer = await cluster.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review)
    assert answer["status"]["user"]["username"] == "admin"
    election = cluster.election("hostler", "default")
    cluster.may_write = election.holds
    await election.acquire()
    await cluster.bind(pod, "a")


async def test_quantities_that_the_server_takes_and_we_cannot_read(control_plane, cluster):
    documents = [to_document(make_pod("bound", node_name="a")), to_document(make_pod("pending"))]
    for document in documents:
        document["spec"]["containers"][0]["resources"] = {"requests": {"memory": "1e100"}}
    control_plane.create([*documents, make_pod("sound")])
    with capture_logs() as logs:
        bound, pending, sound = (await cluster.list(Pod)).items
    assert [entry["key"] for entry in logs] == [bound.key, pending.key]
    assert pod_requests(bound.spec)["memory"] >= 2**50
    with pytest.raises(Refused, match=r"spec.containers\[0\].resources.requests"):
        await cluster.bind(pending, "a")
    await cluster.bind(sound, "a")


async def test_a_watch_and_writes_outlast_a_restart_of_the_api_server():
    with ControlPlane(flags=["--watch-cache=false"]) as plane:
        async with KubernetesCluster.connect(plane.kubeconfig) as cluster:
            async with watching(cluster, Node, (await cluster.list(Node)).resource_version) as take:
                await cluster.create(make_node("before"))
                assert (await take(1))[0].object.name == "before"
                await anyio.to_thread.run_sync(plane.restart_api_server)
                await cluster.create(make_node("after"))
                assert (await take(1))[0].object.name == "after"

            since = (await cluster.list(Node)).resource_version
            await cluster.delete(Node, "before")
            plane.compact()
            with pytest.raises(Expired):
                await cluster.watch(Node, since, None)


async def test_a_follower_catches_up_with_what_it_missed_during_a_restart(fresh_control_plane):
    plane = fresh_control_plane
    plane.create([make_node("stays"), make_node("goes")])
    send, receive = anyio.create_memory_object_stream(10)
    async with KubernetesCluster.connect(plane.kubeconfig) as cluster, anyio.create_task_group() as tasks:
        with send, receive, anyio.fail_after(90):
            tasks.start_soon(Follower(cluster, Node, send.send).run)
            assert len(await receive.receive()) == 2
            # The event loop stands still here, so the follower sees none of this as it happens.
            plane.restart_api_server()
            plane.request("DELETE", "/api/v1/nodes/goes")
            plane.create([make_node("comes")])
            plane.restart_api_server()
            changes = [(old and old.name, new and new.name) for old, new in await receive.receive()]
            tasks.cancel_scope.cancel()
    assert changes == [("goes", None), (None, "comes")]
