"""Our StatefulSet controller and kube-controller-manager's, held to one script on a real API server.

The test plays the kubelet, one step at a time. After each step, exactly the listed pods must be created
(``+name:image``) or deleted (``-name``), in that order.
"""

from contextlib import asynccontextmanager

import pytest
import trio

from hostler.cluster.follow import Follower
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.controllers import run_stateful_sets
from hostler.objects import Condition, PersistentVolumeClaim, Pod, StatefulSet, to_document
from tests.cluster.control_plane import ControlPlane
from tests.controllers.stage import make_set, template

QUIET_S = 0.2

SCALE_UP = [
    ("restart", None, "+web-0:v1"),
    ("ready", "web-0", "+web-1:v1"),
    ("ready", "web-1", ""),
    ("unready", "web-0", ""),
    ("edit", {"replicas": 4}, ""),
    ("restart", None, ""),
    ("ready", "web-0", "+web-2:v1"),
    ("restart", None, ""),
    ("ready", "web-2", "+web-3:v1"),
    ("ready", "web-3", ""),
    ("fail", "web-1", "-web-1 +web-1:v1"),
    ("ready", "web-1", ""),
]
ROLL = [
    ("unready", "web-1", ""),
    ("edit", {"template": template("v2"), "updateStrategy": {"rollingUpdate": {"partition": 2}}}, ""),
    ("ready", "web-1", "-web-3"),
    ("stop", "web-3", "+web-3:v2"),
    ("ready", "web-3", "-web-2"),
    ("restart", None, ""),
    ("stop", "web-2", "+web-2:v2"),
    ("ready", "web-2", ""),
    ("stop", "web-0", "-web-0 +web-0:v1"),
    ("ready", "web-0", ""),
    ("edit", {"updateStrategy": {"rollingUpdate": {"partition": 0}}}, "-web-1"),
    ("stop", "web-1", "+web-1:v2"),
    ("ready", "web-1", "-web-0"),
    ("stop", "web-0", "+web-0:v2"),
    ("ready", "web-0", ""),
]
SCALE_DOWN = [
    ("unready", "web-0", ""),
    ("edit", {"replicas": 1}, ""),
    ("ready", "web-0", "-web-3"),
    ("stop", "web-3", "-web-2"),
    ("restart", None, ""),
    ("stop", "web-2", "-web-1"),
    ("stop", "web-1", ""),
]


@pytest.fixture(scope="module")
def plane_without_claim_finalizers():
    with ControlPlane(flags=["--disable-admission-plugins=StorageObjectInUseProtection"]) as plane:
        yield plane


@pytest.fixture
def plane(plane_without_claim_finalizers):
    """No controller runs on it, and nothing is left of the last test's StatefulSet."""
    plane = plane_without_claim_finalizers
    for plural in "statefulsets", "controllerrevisions":
        plane.request("DELETE", f"/apis/apps/v1/namespaces/default/{plural}")
    for plural in "pods", "persistentvolumeclaims":
        plane.request("DELETE", f"/api/v1/namespaces/default/{plural}", {"gracePeriodSeconds": 0})
    with plane.ending_programs():
        yield plane


