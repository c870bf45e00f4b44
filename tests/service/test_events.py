"""What a program that runs pods hears from the service, and what its reports do."""

import anyio
import pytest

from hostler import (
    Conflict,
    DurableCluster,
    EmbeddedCluster,
    Expired,
    PodBound,
    PodEvicted,
    PodFinished,
    PodLost,
    PodUnschedulable,
)
from hostler.objects import Node, Pod, ResourceClaim, to_document
from hostler.service.pod_states import PodStates
from hostler.testing import make_node, make_pod
from tests.plugins.dynamic_resources.builders import devices, given, make_claim, make_class, make_slice, user
from tests.service.desk import serving


def one_gpu():
    return [make_node("a"), make_class(), make_slice("a", devices(1)), *map(make_claim, ["first", "second"])]


async def heard(events, seconds=5):
    found = []
    with anyio.move_on_after(seconds):
        async for event in events:
            found.append(event)
    return found


def outline(events):
    return [(type(event), event.pod.name) for event in events]


async def listed(desk):
    return outline((await desk.service.list_pods()).events)


async def test_a_device_goes_to_the_next_pod_when_its_user_finishes(virtual_time):
    async with serving(one_gpu(), kubelet=False) as desk:
        service, events = desk.service, desk.service.events()
        await desk.cluster.create(user("first"))
        [bound] = await heard(events)
        assert (bound.node_name, [(each.pool, each.device) for each in bound.devices]) == ("a", [("a", "d0")])
        assert bound.pod.status.phase == "Pending"

        await service.report_started(bound.pod)
        await desk.cluster.create(user("second"))
        [waiting] = await heard(events, 600)
        assert (type(waiting), "cannot allocate all claims" in waiting.message) == (PodUnschedulable, True)
        assert (await desk.cluster.get(Pod, "default/first")).status.phase == "Running"

        await service.report_finished(bound.pod, succeeded=False)
        finished, bound = later = await heard(events, 20)
        assert outline(later) == [(PodFinished, "first"), (PodBound, "second")]
        assert (finished.succeeded, bound.devices[0].device) == (False, "d0")


async def test_devices_of_a_pod_that_ended_while_the_service_was_down_come_free(virtual_time):
    cluster = EmbeddedCluster([*one_gpu(), user("first")])
    async with serving(cluster=cluster, kubelet=False) as desk:
        await anyio.sleep(1)
    assert given(await cluster.get(ResourceClaim, "default/first")) == "d0"
    await desk.service.report_finished(await cluster.get(Pod, "default/first"))
    async with serving(cluster=cluster, kubelet=False):
        await anyio.sleep(1)
        assert given(await cluster.get(ResourceClaim, "default/first")) is None


async def test_the_youngest_pod_is_preempted_and_its_room_is_free_only_once_it_has_stopped(virtual_time):
    async with serving([make_node("a", cpu=3)], kubelet=False) as desk:
        events = desk.service.events()
        for name in "oldest", "aged", "new":
            await desk.cluster.create(make_pod(name, cpu=1))
            await desk.service.report_started((await anext(events)).pod)
            await anyio.sleep(60)
        await desk.cluster.create(make_pod("urgent", cpu=1, priority_class_name="system-node-critical"))
        found = await heard(events, 600)
        [victim] = [event for event in found if type(event) is not PodUnschedulable]
        assert (type(victim), victim.pod.name, victim.reason) == (PodEvicted, "new", "PreemptionByScheduler")

        await desk.service.report_stopped(victim.pod)
        assert outline(await heard(events, 20)) == [(PodBound, "urgent")]


async def test_the_pods_of_a_deleted_node_are_lost_once_and_a_deleted_pod_is_evicted(virtual_time):
    async with serving([make_node("a"), make_pod("kept"), make_pod("cancelled")], kubelet=False) as desk:
        await anyio.sleep(1)
        events = desk.service.events()
        await desk.cluster.delete(Pod, "default/cancelled")
        [evicted] = await heard(events)
        assert (type(evicted), evicted.reason) == (PodEvicted, "Deleted")
        await desk.cluster.delete(Node, "a")
        [lost] = await heard(events, 0.1)
        assert (type(lost), lost.pod.name, await heard(events, 600)) == (PodLost, "kept", [])
        assert await listed(desk) == [(PodLost, "kept"), (PodEvicted, "cancelled")]
        await desk.service.report_stopped(lost.pod)
        assert ([pod.name for pod in desk.cluster.objects(Pod)], await heard(events)) == (["cancelled"], [])


