"""The service inside another program: its threads, its server and its disk."""

import anyio
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.routing import Mount

from hostler import DurableCluster, EmbeddedCluster, SchedulerStopped, Service
from hostler.objects import Pod, to_document
from hostler.testing import make_node, make_pod
from tests.embedded.test_durable import limit_pages
from tests.service.desk import client_of, serving

CALLS = {
    "add": lambda desk, pod: desk.cluster.add([make_pod("new")]),
    "remove": lambda desk, pod: desk.cluster.remove(pod),
    "create": lambda desk, pod: anyio.run(desk.cluster.create, make_pod("new")),
    "delete": lambda desk, pod: anyio.run(desk.cluster.delete, Pod, pod.key),
    "events": lambda desk, pod: desk.service.events(),
    "list_pods": lambda desk, pod: anyio.run(desk.service.list_pods),
    "report": lambda desk, pod: anyio.run(desk.service.report_stopped, pod),
    "reload": lambda desk, pod: anyio.run(desk.service.reload, desk.service._state.profiles),
    "statistics": lambda desk, pod: desk.service.statistics(),
}


@pytest.mark.parametrize("is_durable", [False, True], ids=["in memory", "durable"])
async def test_a_call_from_another_thread_is_refused_and_changes_nothing(tmp_path, is_durable):
    objects = [make_node("a"), make_pod(node_name="a")]
    with DurableCluster(tmp_path / "state.db", objects) as durable:
        async with serving(cluster=durable if is_durable else EmbeddedCluster(objects)) as desk:
            [pod] = desk.cluster.objects(Pod)
            for call in CALLS.values():
                with pytest.raises(RuntimeError, match="another thread's event loop, so nothing was done"):
                    await anyio.to_thread.run_sync(call, desk, pod)
            assert desk.cluster.objects(Pod) == [pod]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_another_thread_may_collect_metrics_and_stop_the_service(backend):
    async def main():
        service, registry = Service(EmbeddedCluster([make_node()]), listener=None), CollectorRegistry()
        registry.register(service.metrics)
        async with anyio.create_task_group() as tasks:
            await tasks.start(service.run)
            text = await anyio.to_thread.run_sync(generate_latest, registry)
            await anyio.to_thread.run_sync(service.stop)
        return text

    assert b"scheduler_pending_pods{" in anyio.run(main, backend=backend)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("has_run", [False, True])
def test_a_stopped_service_says_so(backend, has_run):
    async def main():
        service = Service(EmbeddedCluster(), listener=None)
        if has_run:
            async with service:
                pass
        service.stop()
        with pytest.raises(RuntimeError, match="has been stopped, and cannot start"):
            async with service:
                pass
        with pytest.raises(SchedulerStopped, match="the service has stopped"):
            await service.list_pods()
        with pytest.raises(SchedulerStopped, match="the service has stopped"):
            service.statistics()
        await service.run()

    anyio.run(main, backend=backend)


async def test_the_app_answers_under_a_prefix_and_refuses_other_sites(virtual_time):
    async with serving([make_node("a")]) as desk:
        host = Starlette(routes=[Mount("/scheduler", desk.service.app)])
        async with client_of(host) as http:
            assert (await http.get("/scheduler/api/nodes")).json()["names"] == ["a"]
            assert (await http.get("/scheduler/readyz")).text == "ok"
            foreign = {"Sec-Fetch-Site": "cross-site"}
            assert (await http.delete("/scheduler/api/objects/Node/a", headers=foreign)).status_code == 403
        assert (await desk.get("/api/nodes"))["names"] == ["a"]


async def test_on_a_full_disk_it_is_not_ready_and_binds_only_once_there_is_room(virtual_time, tmp_path):
    large = to_document(make_pod("large", annotations={"notes": "x" * 50_000}))
    with DurableCluster(tmp_path / "state.db", [make_node("a")]) as cluster:
        async with serving(cluster=cluster) as desk:
            events = desk.service.events()
            limit_pages(cluster, 1)
            refusal = await desk.http.post("/api/objects", json=large)
            assert (refusal.status_code, "disk is full" in refusal.text) == (502, True)
            assert (refusal.json()["outcome_unknown"], "may still be kept" in refusal.text) == (True, True)
            refusal = await desk.http.post("/api/objects", json=to_document(make_pod("refused")))
            assert (refusal.status_code, list(refusal.json()), "kept" in refusal.text) == (
                502,
                ["error"],
                False,
            )
            with anyio.move_on_after(100):
                pytest.fail(f"heard of {await anext(events)}")
            readiness = await desk.http.get("/readyz")
            assert (readiness.status_code, "disk is full" in readiness.text) == (503, True)

            limit_pages(cluster, 10_000)
            with anyio.fail_after(100):
                assert (await anext(events)).node_name == "a"
            assert await desk.get("/readyz") == "ok"
