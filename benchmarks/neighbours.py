"""What one bad neighbour costs the rest.

``python -m benchmarks.neighbours`` runs all parts, and rewrites their table in docs/performance.md.
"""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal

import cyclopts
import httpx
import trio
from msgspec.structs import replace
from structlog.testing import capture_logs

from benchmarks import figures
from benchmarks.figures import Row
from hostler import EmbeddedCluster, Plugin, Profile, Service, Status
from hostler.cli.inputs import calm_collector
from hostler.manifests import dump
from hostler.objects import HOSTNAME_LABEL, Document, Object, Pod
from hostler.testing import make_node, make_pod
from hostler.testing.random_cluster import renamed
from tests.cluster.control_plane import ControlPlane, wait_until
from tests.cluster.serving import Deployed, any_pod, node_of, total
from tests.cluster.webhook import webhook
from tests.service.desk import deployment

NODES, PODS_PER_NODE, URGENT = 5000, 30, 1000
AGENT = {"app": "agent"}
APART = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": AGENT}}
ONE_A_NODE = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
LISTENING = [{"name": "main", "image": "agent", "ports": [{"containerPort": 80, "hostPort": 80}]}]
PROBE = {"name": "main", "image": "probe", "ports": [{"containerPort": 81, "hostPort": 81}]}


class NeverFits(Plugin):
    """Preemption cannot tell that, so it tries every node."""

    def applies(self, pod):
        return "never" in pod.labels

    def filter(self, pod, node):
        return Status.unschedulable("node(s) had no licence")


class LongestStep(trio.abc.Instrument):
    """The most CPU time that a task has taken without yielding."""

    def __init__(self) -> None:
        self.longest_s, self.started_s = 0.0, time.thread_time()

    def before_task_step(self, task):
        self.started_s = time.thread_time()

    def after_task_step(self, task):
        self.longest_s = max(self.longest_s, time.thread_time() - self.started_s)


