import json
from collections import Counter

import pytest
import structlog
import trio

from hostler import Profile, Settings
from hostler.framework.config import Config
from hostler.objects import Deployment, Node, ObjectMeta, Pod, PriorityClass, from_data, to_document
from hostler.service import dry_run, search, state
from hostler.testing import make_node, make_pod
from tests.cluster.serving import total
from tests.service.desk import deployment, serving

CLUSTER = [
    make_node("a", cpu=4, zone="x"),
    make_node("b", cpu=2, allocatable={"example.com/gpu": 1}, unschedulable=True),
    make_pod("web", cpu=1),
    make_pod("big-1", cpu=8),
    make_pod("big-2", cpu=9),
    make_pod("gated", scheduling_gates=[{"name": "example.com/hold"}]),
]


async def test_nodes_come_as_columns_and_one_by_one(virtual_time):
    async with serving(CLUSTER) as desk:
        assert await desk.get("/api/nodes") == {
            "count": 2,
            "names": ["a", "b"],
            "unschedulable": [False, True],
            "allocatable": {
                "cpu": [4000, 2000],
                "example.com/gpu": [0, 1],
                "memory": [2**34] * 2,
                "pods": [110] * 2,
            },
            "requested": {"cpu": [1000, 0], "example.com/gpu": [0, 0], "memory": [0, 0], "pods": [1, 0]},
        }
        pods = (await desk.get("/api/nodes/a"))["pods"]
        assert pods == [{"pod": "default/web", "workload": None, "priority": 0, "requests": {"cpu": 1000}}]
        desk.cluster.remove(CLUSTER[0])
        assert (await desk.get("/api/nodes"))["names"] == ["b"]


async def test_pending_pods_are_grouped_whatever_the_counts_in_their_messages(virtual_time):
    async with serving([*CLUSTER, make_node("c", cpu=1)]) as desk:
        desk.cluster.remove(make_node("c"))
        await desk.get("/api/queue")
        desk.cluster.add([make_pod("big-3", cpu=8)])
        queue = {each["pod"]: each for each in (await desk.get("/api/queue"))["pods"]}
        assert (queue["default/gated"]["queue"], queue["default/big-3"]["queue"]) == (
            "gated",
            "unschedulable",
        )
        assert queue["default/big-1"]["message"] != queue["default/big-3"]["message"]
        first, second = (await desk.get("/api/pending?limit=2"))["causes"]
        assert (first["count"], first["pods"]) == (3, ["default/big-1", "default/big-2"])
        assert first["cause"] == "Insufficient cpu, node(s) were unschedulable"
        assert first["plugins"] == ["NodeResourcesFit", "NodeUnschedulable"]
        assert (second["pods"], second["plugins"]) == (["default/gated"], ["SchedulingGates"])


async def test_recent_decisions_are_bounded_and_can_be_followed(virtual_time, monkeypatch):
    monkeypatch.setattr(state, "MAX_RECENT", 3)
    async with serving([make_node("a")]) as desk:
        desk.cluster.add([make_pod(f"pod-{index}") for index in range(5)])
        recent = await desk.get("/api/decisions")
        assert [(each["number"], each["node"]) for each in recent["decisions"]] == [
            (5, "a"),
            (4, "a"),
            (3, "a"),
        ]
        desk.cluster.add([make_pod("late")])
        assert [each["pod"] for each in (await desk.get("/api/decisions?after=5"))["decisions"]] == [
            "default/late"
        ]


async def test_explain_takes_placed_and_pending_pods_and_changes_nothing(virtual_time):
    async with serving(CLUSTER) as desk:
        before = await desk.get("/api/nodes")
        placed = await desk.get("/api/explain/default/web?limit=1")
        assert (placed["current_node"], placed["node_count"], placed["feasible_count"]) == ("a", 2, 1)
        assert [node["name"] for node in placed["nodes"]] == ["a"]
        assert (await desk.get("/api/explain/default/big-1"))["message"].startswith("0/2 nodes are available")
        assert await desk.get("/api/nodes") == before


async def test_answers_name_the_version(virtual_time):
    config = Config(profiles=[Profile.default()], settings=Settings(kubernetes_version="1.36"))
    async with serving(CLUSTER, config) as desk:
        answers = [await desk.get(f"/api/{route}") for route in ("statistics", "explain/default/web")]
        answers.append((await desk.http.post("/api/dry-run", json=deployment("new"))).json())
        assert [answer["kubernetes_version"] for answer in answers] == ["1.36"] * 3


