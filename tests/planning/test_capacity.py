import pytest

from hostler import InputError, Profile
from hostler.objects import Deployment, PersistentVolumeClaim, Pod, ReplicaSet, ResourceClaim, StatefulSet
from hostler.planning import Sandbox, capacity, simulate
from hostler.planning.copies import Copies
from hostler.testing import make_node, make_pod
from tests.planning.plans import (
    DISK,
    WANTS_GPU,
    apart,
    document,
    gang,
    gpu_class,
    gpus,
    read,
    replica,
    storage_class,
    workload,
)

NODES = [make_node("a", pods=10), make_node("b", pods=10)]
DATABASE = workload(
    "StatefulSet", "db", 2, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": DISK}]
)
MOUNTS = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
CLAIM = document("PersistentVolumeClaim", "data", spec=DISK)
EPHEMERAL = {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": DISK}}}]}
POD_GROUP = document("PodGroup", "g", "scheduling.x-k8s.io/v1alpha1", spec={"minMember": 2})


def volumes(count, mode="WaitForFirstConsumer"):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disks", "capacity": {"storage": "1Gi"}}
    disks = [document("PersistentVolume", f"v{index}", spec=spec) for index in range(count)]
    return [storage_class(mode, "kubernetes.io/no-provisioner"), *disks]


def members(**fields):
    return [make_pod(f"m{index}", cpu=1, **fields) for index in range(2)]


CASES = {
    "cpu runs out": ([], [make_pod(cpu="1500m")], 4, "2 Insufficient cpu"),
    "only whole copies": ([], [workload("Deployment", "web", 2), workload("Deployment", "db", 1)], 2, "cpu"),
    "none": ([], [make_pod(cpu=5)], 0, "0/2 nodes are available: 2 Insufficient cpu."),
    "a pod that asks for nothing": ([], [make_pod()], 20, "Too many pods"),
    "pending pods come first": ([replica("p", cpu=4)], [make_pod(cpu=1)], 4, "cpu"),
    "nobody is preempted": (
        [replica("p", "a", cpu=4)],
        [make_pod(cpu=4, priority_class_name="system-node-critical")],
        1,
        "cpu",
    ),
    "copies are replicas of one app": ([replica("p", "a")], [replica("q", **apart())], 1, "anti-affinity"),
    "a StatefulSet's claims": (volumes(5), [DATABASE], 2, "persistent volumes"),
    "claims that bind at once": (
        volumes(3, "Immediate"),
        [CLAIM, make_pod(**MOUNTS)],
        3,
        "unbound immediate",
    ),
    "a claim of the cluster's is shared": (
        [*volumes(1, "Immediate"), CLAIM],
        [make_pod(**MOUNTS)],
        20,
        "Too many",
    ),
    "ephemeral volumes": (volumes(3), [make_pod(**EPHEMERAL)], 3, "persistent volumes"),
    "devices": ([*gpu_class(), gpus("a", 3)], [make_pod(resource_claims=WANTS_GPU)], 3, "cannot allocate"),
    "a gang each": ([], members(**gang("g", 2)), 4, "gang default/g-copy-5"),
    "a PodGroup each": (
        [],
        [POD_GROUP, *members(labels={"scheduling.x-k8s.io/pod-group": "g"})],
        4,
        "g-copy-5",
    ),
}


@pytest.mark.parametrize(("cluster", "of", "copies", "reason"), CASES.values(), ids=CASES)
async def test_capacity(cluster, of, copies, reason):
    objects = read(*NODES, *cluster)
    of = read(*of, beside=objects)
    result = await capacity(objects, of)
    assert (result.copies, reason in result.message) == (copies, True), result.message

    maker = Copies(await Sandbox.of(objects), of)
    made = [obj for _ in range(copies) for wave in maker.make() for obj in wave]
    shared = [
        obj
        for obj in of
        if not isinstance(
            obj, Pod | PersistentVolumeClaim | ResourceClaim | Deployment | ReplicaSet | StatefulSet
        )
    ]
    together = await simulate([*objects, *shared, *made])
    assert len(together.placed) - len(together.preempted) == len(result.placed) + len(result.pods)


async def test_a_stateful_set_goes_on_from_its_ordinals():
    objects = read(*NODES, storage_class(), DATABASE)
    result = await capacity(objects, read(DATABASE, beside=objects[:3]), limit=2)
    assert [each.pod for each in result.pods] == [f"default/db-{ordinal}" for ordinal in (2, 3, 4, 5)]
    assert (result.copies, result.stopped_by) == (2, None)


async def test_a_running_pod_can_be_copied():
    pod = replica("p", "a", cpu=2, status={"phase": "Running"})
    assert (await capacity([*NODES, pod], [pod])).copies == 3


async def test_it_ends_where_nothing_runs_out(monkeypatch):
    monkeypatch.setitem(capacity.__globals__, "MAX_MADE_OBJECTS", 300)
    reported = []
    profiles = [Profile.default().without("NodeResourcesFit")]
    result = await capacity(NODES, [make_pod()], profiles, on_progress=reported.append)
    assert (result.copies, result.stopped_by) == (300, None)
    assert 0 < sum(reported) <= 300


async def test_there_must_be_a_pod():
    with pytest.raises(InputError, match="no pod to copy"):
        await capacity(NODES, read(workload("Deployment", "web", 0)))


async def test_the_workloads_may_bring_the_default_storage_class():
    disks = storage_class()
    disks["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    claim = {"spec": {key: value for key, value in DISK.items() if key != "storageClassName"}}
    pod = make_pod(cpu=1, volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim}}])
    assert (await capacity([make_node()], read(disks, pod))).copies == 4
    assert "has no StorageClass" in (await capacity([make_node()], read(pod))).message