@pytest.mark.parametrize("kubelet", [False, True])
async def test_a_node_that_is_replaced_keeps_its_pods(virtual_time, kubelet):
    async with serving([make_node("a"), make_pod("job", node_name="a")], kubelet=kubelet) as desk:
        events = desk.service.events()
        desk.cluster.add([make_node("a", labels={"rack": "2"})])
        assert (await heard(events, 600), await listed(desk)) == ([], [(PodBound, "job")])


@pytest.mark.parametrize("how", ["deleted", "unreachable", "deleted while the service is down"])
async def test_a_lost_pod_stays_lost_when_its_node_returns_and_after_a_restart(virtual_time, tmp_path, how):
    objects = [make_node("a"), make_pod("job", node_name="a"), make_pod("done", node_name="a")]
    taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}
    with DurableCluster(tmp_path / "state.db", objects, instant_pods=False) as cluster:
        async with serving(cluster=cluster, kubelet=False) as desk:
            await desk.service.report_finished(objects[2])
            if how == "deleted":
                await cluster.delete(Node, "a")
            elif how == "unreachable":
                await cluster.patch(Node, "a", {"spec": {"taints": [taint]}})
            await anyio.sleep(600)
        if how.endswith("down"):
            await cluster.delete(Node, "a")
        async with serving(cluster=cluster, kubelet=False) as desk:
            cluster.add([make_node("a")])
    with DurableCluster(tmp_path / "state.db") as cluster:
        async with serving(cluster=cluster, kubelet=False) as desk:
            await anyio.sleep(600)
            assert await listed(desk) == [(PodLost, "job"), (PodFinished, "done")]


async def test_with_the_stand_in_kubelet_a_pod_is_lost_only_when_it_is_removed(virtual_time):
    async with serving([make_node("a"), make_pod("job", node_name="a")]) as desk:
        events = desk.service.events()
        await desk.cluster.delete(Node, "a")
        assert (await heard(events, 39), await listed(desk)) == ([], [(PodBound, "job")])
        assert (outline(await heard(events, 2)), await listed(desk)) == ([(PodLost, "job")], [])


async def test_a_pod_that_kube_controller_manager_fails_with_its_node_is_lost(virtual_time):
    async with serving([make_node("a"), make_pod("job", node_name="a")]) as desk:
        events = desk.service.events()
        cause = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}
        failed = {"status": {"phase": "Failed", "conditions": [cause]}}
        await desk.cluster.patch(Pod, "default/job", failed, status=True)
        await desk.cluster.delete(Pod, "default/job")
        assert outline(await heard(events)) == [(PodLost, "job")]


async def test_a_listing_is_made_in_steps_and_agrees_with_its_cursor(virtual_time, monkeypatch):
    monkeypatch.setattr("hostler.service.event_log.EVENTS_PER_PAUSE", 1)
    pods = [make_pod(f"job-{number}", node_name="a") for number in range(50)]
    async with serving([make_node("a"), *pods]) as desk:
        latest, order = PodStates.latest, []

        def noted(states, pod, *, is_deleted=False):
            if not order:
                desk.cluster.remove(pods[-1])
            order.append(is_deleted)
            return latest(states, pod, is_deleted=is_deleted)

        monkeypatch.setattr(PodStates, "latest", noted)
        listing = await desk.service.list_pods()
        assert 0 < order.index(True) < 50  # The deletion was heard in the middle of the listing.
        assert outline(listing.events) == [(PodBound, pod.name) for pod in pods]
        assert outline(await heard(desk.service.events(listing.cursor))) == [(PodEvicted, "job-49")]


async def test_a_report_on_an_earlier_pod_of_the_name_or_an_unbound_one_changes_nothing(virtual_time):
    async with serving([make_node("a"), make_pod("job"), make_pod("huge", cpu=99)], kubelet=False) as desk:
        await anyio.sleep(1)
        earlier, huge = desk.cluster.objects(Pod)
        await desk.service.report_stopped(earlier)
        await desk.cluster.create(make_pod("job"))
        await anyio.sleep(1)
        before = desk.cluster.objects(Pod)
        for report in desk.service.report_started, desk.service.report_finished, desk.service.report_stopped:
            await report(earlier)
        with pytest.raises(Conflict, match="default/huge is not bound"):
            await desk.service.report_finished(huge)
        assert desk.cluster.objects(Pod) == before


