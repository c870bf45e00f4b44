"""``hostler serve`` on a real API server, under deploy/'s service account."""

import gc
import json
import re
import signal
import weakref
from collections import Counter

import anyio
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hostler import KubernetesCluster, Service
from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import ControlPlane, wait_until
from tests.cluster.serving import LEASES, PODS, Deployed, any_pod, node_of


@pytest.fixture(scope="module")
def deployed():
    with ControlPlane() as plane:
        plane.kubectl("create", "priorityclass", "urgent", "--value=100")
        yield Deployed(plane)


@pytest.fixture
def plane(deployed):
    clear(deployed.plane)
    deployed.plane.request("DELETE", "/api/v1/nodes")
    deployed.plane.request("DELETE", LEASES)
    return deployed.plane


@pytest.fixture
def hostler(deployed, plane):
    replica = deployed.start()
    yield replica
    replica.process.terminate()
    assert replica.process.wait(30) == 0
    assert "forbidden" not in replica.process.log.read_text()


def clear(plane):
    for plural in "pods", "events":
        plane.request("DELETE", f"/api/v1/namespaces/default/{plural}", {"gracePeriodSeconds": 0})


def apply(plane, manifests):
    plane.kubectl("apply", "-f", "-", stdin=manifests)


def run_pod(plane, name, cpu, **spec):
    container = {"name": "main", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}
    apply(plane, json.dumps({**pod, "spec": {"containers": [container], **spec}}))


def test_our_pods_are_bound_and_others_are_left_alone_and_counted(plane, hostler):
    plane.create([make_node("a", cpu=4), make_node("b", cpu=4)])
    run_pod(plane, "theirs-waiting", "1")
    run_pod(plane, "theirs-placed", "3", nodeName="a")
    untouched = plane.request("GET", f"{PODS}/theirs-waiting")
    run_pod(plane, "ours", "2", schedulerName="hostler")
    assert wait_until(lambda: node_of(plane, "ours")) == "b"

    run_pod(plane, "too-much", "3", schedulerName="hostler")
    (cause,) = wait_until(lambda: hostler.get("/api/pending").json()["causes"])
    assert cause["message"].startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert hostler.metric("hostler_foreign_pods") == 1
    assert plane.request("GET", f"{PODS}/theirs-waiting") == untouched

    plane.kubectl("delete", "pod", "theirs-placed", "--force", "--grace-period=0")
    assert wait_until(lambda: node_of(plane, "too-much")) == "a"
    assert hostler.get("/api/statistics").json()["kubernetes_version"] == "1.34"


def neutral(text, scheduler):
    """The one known difference: Hostler does not speak of claims to a pod that has none."""
    return text.replace(scheduler, "SCHEDULER").replace("no new claims to deallocate, ", "")


def described(plane, name, scheduler):
    """``kubectl describe pod``, without times, UIDs, the scheduler's name or how often an event recurred."""
    text = neutral(plane.kubectl("describe", "pod", name), scheduler)
    text = re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|\(lasts .*\)|\b\d+s\b( \(x\d+ over \w+\))?|-{2,}", "", text)
    return list(dict.fromkeys(" ".join(line.split()) for line in text.splitlines()))


def preemption_as_described(plane, scheduler):
    def once_it_says(name, word):
        wait_until(lambda: word in plane.kubectl("events", f"--for=pod/{name}"))
        wait_until(lambda: plane.request("GET", f"{PODS}/{name}")["status"].get("conditions"))
        conditions = plane.request("GET", f"{PODS}/{name}")["status"]["conditions"]
        written = [(c["type"], c["status"], c.get("reason"), c.get("message", "")) for c in conditions]
        return described(plane, name, scheduler), neutral(repr(sorted(written)), scheduler)

    seen = {}
    run_pod(plane, "victim", "3", schedulerName=scheduler)
    seen["bound"] = once_it_says("victim", "Scheduled")
    run_pod(plane, "huge", "100", schedulerName=scheduler)
    seen["unschedulable"] = once_it_says("huge", "FailedScheduling")
    run_pod(plane, "urgent", "3", schedulerName=scheduler, priorityClassName="urgent")
    seen["evicted"] = once_it_says("victim", "Preempted")
    seen["nominated"] = once_it_says("urgent", "FailedScheduling")
    assert node_of(plane, "urgent") is None
    plane.kubectl("delete", "pod", "victim", "--force", "--grace-period=0")
    seen["bound after all"] = once_it_says("urgent", "Successfully assigned default/urgent to a")
    return seen


def shapes(metrics):
    """Each metric's type, label names and buckets."""
    return {
        family.name: (
            family.type,
            {label for sample in family.samples for label in sample.labels},
            {sample.labels["le"] for sample in family.samples if "le" in sample.labels},
        )
        for family in text_string_to_metric_families(metrics)
    }


