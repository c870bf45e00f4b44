"""Two teams share GPUs through Kueue's objects, on an API server and with the permissions of deploy/."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from hostler.objects import HOSTNAME_LABEL, LocalQueue, to_document
from tests.cluster.control_plane import wait_until
from tests.cluster.custom_resources import PEER_KINDS
from tests.cluster.serving import DEPLOY, LEASES, PODS, Deployed
from tests.cluster.test_serve_faults import SHORT_LEASE
from tests.plugins.queues.teams import GPU, flavor, kueue, made, nodes, pods

QUEUES = "[profiles.plugins.Queues]\n"


@pytest.fixture
def start_replica(control_plane, custom_resources):
    custom_resources.install(*PEER_KINDS)
    deployed = Deployed(control_plane)
    with ExitStack() as cleanup:
        cleanup.callback(control_plane.kubectl, "delete", "-k", str(DEPLOY), "--wait=false")
        cleanup.callback(control_plane.request, "DELETE", LEASES)

        def start():
            replica = deployed.start(more_config=QUEUES + SHORT_LEASE)
            cleanup.callback(replica.process.stop)
            return replica

        yield start


def team(name, **terms):
    cluster_queue, _ = kueue(name, 8, reclaim="Any", **terms)
    return [cluster_queue, made(LocalQueue, name, "default", clusterQueue=name)]


def work(queue, name, count, *, gang_on=None):
    """Pods of 2 GPUs. They go at once when deleted, as there is no kubelet."""
    container = {"name": "main", "image": "app:1", "resources": {"limits": {GPU: 2}}}
    fields = {"containers": [container], "scheduler_name": "hostler"}
    if gang_on:
        fields["annotations"] = {"hostler/gang": name, "hostler/gang-min-member": str(count)}
        fields["node_selector"] = {HOSTNAME_LABEL: gang_on}
    documents = map(to_document, pods("default", count, name=name, queue=queue, **fields))
    return [each | {"spec": each["spec"] | {"terminationGracePeriodSeconds": 0}} for each in documents]


def messages(plane):
    """By name, what each pod waits for, or None if it has a node."""
    return {
        pod["metadata"]["name"]: None
        if pod["spec"].get("nodeName")
        else "".join(each.get("message", "") for each in pod["status"].get("conditions", ()))
        for pod in plane.request("GET", PODS)["items"]
    }


def running(plane):
    return sorted(name.rstrip("0123456789") for name, message in messages(plane).items() if message is None)


def used(replica):
    return [
        replica.metric("hostler_queue_used", queue=name, resource=GPU) for name in ("research", "product")
    ]


def test_two_teams_borrow_and_reclaim_through_a_change_of_leader(control_plane, start_replica):
    plane = control_plane
    plane.create([*nodes(2), flavor(), *team("research", borrow=4), *team("product")])
    with ThreadPoolExecutor() as threads:
        replicas = list(threads.map(lambda _: start_replica(), range(2)))
    (first,) = wait_until(lambda: [replica for replica in replicas if replica.role == "leader"])
    (second,) = set(replicas) - {first}

    plane.create([*work("research", "train", 4, gang_on="n0"), *work("research", "tune", 2, gang_on="n1")])
    wait_until(lambda: running(plane) == ["train"] * 4 + ["tune"] * 2)
    plane.create(work("research", "extra", 1))
    assert wait_until(lambda: messages(plane)["extra0"]).endswith(
        "It is job 1 of 1 in queue research, and waits for quota: "
        "it needs 2 nvidia.com/gpu, and 12 of the 12 that queue research may have are used."
    )
    assert used(first) == [12, 0]

    first.process.terminate()
    wait_until(lambda: second.metric("hostler_queue_waiting_jobs", queue="research", waits_for="quota") == 1)
    assert (second.role, used(second)) == ("leader", [12, 0])
    bounds = [second.metric(f"hostler_queue_{name}", queue="research") for name in ("guarantee", "limit")]
    assert bounds == [8, 12]

    # The third pod needs the room of only one member. The fifth would borrow.
    plane.create(work("product", "serve", 5))
    wait_until(lambda: running(plane) == ["serve"] * 4 + ["train"] * 4)
    wait_until(lambda: used(second) == [8, 8])
    wait_until(lambda: second.metric("hostler_queue_waiting_jobs", waits_for="quota") == 2)
    extra, fifth = sorted(name for name, message in messages(plane).items() if message is not None)
    assert (extra, running(plane)) == ("extra0", ["serve"] * 4 + ["train"] * 4)
    assert "in queue product, and waits for" in wait_until(lambda: messages(plane)[fifth])
