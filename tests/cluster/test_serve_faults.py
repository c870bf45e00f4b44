"""Whatever breaks while pods that only just fit are being bound, all get bound and no node gets too many."""

import signal

from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import ControlPlane, wait_until
from tests.cluster.serving import LEASES, Deployed, any_pod, cpu_milli_by_node, lease_withheld

PODS_PER_NODE, POD_MILLI = 20, 200
LEASE = f"{LEASES}/hostler"
SHORT_LEASE = "[leader_election]\nduration_s = 5\nrenew_deadline_s = 4\nretry_s = 0.25\n"
SLOWLY = "[client]\nqps = 150\nburst = 1\n"  # so that the fault comes in the middle, however fast the machine


def add_nodes(plane, pod_count):
    room = f"{PODS_PER_NODE * POD_MILLI}m"
    plane.create([make_node(f"node-{index}", cpu=room) for index in range(pod_count // PODS_PER_NODE)])


def add_pods(plane, numbers, **spec):
    plane.create(
        [make_pod(f"pod-{n}", cpu=f"{POD_MILLI}m", scheduler_name="hostler", **spec) for n in numbers]
    )


def wait_for_bindings(replica, count):
    wait_until(lambda: replica.metric("scheduler_schedule_attempts_total", result="scheduled") >= count)


def assert_all_end_up_bound(plane, pod_count):
    wait_until(lambda: not any_pod(plane, bound=False), timeout_s=120)
    full = {f"node-{index}": PODS_PER_NODE * POD_MILLI for index in range(pod_count // PODS_PER_NODE)}
    assert cpu_milli_by_node(plane) == full


def test_kill_9(fresh_control_plane):
    plane, deployed = fresh_control_plane, Deployed(fresh_control_plane)
    add_nodes(plane, 2000)
    add_pods(plane, range(2000))
    first = deployed.start(more_config=SHORT_LEASE)
    wait_for_bindings(first, 600)
    first.process.stop()
    assert any_pod(plane, bound=False)
    deployed.start("--seed=1", more_config=SHORT_LEASE)
    assert_all_end_up_bound(plane, 2000)


def test_a_restart_of_the_api_server(fresh_control_plane):
    plane = fresh_control_plane
    add_nodes(plane, 500)
    add_pods(plane, range(400))
    # A binding whose answer was lost keeps its room for this long, and no other room is left for its pod.
    hostler = Deployed(plane).start(more_config=SLOWLY + "[settings]\nassumption_s = 3\n")
    wait_for_bindings(hostler, 50)
    plane.api_server.stop()
    assert hostler.metric("scheduler_schedule_attempts_total", result="scheduled") < 400
    assert hostler.get("/healthz").is_success
    plane.start_api_server()
    add_pods(plane, range(400, 500))
    assert_all_end_up_bound(plane, 500)
    assert hostler.process.poll() is None


def test_a_compacted_watch():
    """While Hostler is frozen its watches break, others take room and free some, and history is dropped."""
    with ControlPlane(flags=["--watch-cache=false"]) as plane:
        add_nodes(plane, 200)
        add_pods(plane, range(900, 920), node_name="node-0")
        hostler = Deployed(plane).start("--no-leader-elect")
        hostler.process.send_signal(signal.SIGSTOP)
        plane.restart_api_server()
        plane.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})
        add_pods(plane, range(20), node_name="node-1")
        add_pods(plane, range(20, 200))
        plane.compact()
        hostler.process.send_signal(signal.SIGCONT)
        assert_all_end_up_bound(plane, 200)
        assert "Pod" in {entry["kind"] for entry in hostler.logged("a watch has expired")}


def test_changes_of_leader(fresh_control_plane):
    """The first leader freezes, and wakes after its time with bindings in hand. The second is told to
    stop."""
    plane, deployed = fresh_control_plane, Deployed(fresh_control_plane)
    add_nodes(plane, 800)
    add_pods(plane, range(600))
    with lease_withheld(plane, "hostler"):
        replicas = [deployed.start(f"--seed={seed}", more_config=SHORT_LEASE + SLOWLY) for seed in (0, 1)]
    (first,) = wait_until(lambda: [replica for replica in replicas if replica.role == "leader"])
    (second,) = set(replicas) - {first}
    wait_until(lambda: second.get("/api/statistics").json()["placed_pods"] >= 50)
    first.process.send_signal(signal.SIGSTOP)
    assert any_pod(plane, bound=False)
    assert (second.role, second.metric("scheduler_schedule_attempts_total")) == ("standby", 0)

    wait_for_bindings(second, 20)
    first.process.send_signal(signal.SIGCONT)
    wait_until(lambda: first.role == "standby")
    second.process.terminate()
    assert second.process.wait(30) == 0
    assert plane.request("GET", LEASE)["spec"]["holderIdentity"] != second.logged("became")[0]["identity"]
    add_pods(plane, range(600, 800))
    assert_all_end_up_bound(plane, 800)