NEAR_CACHE = {
    "podAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}}
        ]
    }
}
DAEMONS = {**deployment(), "kind": "DaemonSet"}
DAEMONS["spec"] = {key: value for key, value in DAEMONS["spec"].items() if key != "replicas"}
DRY_RUNS = {
    "replicas see each other": ([deployment(replicas=5)], {"a": 3}, 2, []),
    "a posted node": (
        [deployment(replicas=5), to_document(make_node("new", cpu=2))],
        {"a": 3, "new": 2},
        0,
        [],
    ),
    "the name of a placed pod": ([to_document(make_pod("old", cpu=3))], {"a": 1}, 0, []),
    "a pod that needs a later one": (
        [deployment(affinity=NEAR_CACHE), deployment("cache", 1)],
        {"a": 3},
        0,
        [],
    ),
    "a gate": ([deployment(schedulingGates=[{"name": "example.com/hold"}])], {}, 2, []),
    "preemption": ([deployment(replicas=5, priorityClassName="high")], {"a": 4}, 1, ["default/old"]),
    "a DaemonSet": ([DAEMONS], {"a": 1}, 0, []),
}


@pytest.mark.parametrize("lease_s", [1, 0], ids=["one lease", "a lease a pod"])
@pytest.mark.parametrize(("documents", "placed", "pending_count", "victims"), DRY_RUNS.values(), ids=DRY_RUNS)
async def test_a_dry_run(virtual_time, monkeypatch, lease_s, documents, placed, pending_count, victims):
    monkeypatch.setattr(dry_run, "_LEASE_S", lease_s)
    async with serving(
        [make_node("a"), make_pod("old", cpu=1), PriorityClass(ObjectMeta("high"), 9)]
    ) as desk:
        objects, nodes = desk.cluster.objects(), await desk.get("/api/nodes")
        answer = (await desk.http.post("/api/dry-run", content="\n".join(map(json.dumps, documents)))).json()
        assert Counter(each["node"] for each in answer["placed"]) == placed
        assert len(answer["pending"]) == pending_count
        assert [each["pod"] for each in answer["preempted"]] == victims
        assert (desk.cluster.objects(), await desk.get("/api/nodes")) == (objects, nodes)


async def test_a_workload_is_added_scaled_and_deleted_with_its_pods(virtual_time):
    async with serving([make_node("a")]) as desk:
        for replicas in 2, 3:
            assert (await desk.http.post("/api/objects", json=deployment(replicas=replicas))).is_success
            assert (await desk.get("/api/statistics"))["placed_pods"] == replicas
        first_uids = {pod.metadata.uid for pod in desk.cluster.objects(Pod)}
        await desk.http.delete(f"/api/objects/Pod/{desk.cluster.objects(Pod)[0].key}")
        assert (await desk.get("/api/statistics"))["placed_pods"] == 3

        assert len((await desk.http.delete("/api/objects/Deployment/default/web")).json()["deleted"]) == 5
        assert (await desk.get("/api/statistics"))["placed_pods"] == 0
        assert [type(obj) for obj in desk.cluster.objects()] == [Node]
        await desk.http.post("/api/objects", json=deployment())
        assert (await desk.get("/api/statistics"))["placed_pods"] == 2
        assert first_uids.isdisjoint(pod.metadata.uid for pod in desk.cluster.objects(Pod))


BAD_REQUESTS = {
    "an unknown route": ("GET /api/nothing", "", 404, "Not Found"),
    "a wrong method": ("GET /api/dry-run", "", 405, "Not Allowed"),
    "an unknown pod": ("GET /api/explain/default/nobody", "", 404, "default/nobody"),
    "an unknown node": ("GET /api/nodes/z", "", 404, "'z'"),
    "a negative limit": ("GET /api/queue?limit=-1", "", 400, "limit"),
    "no shadow": ("GET /api/shadow", "", 404, "not a shadow"),
    "no objects": ("POST /api/dry-run", "", 400, "the request"),
    "a misspelt kind": (
        "POST /api/dry-run",
        json.dumps(deployment() | {"kind": "Deploymnet"}),
        400,
        "did you mean 'Deployment'?",
    ),
    "a flag that is no boolean": ("POST /api/dry-run?apply=1", "", 400, "apply must be true or false"),
    "nothing to find": ("GET /api/find?q=/", "", 400, "q must be a name"),
    "not YAML": ("POST /api/dry-run", "a: [", 400, "the request"),
    "not text": ("POST /api/objects", b"\x80\x81\x00", 400, "the request"),
    "a bad field": ("POST /api/objects", json.dumps(deployment(cpu="lots")), 400, "lots"),
    "too many pods": ("POST /api/dry-run", json.dumps(deployment(replicas=1001)), 400, "1,000"),
    "too large": ("POST /api/dry-run", "#" * (2**20 + 1), 413, "bytes at most"),
    "a pod that exists": ("POST /api/objects", json.dumps(to_document(make_pod("web"))), 409, "default/web"),
    "an unknown kind": ("DELETE /api/objects/pod/default/web", "", 404, "'Pod'"),
    "an unknown object": ("DELETE /api/objects/Node/z", "", 404, "not found"),
}