def test_preemption_reads_and_counts_as_with_kube_scheduler(plane, hostler):
    plane.create([make_node("a", cpu=4)])
    ours = preemption_as_described(plane, "hostler")
    clear(plane)
    rival = plane.start_scheduler()
    try:
        theirs = preemption_as_described(plane, "default-scheduler")
        their_metrics = plane.request("GET", "/metrics", port=rival.port)
    finally:
        rival.stop()
    for moment in theirs:
        assert ours[moment][0] == theirs[moment][0], moment
        assert ours[moment][1] == theirs[moment][1], moment
    assert "NominatedNodeName: a" in ours["nominated"][0]
    assert "PreemptionByScheduler" in ours["evicted"][1]

    our_shapes, their_shapes = shapes(hostler.get("/metrics").text), shapes(their_metrics)
    stable = re.findall(r"# HELP (scheduler_\w+?)(?:_total)? \[STABLE\]", their_metrics)
    assert len(stable) >= 8
    missed_by_their_sample = {"scheduler_plugin_execution_duration_seconds"} - their_shapes.keys()
    ours_too = {name for name in our_shapes if name.startswith("scheduler_")} - missed_by_their_sample
    for name in {*stable, *ours_too}:
        assert our_shapes[name] == their_shapes[name], name
    assert hostler.metric("scheduler_preemption_victims_sum") == 1
    assert hostler.metric("scheduler_queue_incoming_pods_total", event="AssignedPodDelete") >= 1


