"""Dry runs with ``?apply=true``. A rollout has a thread, so these run on real time."""

import json
import threading
from importlib import import_module

import anyio
import pytest

from hostler import Plugin, Profile, Status
from hostler.objects import (
    Deployment,
    Namespace,
    ObjectMeta,
    PriorityClass,
    ResourceQuota,
    from_data,
    to_document,
)
from hostler.testing import make_node, make_pod
from tests.service.desk import deployment, serving

CLUSTER = [
    make_node("a", cpu=4),
    *(from_data(Deployment, each) for each in (deployment(replicas=3), deployment("idle", 0))),
]
RESELECTED = deployment("other", 1) | {"metadata": {"name": "idle"}}
_JOB = {
    "parallelism": 100_000,
    "completions": 100_000,
    "template": deployment(restartPolicy="Never")["spec"]["template"],
}
JOB_SET = {
    "apiVersion": "jobset.x-k8s.io/v1alpha2",
    "kind": "JobSet",
    "metadata": {"name": "vast"},
    "spec": {"replicatedJobs": [{"name": "workers", "template": {"spec": _JOB}}]},
}


def autoscaler(least):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": least}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": spec,
    }


async def applied(desk, *documents, query="?apply=true"):
    await anyio.wait_all_tasks_blocked()
    return (
        await desk.http.post(f"/api/dry-run{query}", content="\n".join(map(json.dumps, documents)))
    ).json()


CHANGES = {
    "a smaller template": (deployment(replicas=3, cpu="900m"), 3, ""),
    "no room for the surge": (deployment(replicas=3, cpu="1100m"), 0, "Insufficient cpu"),
    "one more replica": (deployment(replicas=4), 1, ""),
    "no change": (deployment(replicas=3), 0, ""),
    "an autoscaler alone": (autoscaler(5), 1, "Insufficient cpu"),
    "a new workload": (deployment("new", 1), 1, ""),
    "a new workload with no room": (deployment("new", 2), 1, "Insufficient cpu"),
    "an immutable field of one with no pods": (RESELECTED, 0, "spec.selector"),
    "a nodeName with room": (to_document(make_pod(cpu=1, node_name="a")), 1, ""),
    "a nodeName without": (deployment("new", 2, nodeName="a"), 1, "OutOfcpu"),
}


@pytest.mark.parametrize(("document", "placed_count", "failure"), CHANGES.values(), ids=CHANGES)
async def test_a_change_is_played_on_a_copy(document, placed_count, failure):
    async with serving(CLUSTER) as desk:
        objects = desk.cluster.objects()
        answer = await applied(desk, document)
        assert [each["node"] for each in answer["placed"]] == ["a"] * placed_count
        assert [failure in each for each in answer["failures"]] == [True] * bool(failure)
        assert [each["complete"] for each in answer["workloads"]] == [not failure]
        assert desk.cluster.objects() == objects


async def test_without_the_flag_pods_come_on_top_and_a_node_name_is_not_passed_over_in_silence():
    async with serving(CLUSTER) as desk:
        answer = await applied(desk, deployment(replicas=3), to_document(make_pod(node_name="a")), query="")
        assert (len(answer["placed"]), len(answer["pending"])) == (1, 2)
        assert answer["warnings"] == ["only ?apply=true judges pods that have a nodeName: default/pod"]
        assert answer["unchecked"] == ["Pod default/pod"]


async def test_a_forgotten_namespace_is_pointed_out():
    theirs = deployment() | {"metadata": {"name": "web", "namespace": "shop"}}
    async with serving([make_node("a"), from_data(Deployment, theirs)]) as desk:
        assert (await applied(desk, deployment()))["warnings"] == [
            "Deployment default/web is checked as new; for a change to shop/web, set its namespace (-n shop)"
        ]


async def test_pods_that_a_quota_refuses_are_failures():
    quota = from_data(ResourceQuota, {"metadata": {"name": "few"}, "spec": {"hard": {"pods": "1"}}})
    async with serving([make_node("a"), quota]) as desk:
        answer = await applied(desk, deployment(replicas=2), query="")
        assert (len(answer["placed"]), answer["pending"]) == (1, [])
        assert ["few" in each for each in answer["failures"]] == [True]