@pytest.mark.parametrize(("line", "body", "status", "words"), BAD_REQUESTS.values(), ids=BAD_REQUESTS)
async def test_a_bad_request_is_named_and_changes_nothing(virtual_time, line, body, status, words):
    async with serving(CLUSTER) as desk:
        before = desk.cluster.objects()
        response = await desk.http.request(*line.split(), content=body)
        assert response.status_code == status
        assert words in response.json()["error"]
        assert desk.cluster.objects() == before


async def test_metrics_follow_a_pod_that_needs_two_attempts(virtual_time):
    async with serving([obj for obj in CLUSTER if obj.name != "big-2"]) as desk:
        desk.cluster.add([make_node("c", cpu=8)])
        await desk.get("/api/queue")
        desk.cluster.add([make_pod("big-2", cpu=9)])
        text = await desk.get("/metrics")
    incoming = "scheduler_queue_incoming_pods_total"
    assert total(text, "scheduler_schedule_attempts_total", result="scheduled", profile="hostler") == 2
    assert total(text, "scheduler_schedule_attempts_total", result="unschedulable") == 2
    assert (
        total(text, "scheduler_pod_scheduling_attempts_sum"),
        total(text, incoming, event="NodeAdd", queue="backoff"),
    ) == (
        3,
        1,
    )
    assert total(text, "scheduler_pod_scheduling_sli_duration_seconds_count", attempts="2") == 1
    assert total(text, incoming, event="ScheduleAttemptFailure", queue="unschedulable") == 2
    assert [total(text, "scheduler_pending_pods", queue=q) for q in ("unschedulable", "gated")] == [1, 1]
    assert total(text, "scheduler_plugin_execution_duration_seconds_count", plugin="DefaultBinder") == 1
    assert total(text, "hostler_cache_lookups_total", result="hit") > 0


async def test_a_failure_is_logged_without_the_values_of_variables(virtual_time, monkeypatch, capsys):
    def fail(store):
        token = "secret".upper()
        raise KeyError("a fault", len(token))

    monkeypatch.setattr("hostler.service.views.nodes", fail)
    structlog.reset_defaults()
    async with serving() as desk:
        assert (await desk.http.get("/api/nodes")).status_code == 500
    log = capsys.readouterr().out
    assert "a fault" in log
    assert "SECRET" not in log


async def test_stalled_uploads_hold_up_no_other_request(virtual_time):
    statuses = []

    async def stalling():
        yield b"kind: "
        await trio.sleep_forever()

    async def upload(path):
        statuses.append((await desk.http.post(path, content=stalling())).status_code)

    async with serving(CLUSTER) as desk, trio.open_nursery() as uploads:
        for path in ["/api/dry-run", "/api/objects"] * 10:
            uploads.start_soon(upload, path)
        with trio.fail_after(5):
            assert (await desk.get("/api/nodes"))["count"] == 2
            assert (await desk.http.post("/api/dry-run", json=deployment())).status_code == 200
    assert statuses == [408] * 20


async def test_bucket_bounds_are_written_as_in_go(virtual_time):
    async with serving(CLUSTER) as desk:
        metrics = await desk.get("/metrics")
    assert 'scheduler_pod_scheduling_attempts_bucket{le="1"} 1' in metrics
    assert 'scheduler_scheduling_algorithm_duration_seconds_bucket{le="1.024"}' in metrics


SEARCHES = {
    "BIG": ([], ["default/big-1", "default/big-2"]),
    "default/big-2": ([], ["default/big-2"]),
    "b": (["b"], ["default/big-1", "default/big-2", "default/web"]),
    "deploy/api": ([], ["default/api"] * 2),
    "statefulset api": ([], []),
}


@pytest.mark.parametrize("query", SEARCHES)
async def test_pods_and_nodes_are_found_by_part_of_a_name_or_by_workload(virtual_time, monkeypatch, query):
    monkeypatch.setattr(search, "_PODS_PER_TURN", 2)
    async with serving([*CLUSTER, *[from_data(Deployment, deployment("api"))] * ("api" in query)]) as desk:
        found = await desk.get(f"/api/find?q={query}")
        pods = [(each["workload"] or each["pod"]).removeprefix("Deployment ") for each in found["pods"]]
        assert (found["nodes"], pods) == SEARCHES[query]
        first = await desk.get(f"/api/find?q={query}&limit=1")
        assert (first["pods"], first["pod_count"]) == (found["pods"][:1], len(pods))