WORKLOADS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      schedulerName: hostler
      containers: [{name: main, image: app, resources: {requests: {cpu: 500m}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  storageClassName: local
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [c]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""


def test_a_deployment_spreads_and_a_waiting_claim_binds(plane, hostler):
    def web_nodes():
        pods = plane.request("GET", f"{PODS}?labelSelector=app%3Dweb")["items"]
        nodes = [pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]]
        return len(nodes) == 6 and Counter(nodes)

    def claim():
        return plane.request("GET", "/api/v1/namespaces/default/persistentvolumeclaims/data")

    plane.create([make_node("a", cpu=64, zone="x"), make_node("b", zone="y"), make_node("c", zone="z")])
    controllers = ["deployment-controller", "replicaset-controller", "persistentvolume-binder-controller"]
    manager = plane.start_controller_manager(controllers)
    try:
        wait_until(lambda: hostler.get("/api/nodes").json()["count"] == 3)
        apply(plane, WORKLOADS)
        assert wait_until(web_nodes) == {"a": 2, "b": 2, "c": 2}
        assert claim()["status"]["phase"] == "Pending"
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        run_pod(plane, "database", "1", schedulerName="hostler", volumes=volumes)
        assert wait_until(lambda: node_of(plane, "database")) == "c"
        assert claim()["spec"]["volumeName"] == "disk"
    finally:
        manager.stop()
        plane.request("DELETE", "/api/v1/namespaces/kube-system/pods", {"gracePeriodSeconds": 0})


DEVICES = """
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: b}
spec:
  driver: gpu.example.com
  nodeName: b
  pool: {name: b, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
"""


def test_the_role_lets_a_device_be_allocated(plane, hostler):
    plane.create([make_node("a", cpu=64), make_node("b")])
    apply(plane, DEVICES)
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    run_pod(plane, "trainer", "1", schedulerName="hostler", resourceClaims=claims)
    assert wait_until(lambda: node_of(plane, "trainer")) == "b"


def test_a_dry_run_knows_the_clusters_classes_and_writes_nothing(plane, hostler):
    plane.create([make_node("a", cpu=4), make_pod("old", cpu=3, node_name="a")])
    wait_until(lambda: hostler.get("/api/nodes").json()["requested"].get("cpu") == [3000])
    before = plane.request("GET", PODS)["items"]
    pod = """{apiVersion: v1, kind: Pod, metadata: {name: new}, spec: {priorityClassName: urgent,
        containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]}}"""
    assert hostler.post("/api/dry-run", content=pod).json() == {
        "placed": [{"pod": "default/new", "node": "a"}],
        "pending": [],
        "preempted": [{"pod": "default/old", "node": "a", "by": "default/new"}],
        "failures": [],
        "unchecked": [],
        "warnings": [],
        "kubernetes_version": "1.34",
    }
    assert hostler.post("/api/objects", content=pod).status_code == 403
    assert plane.request("GET", PODS)["items"] == before


def test_profiles_reload_and_a_bad_file_loses_nothing(plane, hostler):
    plane.create([make_node("a")])
    good = hostler.config.read_text()
    hostler.config.write_text(good + "[profiles.plugins.NoSuchPlugin]\n")
    assert "NoSuchPlugin" in wait_until(lambda: hostler.logged("was refused"))[0]["error"]
    run_pod(plane, "ours", "1", schedulerName="hostler")
    run_pod(plane, "batch", "1", schedulerName="batch")
    wait_until(lambda: node_of(plane, "ours"))
    assert node_of(plane, "batch") is None

    hostler.config.write_text(good + '[[profiles]]\nscheduler_name = "batch"\n')
    wait_until(lambda: node_of(plane, "batch"))
    hostler.process.send_signal(signal.SIGHUP)
    wait_until(lambda: hostler.metric("hostler_config_reloads_total", result="applied") == 2)

    hostler.config.write_text(good + '[[profiles]]\nscheduler_name = "default-scheduler"\n')
    wait_until(lambda: len(hostler.logged("was refused")) == 2)
    assert hostler.get("/api/statistics").json()["profiles"] == ["hostler", "batch"]


def test_the_cluster_says_who_may_use_the_api(deployed, plane):
    def bearer(account):
        plane.kubectl("create", "serviceaccount", account)
        return {"Authorization": f"Bearer {plane.kubectl('create', 'token', account).strip()}"}

    role = ["--clusterrole=hostler-api-user", "--serviceaccount=default:operator"]
    plane.kubectl("create", "clusterrolebinding", "operator", *role)
    callers = {
        "nobody": {},
        "unknown": {"Authorization": "Bearer unknown"},
        "bystander": bearer("bystander"),
        "operator": bearer("operator"),
    }
    hostler = deployed.start("--require-token")
    try:
        statuses = {name: hostler.get("/api/nodes", headers=h).status_code for name, h in callers.items()}
        assert statuses == {"nobody": 401, "unknown": 401, "bystander": 403, "operator": 200}
        assert hostler.post("/api/dry-run", headers=callers["operator"], content=DEVICES).status_code == 200
        assert hostler.get("/metrics").status_code == 200
        assert callers["operator"]["Authorization"][-20:] not in hostler.process.log.read_text()
    finally:
        hostler.process.stop()


def test_stopping_leaves_a_long_line_to_the_next_leader_and_releases_the_lease(deployed, plane):
    plane.create([make_node("a"), *(make_pod(f"pod-{n}", scheduler_name="hostler") for n in range(100))])
    hostler = deployed.start(more_config="[client]\nqps = 1\nburst = 40\n")
    wait_until(lambda: any_pod(plane, bound=True))
    hostler.process.terminate()
    assert hostler.process.wait(30) == 0
    assert not plane.request("GET", f"{LEASES}/hostler")["spec"].get("holderIdentity")
    assert any_pod(plane, bound=False)
    assert not hostler.logged("an attempt failed")


def test_a_program_on_asyncio_loses_the_lease_and_keeps_nothing_of_that_term(deployed, plane):
    async def until(probe):
        await anyio.to_thread.run_sync(wait_until, probe)

    def give_lease_to(holder):
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600}
        plane.request("PATCH", f"{LEASES}/hostler", {"spec": spec})

    async def main():
        async with (
            KubernetesCluster.connect(deployed.kubeconfig) as cluster,
            anyio.create_task_group() as tasks,
        ):
            service = Service(cluster, listener=None)
            await tasks.start(service.run)
            await until(lambda: service._state.role == "leader")
            first_snapshot = weakref.ref(service._state.scheduler._store)
            give_lease_to("somebody")
            await until(lambda: service._state.role == "standby")
            assert first_snapshot() is None
            plane.create([make_node("a"), make_pod("web", scheduler_name="hostler")])
            give_lease_to("")
            await until(lambda: node_of(plane, "web"))
            service.stop()

    gc.disable()
    try:
        anyio.run(main, backend="asyncio")
    finally:
        gc.enable()


@pytest.fixture
def plane_with_a_gate():
    with ControlPlane(feature_gates={"StorageCapacityScoring": True}) as plane:
        yield plane


def test_from_shadow_to_replacement(plane_with_a_gate):
    plane = plane_with_a_gate
    plane.create([make_node(f"node-{index}", cpu=4 + 4 * index) for index in range(3)])
    lease = {"leaderElect": True, "leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"}
    rival = plane.start_scheduler({"leaderElection": lease})

    shadow = Deployed(plane, "shadow").start()
    (following,) = shadow.logged("deciding as Kubernetes")
    assert (following["version"], following["gates"]) == ("1.34", {"StorageCapacityScoring": True})
    for index in range(8):
        plane.create([make_pod(f"web-{index}", cpu=1, memory="1Gi")])
        wait_until(lambda: shadow.get("/api/shadow").json()["judged_count"] == index + 1)  # noqa: B023
    plane.create([make_pod("forced", cpu=100, scheduler_name="by-hand")])
    binding = {"metadata": {"name": "forced"}, "target": {"name": "node-0"}}
    plane.request("POST", f"{PODS}/forced/binding", binding)
    (case,) = wait_until(lambda: shadow.get("/api/shadow").json()["disagreements"])
    assert (case["pod"], case["reasons"]) == ("default/forced", ["NodeResourcesFit: Insufficient cpu"])
    assert shadow.metric("hostler_shadow_bindings_total", verdict="best") == 8
    shadow.process.terminate()
    assert shadow.process.wait(30) == 0
    assert "forbidden" not in shadow.process.log.read_text()

    def scheduler_of(name):
        plane.create([make_pod(name, cpu=1)])
        wait_until(lambda: node_of(plane, name))
        return "hostler" if hostler.get("/api/decisions").json()["count"] else "kube-scheduler"

    hostler = Deployed(plane, "replacement").start()
    assert (scheduler_of("before"), hostler.role) == ("kube-scheduler", "standby")
    rival.stop()
    wait_until(lambda: hostler.role == "leader")
    assert scheduler_of("after") == "hostler"
    assert hostler.metric("leader_election_master_status", name="kube-scheduler") == 1