async def test_preempting_another_workload_for_good_is_a_failure():
    async with serving([*CLUSTER, PriorityClass(ObjectMeta("high"), 9)]) as desk:
        answer = await applied(desk, deployment("new", 1, "4", priorityClassName="high"))
        assert (len(answer["preempted"]), answer["workloads"][0]["complete"]) == (3, True)
        assert ["default/web" in each for each in answer["failures"]] == [True]


@pytest.mark.parametrize(
    "documents", [[autoscaler(1001)], [deployment(replicas=600), deployment("more", 401)], [JOB_SET]]
)
async def test_a_change_is_held_to_the_limit_on_pods(documents):
    async with serving(CLUSTER) as desk:
        assert "the limit of 1,000 pods" in (await applied(desk, *documents))["error"]


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_a_rollout_stops_when_its_client_leaves(backend):
    tried, has_started, has_left = [], threading.Event(), threading.Event()

    class Stalling(Plugin):
        def pre_filter(self, pod):
            tried.append(pod.key)
            has_started.set()
            assert has_left.wait(30)

    async def main():
        messages = [{"type": "http.request", "body": json.dumps(deployment(replicas=1000)).encode()}]

        async def receive():
            if not messages:
                await anyio.to_thread.run_sync(has_started.wait, 30)
                has_left.set()
            return messages.pop() if messages else {"type": "http.disconnect"}

        scope = {
            "type": "http",
            "method": "POST",
            "path": "/api/dry-run",
            "query_string": b"apply=true",
            "headers": [],
        }
        async with serving(
            [make_node("a", cpu=999, pods=999)], [Profile.default().with_plugin(Stalling)]
        ) as desk:
            await desk.service.app(scope, receive, lambda message: anyio.lowlevel.checkpoint())

    anyio.run(main, backend=backend)
    assert 0 < len(tried) < 1000


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_async_plugins_run_on_the_programs_own_kind_of_loop(backend):
    class NoBigPods(Plugin):
        async def filter(self, pod, node):
            await import_module(backend).sleep(0)
            return Status.unresolvable("it is too big") if pod.requests["cpu"] > 1000 else None

    async def main():
        async with serving(
            [make_node("a", cpu=64), CLUSTER[1]], [Profile.default().with_plugin(NoBigPods)]
        ) as desk:
            return await applied(desk, deployment(replicas=3, cpu="2"))

    assert ["it is too big" in each for each in anyio.run(main, backend=backend)["failures"]] == [True]


@pytest.mark.parametrize("query", ["", "?apply=true"])
async def test_a_dry_run_warns_if_the_service_is_in_trouble(query):
    async with serving(CLUSTER) as desk:
        desk.service._state.watchdog.problems = ["the queue is stuck"]
        assert (await applied(desk, deployment("new", 1), query=query))["warnings"] == ["the queue is stuck"]


async def test_a_namespace_that_is_being_deleted_takes_nothing_new():
    dying = Namespace(ObjectMeta("default", uid="1", deletion_timestamp="2026-01-01T00:00:00Z"))
    async with serving([make_node("a"), dying]) as desk:
        assert ["is being deleted" in each for each in (await applied(desk, deployment()))["failures"]] == [
            True
        ]


async def test_a_posted_node_is_no_plain_yes():
    async with serving(CLUSTER) as desk:
        answer = await applied(desk, to_document(make_node("big", cpu=64)), deployment("new", 1, "40"))
        assert (answer["failures"], answer["warnings"]) == (
            [],
            ["Node big is assumed to be a real machine, as written"],
        )


async def test_the_copy_has_the_time_of_the_service():
    seen_s = []

    class Clocked(Plugin):
        def pre_filter(self, pod):
            seen_s.append(self.handle.now_s)

    async with serving([make_node("a")], [Profile.default().with_plugin(Clocked)]) as desk:
        desk.cluster.clock.stop()
        desk.cluster.clock.advance_to(now_s := desk.cluster.clock.now_s + 3600)
        await applied(desk, deployment())
        assert min(seen_s) >= now_s


async def test_a_job_of_an_operator_for_another_scheduler_is_unchecked():
    template = deployment(restartPolicy="Never", schedulerName="volcano")["spec"]["template"]
    job_set = JOB_SET | {
        "spec": {"replicatedJobs": [{"name": "a", "template": {"spec": {"template": template}}}]}
    }
    async with serving([make_node("a"), make_pod(node_name="a", scheduler_name="volcano")]) as desk:
        desk.service._state.every_pod = False  # as on a real cluster
        assert (await applied(desk, job_set))["unchecked"] == ["JobSet default/vast"]
