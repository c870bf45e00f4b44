"""Decisions that go stale while their writes are under way, and webhooks that hang or fail.

Hostler runs with no rights but kube-scheduler's own. No kubelet or controller runs, so a victim terminates,
and a volume is provisioned, for as long as a test likes.
"""

import secrets
import sys

import pytest

from hostler.objects import SELECTED_NODE, ObjectMeta, PriorityClass
from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import ControlPlane, wait_until
from tests.cluster.serving import PODS, Replica, node_of, total
from tests.cluster.webhook import webhook
from tests.plugins.volumes.builders import LOCAL, MADE, claim, user, volume

NODES, VOLUMES = "/api/v1/nodes", "/api/v1/persistentvolumes"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
AT_ONCE = {"gracePeriodSeconds": 0}
PATIENCE_S = 20
"""Well short of the 30 s for which an assumption lasts, and the 5 minutes after which any pod is retried."""


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(flags=["--disable-admission-plugins=StorageObjectInUseProtection"]) as plane:
        plane.kubectl("create", "serviceaccount", "stand-in")
        for role in "system:kube-scheduler", "system:volume-scheduler":
            granted = f"--clusterrole={role}", "--serviceaccount=default:stand-in"
            plane.kubectl("create", "clusterrolebinding", f"stand-in-{role}", *granted)
        plane.kubectl("create", "namespace", "other")
        plane.create(
            [LOCAL, MADE, PriorityClass(ObjectMeta("high"), 100), PriorityClass(ObjectMeta("mid"), 5)]
        )
        yield plane


@pytest.fixture(scope="module")
def start(plane):
    token = plane.kubectl("create", "token", "stand-in").strip()
    kubeconfig, logs = plane.write_kubeconfig("stand-in", {"token": token}), []

    def start():
        flags = f"--kubeconfig={kubeconfig}", "--scheduler-name=default-scheduler", "--listen=127.0.0.1:0"
        logs.append(plane.directory / f"hostler-{len(logs)}.log")
        return Replica(plane.run([sys.executable, "-m", "hostler", "serve", *flags], log=logs[-1]), None)

    return start


@pytest.fixture(scope="module")
def replicas(start):
    return [start()]


@pytest.fixture(autouse=True)
def hostler(plane, replicas):
    """The leader, which has seen the last test's objects go."""
    for path in PODS, PODS.replace("default", "other"), CLAIMS, VOLUMES, NODES:
        plane.request("DELETE", path, AT_ONCE)
    leader = replicas[-1]
    soon(lambda: leader.role == "leader" and not leader.get("/api/nodes").json()["count"])
    return leader


def soon(probe):
    return wait_until(probe, PATIENCE_S)


def status_of(plane, name):
    return plane.request("GET", f"{PODS}/{name}")["status"]


def scheduled(plane, name):
    conditions = status_of(plane, name).get("conditions", ())
    return next((each for each in conditions if each["type"] == "PodScheduled"), {})


def terminating(plane):
    stored = (pod["metadata"] for pod in plane.request("GET", PODS)["items"])
    return [each["name"] for each in stored if "deletionTimestamp" in each]


def add_nodes(plane, hostler, *nodes):
    plane.create(nodes)
    soon(lambda: {node.name for node in nodes} <= set(hostler.get("/api/nodes").json()["names"]))


def add_residents(plane, hostler, *pods):
    plane.create(pods)
    soon(lambda: all(hostler.get(f"/api/explain/{pod.key}").is_success for pod in pods))


def let_it_catch_up(plane):
    """A pod that comes after all else so far has been tried, and its status written."""
    plane.create([make_pod(name := f"last-{secrets.token_hex(4)}", cpu=999)])
    soon(lambda: scheduled(plane, name))


def preempt_on_a(plane, hostler, **metadata):
    add_nodes(plane, hostler, make_node("a"), make_node("b"))
    victims = (
        make_pod("on-a", cpu=4, node_name="a"),
        make_pod("on-b", cpu=4, node_name="b", priority_class_name="mid"),
    )
    add_residents(plane, hostler, *victims)
    plane.create([make_pod("high", cpu=4, priority_class_name="high", metadata=metadata)])
    assert soon(lambda: terminating(plane)) == ["on-a"]


def test_a_node_is_deleted_while_its_volume_is_provisioned(plane, hostler):
    def selected():
        return plane.request("GET", f"{CLAIMS}/data")["metadata"].get("annotations", {}).get(SELECTED_NODE)

    add_nodes(plane, hostler, make_node("a"))
    plane.create([claim(of="made"), user("data", name="db")])
    assert soon(selected) == "a"
    plane.request("DELETE", f"{NODES}/a")
    soon(lambda: hostler.get("/api/statistics").json()["assumed_pods"] == 0)
    soon(lambda: scheduled(plane, "db").get("status") == "False")
    assert not node_of(plane, "db")


