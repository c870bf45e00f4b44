"""One Lease between Hostler and the real kube-scheduler."""

import anyio

from hostler.cluster.kubernetes import KubernetesCluster
from hostler.objects import Pod
from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import wait_until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
THEIRS = {"leaderElect": True, "leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"}
OURS = {"duration_s": 4, "renew_deadline_s": 3, "retry_s": 0.25}


async def test_leadership_passes_both_ways_and_never_while_it_is_renewed(control_plane):
    plane = control_plane

    def lease():
        return plane.request("GET", LEASE)["spec"]

    async with KubernetesCluster.connect(plane.kubeconfig) as cluster:
        election = cluster.election("kube-scheduler", **OURS)
        await election.acquire()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(election.keep)
            rival = await anyio.to_thread.run_sync(plane.start_scheduler, {"leaderElection": THEIRS})
            await cluster.create(make_node("a"))
            pod = await cluster.create(make_pod("web"))
            await anyio.sleep(5)  # real time: kube-scheduler's clock cannot be wound on
            assert election.holds()
            assert lease()["holderIdentity"] == election.identity
            assert await cluster.get(Pod, pod.key) == pod
            await election.release()

        wait_until(lambda: plane.request("GET", "/api/v1/pods")["items"][0]["spec"].get("nodeName"))
        with anyio.move_on_after(5):
            await election.acquire()
        assert not election.holds()
        assert election.leader == lease()["holderIdentity"] != election.identity

        rival.stop()
        with anyio.fail_after(30):
            await election.acquire()
        assert (lease()["holderIdentity"], lease()["leaseTransitions"]) == (election.identity, 2)