class Play:
    def __init__(self, plane, cluster, nursery):
        self.plane, self.cluster, self.nursery = plane, cluster, nursery
        self.controller, self.log, self.stop_controller = "", [], lambda: None

    async def record(self, transitions):
        for old, new in transitions:
            if old is None:
                self.log.append(f"+{new.name}:{new.spec.containers[0].image}")
            elif not old.metadata.deletion_timestamp and (new is None or new.metadata.deletion_timestamp):
                self.log.append(f"-{old.name}")

    async def follow(self, script):
        for index, (step, argument, expected) in enumerate(script):
            await getattr(self, step)(argument)
            with trio.move_on_after(30):
                while len(self.log) < len(expected.split()):  # noqa: ASYNC110
                    await trio.sleep(0.01)
            await trio.sleep(QUIET_S)
            assert (index, step, " ".join(self.log)) == (index, step, expected)
            self.log.clear()

    async def restart(self, controller):
        self.stop_controller()
        self.controller = controller or self.controller
        if self.controller == "kubernetes":
            program = self.plane.start_controller_manager(["statefulset-controller"])
            self.stop_controller = program.stop
            with trio.fail_after(60):
                while 'synced" controller="stateful set"' not in program.log.read_text():  # noqa: ASYNC110
                    await trio.sleep(0.05)
            program.log.write_text("")
        else:
            self.stop_controller = (await self.nursery.start(self._run_ours)).cancel

    async def _run_ours(self, task_status):
        async with trio.open_nursery() as own:
            await own.start(run_stateful_sets, self.cluster)
            task_status.started(own.cancel_scope)

    async def edit(self, spec):
        await self.cluster.patch(StatefulSet, "default/web", {"spec": spec})

    async def ready(self, name, truth="True"):
        pod = await self.cluster.get(Pod, f"default/{name}")
        if not pod.spec.node_name:
            await self.cluster.bind(pod, "node")
        await self.cluster.patch(Pod, pod.key, {"status": {"phase": "Running"}}, status=True)
        await self.cluster.set_pod_condition(pod, Condition("Ready", truth))

    async def unready(self, name):
        await self.ready(name, "False")

    async def fail(self, name):
        await self.cluster.patch(Pod, f"default/{name}", {"status": {"phase": "Failed"}}, status=True)

    async def stop(self, name):
        await self.cluster.delete(Pod, f"default/{name}", grace_period_s=0)


@asynccontextmanager
async def playing(plane):
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": storage}]
    web = make_set(replicas=2, serviceName="web", template=template("v1"), volumeClaimTemplates=claims)
    async with KubernetesCluster.connect(plane.kubeconfig) as cluster, trio.open_nursery() as nursery:
        await cluster.create(to_document(web))
        play = Play(plane, cluster, nursery)
        follower = Follower(cluster, Pod, play.record)
        nursery.start_soon(follower.run)
        await follower.listed.wait()
        yield play
        nursery.cancel_scope.cancel()


@pytest.mark.parametrize("controller", ["kubernetes", "hostler"])
async def test_pods_are_created_and_deleted_in_the_same_order(plane, controller):
    async with playing(plane) as play:
        play.controller = controller
        await play.follow(SCALE_UP + ROLL + SCALE_DOWN)
        claims = await play.cluster.list(PersistentVolumeClaim)
        assert [claim.name for claim in claims.items] == [f"data-web-{ordinal}" for ordinal in range(4)]
        assert (await play.cluster.get(StatefulSet, "default/web")).status.replicas == 1


async def test_either_controller_takes_over_from_the_other_without_rolling_its_pods(plane):
    async with playing(plane) as play:
        await play.follow(
            [
                ("restart", "kubernetes", "+web-0:v1"),
                ("restart", "hostler", ""),
                ("ready", "web-0", "+web-1:v1"),
                ("ready", "web-1", ""),
                ("restart", "kubernetes", ""),
                ("edit", {"replicas": 3}, "+web-2:v1"),
                ("ready", "web-2", ""),
            ]
        )


@pytest.mark.parametrize("controller", ["kubernetes", "hostler"])
async def test_the_known_differences(plane, controller):
    start = [("restart", controller, "+web-0:v1"), ("ready", "web-0", "+web-1:v1"), ("ready", "web-1", "")]
    stuck_rollout = [("edit", {"template": template("bad")}, "-web-1"), ("stop", "web-1", "+web-1:bad")]
    theirs = [
        ("edit", {"template": template("v1")}, ""),
        ("stop", "web-1", "-web-1 +web-1:v1"),
        ("stop", "web-0", "-web-0 +web-0:v1"),
        ("ready", "web-0", ""),
        ("ready", "web-1", ""),
    ]
    ours = [
        ("edit", {"template": template("v1")}, "-web-1 +web-1:v1"),
        ("stop", "web-0", "-web-0"),
        ("ready", "web-1", "+web-0:v1"),
        ("ready", "web-0", ""),
    ]
    real = controller == "kubernetes"
    unhealthy_surplus = [("unready", "web-0", ""), ("edit", {"replicas": 0}, "-web-1" if real else "-web-0")]
    async with playing(plane) as play:
        await play.follow(start + stuck_rollout + (theirs if real else ours) + unhealthy_surplus)