def busy_cluster() -> Iterator[Object]:
    """Each node has 2 CPUs free, one urgent agent, and pods of eight lower priorities."""
    agent = make_pod(labels=AGENT, containers=LISTENING, affinity=ONE_A_NODE, priority=URGENT)
    apps = [make_pod(cpu=1, memory="1Gi", priority=n % 8, labels={"app": f"app-{n}"}) for n in range(997)]
    for number in range(NODES):
        name = f"node-{number}"
        yield make_node(name, cpu=PODS_PER_NODE + 1, memory="64Gi", labels={"rack": str(number // 20)})
        others = (apps[(number * PODS_PER_NODE + slot) % len(apps)] for slot in range(1, PODS_PER_NODE))
        for slot, pod in enumerate([agent, *others]):
            yield renamed(replace(pod, spec=replace(pod.spec, node_name=name)), f"{name}-{slot}")


def replicas(name: str, count: int, **fields: object) -> list[Pod]:
    model = make_pod(**fields)
    return [renamed(model, f"{name}-{number}") for number in range(count)]


def gang(name: str, size: int, key: str = "") -> Document:
    within = {"hostler/gang-topology-key": key} if key else {}
    return {"hostler/gang": name, "hostler/gang-min-member": str(size), **within}


ARRIVALS = {
    "10 pods that anti-affinity keeps off every node": replicas(
        "apart", 10, labels=AGENT, affinity=ONE_A_NODE, priority=URGENT
    ),
    "10 pods whose host port is taken on every node": replicas(
        "port", 10, containers=LISTENING, priority=URGENT
    ),
    "a pod that preempts": replicas("large", 1, cpu=4, memory="1Gi", priority=URGENT),
    "a high-priority pod that a Python filter rejects everywhere": replicas(
        "never", 1, labels={"never": ""}, priority=URGENT
    ),
    "a gang of 60 that fits in no rack": replicas("rack", 60, cpu=1, annotations=gang("rack", 60, "rack")),
    "a high-priority gang of 60 that fits on no single node": replicas(
        "host", 60, cpu=1, priority=URGENT, annotations=gang("host", 60, HOSTNAME_LABEL)
    ),
    "a high-priority gang that needs 21 nodes, in racks of 20": replicas(
        "ports", 21, containers=[PROBE], priority=URGENT, annotations=gang("ports", 21, "rack")
    ),
    "a high-priority gang of 60 that preempts in one rack": replicas(
        "urgent", 60, cpu=1, priority=URGENT, annotations=gang("urgent", 60, "rack")
    ),
    "a gang of 1,000 that fits": replicas("wide", 1000, cpu=1, annotations=gang("wide", 1000)),
}
QUERIES = {
    "`/api/explain` for each of those cases": [f"/api/explain/{pods[0].key}" for pods in ARRIVALS.values()],
    "`/api/events` for all pods": ["/api/events"],
    "`/api/find`": ["/api/find?q=1"],
    "five other queries, including `/metrics`": [
        "/api/nodes?label=rack",
        "/api/queue",
        "/api/pending",
        "/api/statistics",
        "/metrics",
    ],
}


async def measure_stalls(cluster: EmbeddedCluster) -> list[Row]:
    async def measured(what: str, work: Callable[[], Awaitable[object]]) -> None:
        trio.lowlevel.add_instrument(steps := LongestStep())
        started_s = time.process_time()
        await work()
        await trio.sleep(0.2)
        trio.lowlevel.remove_instrument(steps)
        figure = f"{steps.longest_s:.2f} s stall, {time.process_time() - started_s:.2f} s in total"
        rows.append((what, figure))

    async def arrive(pods: Sequence[Pod]) -> None:
        untried, decisions = {pod.key for pod in pods}, service.scheduler.decisions()
        cluster.add(pods)
        while untried:
            untried.discard((await anext(decisions)).pod.key)

    async def ask(paths: Sequence[str]) -> None:
        for path in paths:
            (await http.get(path)).raise_for_status()

    async def dry_run() -> None:
        body = dump(replicas("dry", 1000, cpu=1, annotations=gang("dry", 1000)))
        (await http.post("/api/dry-run", content=body)).raise_for_status()

    rows: list[Row] = []
    async with Service(cluster, [Profile.default().with_plugin(NeverFits)], listener=None) as service:
        calm_collector(short_pauses=True)  # as `serve` does
        http = httpx.AsyncClient(transport=httpx.ASGITransport(service.app), base_url="http://localhost")
        rows.append(await measure_rollout(http))
        for what, pods in ARRIVALS.items():
            await measured(what, lambda pods=pods: arrive(pods))
        for what, paths in QUERIES.items():
            await measured(what, lambda paths=paths: ask(paths))
        await measured("a dry run of a gang of 1,000", dry_run)
    return rows


async def measure_rollout(http: httpx.AsyncClient) -> Row:
    """It has a thread, which holds up the event loop between its steps too. So this takes elapsed time."""

    async def tick() -> None:
        while True:
            await trio.sleep(0.005)
            ticks_s.append(time.perf_counter())

    (await http.post("/api/objects", json=deployment(replicas=100, cpu="100m"))).raise_for_status()
    await trio.sleep(10)
    ticks_s = [time.perf_counter()]
    async with trio.open_nursery() as tasks:
        tasks.start_soon(tick)
        answer = await http.post("/api/dry-run?apply=true", json=deployment(replicas=100, cpu="200m"))
        tasks.cancel_scope.cancel()
    assert [each["complete"] for each in answer.raise_for_status().json()["workloads"]] == [True]
    (await http.delete("/api/objects/Deployment/default/web")).raise_for_status()
    await trio.sleep(2)
    stall_s = max(after - before for before, after in pairwise(ticks_s))
    figure = f"{stall_s:.2f} s stall, {ticks_s[-1] - ticks_s[0]:.2f} s in total"
    return "a dry run of a rollout of 100 replicas, in elapsed time", figure


def stalls() -> list[Row]:
    with capture_logs():
        return trio.run(measure_stalls, EmbeddedCluster(busy_cluster()))


def hanging_bindings() -> Iterator[Row]:
    with ControlPlane() as plane, webhook(plane, "pods/binding", lambda it: it["name"] != "healthy") as hook:
        plane.create(
            [make_node("a", pods=200), {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "x"}}]
        )
        Deployed(plane).start()
        plane.create(replicas("stuck", 120, namespace="x", scheduler_name="hostler"))
        wait_until(lambda: hook.seen)
        time.sleep(1)
        started = time.perf_counter()
        plane.create([make_pod("healthy", scheduler_name="hostler")])
        wait_until(lambda: node_of(plane, "healthy"))
        took_s = time.perf_counter() - started
    yield "a pod, while 120 bindings in another namespace hang on a webhook", f"bound in {took_s:.2f} s"


def gang_events() -> Iterator[Row]:
    def written() -> float:
        metrics = plane.request("GET", "/metrics")
        return sum(
            total(metrics, "apiserver_request_total", resource="events", verb=v) for v in ("POST", "PATCH")
        )

    with ControlPlane() as plane:
        plane.create([make_node("a")])
        hostler = Deployed(plane).start()
        before = written()
        for pod in replicas("member", 60, annotations=gang("g", 60), scheduler_name="hostler"):
            plane.create([pod])
            time.sleep(0.1)
        wait_until(lambda: not any_pod(plane, bound=False))
        hostler.process.terminate()  # it writes its last events first
        hostler.process.wait(30)
        yield "a gang of 60 that arrives pod by pod", f"{written() - before:.0f} events"


def main(*, part: Literal["hanging_bindings", "gang_events", "stalls"] | None = None) -> None:
    parts = (each for each in (hanging_bindings, gang_events, stalls) if part in (None, each.__name__))
    table = figures.table_of(row for each in parts for row in each())
    if part is None:
        figures.publish("neighbours", table)


if __name__ == "__main__":
    cyclopts.run(main)
