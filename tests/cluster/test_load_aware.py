"""LoadAware against a real Prometheus, which scrapes counters like node_exporter's from this process."""

import json
import socket
import time
from contextlib import suppress
from functools import partial

import httpx
import pytest
import trio
from prometheus_client import CollectorRegistry, Gauge, start_http_server
from structlog.testing import capture_logs

from hostler import CycleState, PodInfo, Profile, Settings, SnapshotStore
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engine
from hostler.testing import make_node, make_pod, schedule
from hostler_plugins.load_aware import LoadAwareArgs
from tests.cluster.control_plane import Program, binary, free_port, wait_until

LOADS = {"busy": 0.9, "calm": 0.3, "idle": 0.1}
NODES = [make_node(name, cpu=10) for name in (*LOADS, "unmeasured")]
EXPORTERS = {
    "busy": ("busy", "192.0.2.1:9100", "monitoring", ""),  # as Prometheus' own chart labels it
    "calm": ("", "192.0.2.2:9100", "monitoring", "exporter-x"),  # as Prometheus Operator does
    "idle": ("", "idle", "monitoring", "exporter-y"),  # as kube-prometheus does
}


def start_prometheus(folder):
    """It ends once `stop` is called. Its series `load` has `LOADS`."""
    registry, port = CollectorRegistry(), free_port()
    labels = ["node", "instance", "namespace", "pod"]
    idle_s = Gauge("node_cpu_seconds_total", "", [*labels, "mode"], registry=registry)
    pods = Gauge("kube_pod_info", "", [*labels, "created_by_kind"], registry=registry)
    gauge = Gauge("load", "", ["node"], registry=registry)
    for node, load in LOADS.items():
        counter = idle_s.labels(*EXPORTERS[node], "idle")
        counter.set_function(partial(lambda load: time.monotonic() * (1 - load), load))
        gauge.labels(node).set(load)
    for replica in "ab":  # of kube-state-metrics
        pods.labels("calm", replica, "monitoring", "exporter-x", "DaemonSet").set(1)
    exporter, _ = start_http_server(0, "127.0.0.1", registry)
    targets = [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]
    job = {"job_name": "nodes", "honor_labels": True, "static_configs": targets}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (folder / "config.yaml").write_text(json.dumps(config))
    flags = {
        "config.file": folder / "config.yaml",
        "storage.tsdb.path": folder,
        "web.listen-address": f"127.0.0.1:{port}",
    }
    program = Program([binary("prometheus"), *(f"--{k}={v}" for k, v in flags.items())], folder / "log", port)
    program.url = f"http://127.0.0.1:{port}"
    try:
        wait_until(lambda: has_series(program.url, "count_over_time(load[1m]) > 2"))
        yield program
    finally:
        program.stop()
        exporter.shutdown()
        exporter.server_close()


def has_series(url, query):
    with suppress(httpx.TransportError):
        response = httpx.get(f"{url}/api/v1/query", params={"query": query}, trust_env=False)
        return response.is_success and response.json()["data"]["result"]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    yield from start_prometheus(tmp_path_factory.mktemp("prometheus"))


@pytest.fixture
def doomed_prometheus(tmp_path):
    yield from start_prometheus(tmp_path)


def scorer(url, **args):
    """A function that gives LoadAware's score of each node, or None if it has no say."""
    profile = Profile().with_plugin("LoadAware", {"url": url, "timeout_s": 30, **args})
    engine = Engine(profile, SnapshotStore(NODES), AsyncDriver(), Settings())

    async def scores():
        _, by_plugin, _ = await engine.examine(PodInfo(make_pod()), CycleState())
        return by_plugin["LoadAware"].tolist() if "LoadAware" in by_plugin else None

    return scores


async def test_scores_follow_the_query(prometheus, autojump_clock):
    assert await scorer(prometheus.url, query="load")() == [10, 70, 90, 57]
    assert await scorer(prometheus.url, query="load * 2")() == [0, 40, 80, 13]


async def test_the_default_query_finds_each_exporters_node(prometheus):
    query = LoadAwareArgs(prometheus.url).query.replace("rate(", "irate(")  # it has not run for minutes
    assert await scorer(prometheus.url, query=query)() == pytest.approx([10, 70, 90, 57], abs=9)


def test_a_burst_does_not_all_go_to_the_idlest_node(prometheus):
    args = {"url": prometheus.url, "query": "load", "timeout_s": 30}
    pods = [make_pod(f"p{n}", cpu="1500m") for n in range(4)]
    decisions = schedule([*NODES[:3], *pods], Profile.default().with_plugin("LoadAware", args, weight=50))
    assert [each.node_name for each in decisions.values()] == ["idle", "idle", "calm", "idle"]


async def test_an_answer_is_reused_then_outlives_the_server_then_expires(doomed_prometheus, autojump_clock):
    scores = scorer(doomed_prometheus.url, query="load", refresh_s=100, max_age_s=300)
    first = await scores()
    assert first
    doomed_prometheus.stop()
    with capture_logs() as logs:
        assert (await scores(), len(logs)) == (first, 0)
        await trio.sleep(101)
        assert (await scores(), await scores(), len(logs)) == (first, first, 1)
        await trio.sleep(200)
        assert (await scores(), len(logs)) == (None, 2)


USELESS = {
    "a query that does not parse": ("", {"query": "load("}, "parse error"),
    "no series": ("", {"query": "nothing"}, "no series has a node's name"),
    "another label": ("", {"query": "load", "node_label": "instance"}, "in the label 'instance'"),
    "not a number": ("", {"query": "load * NaN"}, "no series has a node's name"),
    "not a vector": ("", {"query": "1"}, "Expected `object`"),
    "a wrong path": ("/elsewhere", {}, "HTTP status 404"),
    "a missing token": ("", {"token_file": "no-such-file"}, "no-such-file"),
}


@pytest.mark.parametrize(("path", "args", "warning"), USELESS.values(), ids=USELESS)
async def test_a_useless_answer_is_a_warning(prometheus, path, args, warning):
    with capture_logs() as logs:
        assert await scorer(prometheus.url + path, **args)() is None
    assert warning in logs[0]["error"]


def test_a_silent_server_holds_up_one_pod_and_stops_none():
    with socket.create_server(("127.0.0.1", 0)) as silent, capture_logs() as logs:
        args = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "timeout_s": 0.1}
        pods = [make_pod(f"p{n}") for n in range(5)]
        decisions = schedule([*NODES, *pods], Profile.default().with_plugin("LoadAware", args))
    assert [bool(each.node_name) for each in decisions.values()] == [True] * 5
    assert [log["error"] for log in logs if "error" in log] == ["TimeoutError"]