async def test_a_reader_resumes_or_is_told_to_list(virtual_time, monkeypatch):
    monkeypatch.setattr("hostler.service.event_log.KEPT_EVENTS", 3)
    async with serving([make_node("a")]) as desk:
        service, start = desk.service, (await desk.service.list_pods()).cursor
        desk.cluster.add(make_pod(f"early-{number}") for number in range(3))
        first, *rest = await heard(service.events(start))
        assert (len(rest), await heard(service.events(first.cursor))) == (2, rest)

        desk.cluster.add(make_pod(f"late-{number}") for number in range(5))
        await anyio.sleep(1)
        with pytest.raises(Expired):
            await anext(service.events(first.cursor))
        listing = await service.list_pods()
        assert [type(event) for event in listing.events] == [PodBound] * 8
        desk.cluster.add([make_pod("last")])
        assert outline(await heard(service.events(listing.cursor))) == [(PodBound, "last")]
    assert outline([event async for event in service.events(listing.cursor)]) == [(PodBound, "last")]

    async with serving(cluster=desk.cluster) as restarted:
        with pytest.raises(Expired):
            await anext(restarted.service.events(listing.cursor))


async def test_the_same_over_http(virtual_time):
    async with serving(one_gpu(), kubelet=False) as desk:
        listing = await desk.get("/api/events")
        started_s = anyio.current_time()
        assert await desk.get(f"/api/events?after={listing['cursor']}&wait_s=7") == listing
        assert (listing["events"], anyio.current_time() - started_s) == ([], 7)

        uid = (await desk.cluster.create(user("first"))).metadata.uid
        answer = await desk.get(f"/api/events?after={listing['cursor']}&wait_s=7")
        device = {"request": "r0", "driver": "gpu.example.com", "pool": "a", "device": "d0"}
        about = {"pod": "default/first", "uid": uid, "node": "a"}
        assert answer["events"] == [
            {"type": "bound", "cursor": answer["cursor"], "devices": [device], **about}
        ]

        for report, phase in ("started", "Running"), ("succeeded", "Succeeded"), ("failed", "Succeeded"):
            assert (await desk.http.post(f"/api/pods/default/first/{report}?uid={uid}")).is_success
            assert (await desk.get("/api/objects/Pod/default/first"))["status"]["phase"] == phase
        answer = await desk.get(f"/api/events?after={answer['cursor']}")
        assert answer["events"] == [
            {"type": "finished", "cursor": answer["cursor"], "succeeded": True, **about}
        ]
        assert (await desk.http.post(f"/api/pods/default/first/stopped?uid={uid}")).is_success
        assert [pod.status.phase for pod in desk.cluster.objects(Pod)] == ["Succeeded"]


MISUSES = {
    "GET /api/events?after=unknown-3": (410, "list the pods again"),
    "GET /api/events?wait_s=51": (400, "at most 50"),
    "GET /api/events?limit=0": (400, "from 1 to 10,000"),
    "POST /api/pods/default/job/started": (400, "needs the pod's uid"),
    "POST /api/pods/default/job/suceeded?uid=1": (404, "succeeded"),
    "GET /api/objects/Pod/default/job": (404, "not found"),
}


@pytest.mark.parametrize("request_line", MISUSES)
async def test_a_misuse_is_named(virtual_time, request_line):
    status, words = MISUSES[request_line]
    async with serving() as desk:
        response = await desk.http.request(*request_line.split())
        assert (response.status_code, words in response.json()["error"]) == (status, True)


async def test_submitting_and_cancelling_do_not_rest_while_pods_are_scheduled(virtual_time):
    async with serving([make_node("a")]) as desk:
        for number in range(20):
            posted = await desk.http.post("/api/objects", json=to_document(make_pod(f"job-{number}")))
            await anyio.wait_all_tasks_blocked()
            deleted = await desk.http.delete(f"/api/objects/Pod/default/job-{number}")
            assert (posted.status_code, deleted.status_code) == (200, 200)
        assert anyio.current_time() == 0