def test_a_volume_whose_claim_ref_is_reset_is_claimed_again(plane, hostler):
    def claim_ref():
        return plane.request("GET", f"{VOLUMES}/disk")["spec"].get("claimRef")

    add_nodes(plane, hostler, make_node("a"))
    plane.create([volume("disk", on="a", csi={"driver": "disk.test", "volumeHandle": "disk"}), claim()])
    plane.request("PATCH", f"{VOLUMES}/disk/status", {"status": {"phase": "Available"}})
    plane.create([user("data", name="db")])
    soon(claim_ref)
    soon(lambda: hostler.get("/api/statistics").json()["assumed_pods"])
    plane.request("PATCH", f"{VOLUMES}/disk", {"spec": {"claimRef": None}})
    soon(lambda: "ClaimRef got reset" in scheduled(plane, "db").get("message", ""))
    assert soon(claim_ref)["name"] == "data"


def test_a_preemptor_whose_node_and_victim_are_deleted_is_tried_again(plane, hostler):
    preempt_on_a(plane, hostler)
    plane.request("DELETE", f"{NODES}/a")
    plane.request("DELETE", f"{PODS}/on-a", AT_ONCE)
    soon(lambda: terminating(plane) == ["on-b"])
    assert status_of(plane, "high")["nominatedNodeName"] == "b"


def test_a_deleted_preemptor_with_a_finalizer_holds_no_room(plane, hostler):
    preempt_on_a(plane, hostler, finalizers=["example.com/keep"])
    plane.create([make_pod("small", cpu=1)])
    try:
        plane.request("DELETE", f"{PODS}/high")
        plane.request("DELETE", f"{PODS}/on-a", AT_ONCE)
        assert soon(lambda: node_of(plane, "small")) == "a"
    finally:
        plane.request("PATCH", f"{PODS}/high", {"metadata": {"finalizers": None}})


def test_evictions_stop_once_the_preemptor_is_bound_elsewhere(plane, hostler):
    add_nodes(plane, hostler, make_node("a", cpu=40))
    add_residents(plane, hostler, *(make_pod(f"low-{n}", cpu=1, node_name="a") for n in range(40)))
    with webhook(plane, "pods", lambda request: request["operation"] == "DELETE") as hook:
        plane.create([make_pod("high", cpu=40, priority_class_name="high")])
        soon(lambda: hook.seen)
        plane.create([make_node("roomy", cpu=40)])
        assert soon(lambda: node_of(plane, "high")) == "roomy"
        let_it_catch_up(plane)
        hook.released.set()
        soon(lambda: terminating(plane))
        let_it_catch_up(plane)
    assert len(terminating(plane)) == 1


def test_the_next_leader_waits_for_the_last_ones_victim(plane, hostler, replicas, start):
    replicas.append(standby := start())
    preempt_on_a(plane, hostler)
    hostler.process.terminate()
    assert hostler.process.wait(30) == 0
    add_residents(plane, standby, make_pod("on-c", cpu=4, node_name="c"))
    plane.create([make_node("c")])
    soon(lambda: standby.role == "leader")
    let_it_catch_up(plane)
    assert terminating(plane) == ["on-a"]
    plane.request("DELETE", f"{PODS}/on-a", AT_ONCE)
    assert soon(lambda: node_of(plane, "high")) == "a"
    assert not terminating(plane)


def test_a_status_write_that_lands_after_the_binding_changes_nothing(plane, hostler):
    def status_writes():
        return total(
            plane.request("GET", "/metrics"), "apiserver_request_total", resource="pods", subresource="status"
        )

    with webhook(plane, "pods/status") as hook:
        plane.create([make_pod("web")])
        soon(lambda: hook.seen)
        plane.create([make_node("a")])
        soon(lambda: node_of(plane, "web"))
        before = status_writes()
        hook.released.set()
        soon(lambda: status_writes() > before)
    assert scheduled(plane, "web")["status"] == "True"


def test_bindings_that_hang_in_one_namespace_hold_up_no_other(plane, hostler):
    add_nodes(plane, hostler, make_node("a", pods=200))
    with webhook(plane, "pods/binding", lambda request: request["namespace"] == "other") as hook:
        plane.create([make_pod(f"stuck-{n}", namespace="other") for n in range(120)])
        soon(lambda: hook.seen and hostler.get("/api/statistics").json()["assumed_pods"] == 120)
        plane.create([make_pod("healthy")])
        assert soon(lambda: node_of(plane, "healthy")) == "a"
        assert len(hook.seen) <= 32  # so the API server has seats left


def test_claim_writes_that_hang_in_one_namespace_hold_up_no_other(plane, hostler):
    add_nodes(plane, hostler, make_node("a"))
    names = [f"stuck-{number}" for number in range(40)]
    plane.create([claim(name, of="made", metadata={"namespace": "other"}) for name in names])
    with webhook(plane, "persistentvolumeclaims") as hook:
        plane.create([user(name, name=name, namespace="other") for name in names])
        soon(lambda: len(hook.seen) >= 16)
        let_it_catch_up(plane)
        assert len(hook.seen) == 16


def test_a_webhooks_500_frees_the_room_at_once(plane, hostler):
    add_nodes(plane, hostler, make_node("a"))
    with webhook(plane, "pods/binding", lambda request: request["name"] == "refused", status=500) as hook:
        hook.released.set()
        plane.create([make_pod("refused", cpu=4)])
        soon(lambda: hook.seen)
        plane.create([make_pod("healthy", cpu=4)])
        assert soon(lambda: node_of(plane, "healthy")) == "a"
