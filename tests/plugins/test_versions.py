"""What differs between versions of Kubernetes, worked out from their source. Devices have their own tests."""

import pytest
import trio
from msgspec.structs import replace

from hostler import Features, PodInfo, Settings
from hostler.objects import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    Namespace,
    ObjectMeta,
    PersistentVolumeClaim,
    StorageClass,
    from_data,
)
from hostler.planning import explain
from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import container, examine

MEBI = 2**20


def made(kind, name, **fields):
    return from_data(kind, {"metadata": {"name": name}, **fields})


def with_claim(driver, *objects):
    """A pod whose claim of 25Gi is yet to be provisioned by the driver ``disk``, and its surroundings."""
    return make_pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]), [
        *map(make_node, "ab"),
        made(StorageClass, "s", provisioner="disk", volumeBindingMode="WaitForFirstConsumer"),
        made(
            PersistentVolumeClaim,
            "c",
            spec={"storageClassName": "s", "resources": {"requests": {"storage": "25Gi"}}},
        ),
        made(CSIDriver, "disk", spec=driver),
        *objects,
    ]


def room_on(node, size):
    near = {"matchLabels": {"kubernetes.io/hostname": node}}
    return made(CSIStorageCapacity, node, storageClassName="s", capacity=size, nodeTopology=near)


def declaring(name, *features):
    node = make_node(name)
    return replace(node, status=replace(node.status, declared_features=features))


LOPSIDED = [*map(make_node, "ab"), make_pod("busy", memory="8Gi", node_name="b")]
WITH_IMAGE = (
    make_pod(volumes=[{"name": "v", "image": {"reference": "data"}}]),
    [make_node(images={"data:latest": 523 * MEBI})],
)
SCORES = {
    "balance of no requests": (
        "NodeResourcesBalancedAllocation",
        make_pod(),
        LOPSIDED,
        {"1.32": [100, 75], "1.33": None},
    ),
    "balance": (
        "NodeResourcesBalancedAllocation",
        make_pod(cpu=2),
        LOPSIDED,
        {"1.35": [75, 100], "1.36": [62, 87]},
    ),
    "an image volume": ("ImageLocality", *WITH_IMAGE, {"1.35": [0], "1.36": [51], "1.37": [25]}),
    "free storage": (
        "VolumeBinding",
        *with_claim({"storageCapacity": True}, room_on("a", "100Gi"), room_on("b", "50Gi")),
        {"1.36": None, "1.37": [75, 50]},
    ),
}


@pytest.mark.parametrize(("plugin", "pod", "objects", "scores"), SCORES.values(), ids=SCORES)
def test_scores(plugin, pod, objects, scores):
    assert {version: examine(plugin, pod, objects, version=version)[1] for version in scores} == scores


RESTARTS_ALL = [container() | {"restartPolicyRules": [{"action": "RestartAllContainers"}]}]
UNDECLARED = "node(s) didn't match Pod's required features"
DECLARING = [
    declaring("a", "RestartAllContainersOnContainerExits"),
    declaring("b", "UserNamespacesHostNetworkSupport"),
]
SIDECAR = [container("side", [{"hostPort": 80}], "Always")]
AWAY_FROM_NO_TEAM = {
    "topologyKey": "kubernetes.io/hostname",
    "labelSelector": {},
    "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]},
}
TOO_NEAR = "node(s) didn't match pod anti-affinity rules"
REASONS = {
    "namespaces that lack a label": (
        "InterPodAffinity",
        make_pod(
            affinity={
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [AWAY_FROM_NO_TEAM]}
            }
        ),
        [
            make_node("a"),
            Namespace(ObjectMeta("red", labels={"team": "x"})),
            make_pod("other", namespace="red", node_name="a"),
        ],
        {"1.33": [""], "1.34": [TOO_NEAR], "1.36": [TOO_NEAR], "1.37": [""]},
    ),
    "taints": (
        "TaintToleration",
        make_pod(),
        [make_node("a", taints=["soft:PreferNoSchedule", "k=v", "next"]), make_node("b")],
        {
            "1.33": ["node(s) had untolerated taint {k: v}", ""],
            "1.34": ["node(s) had untolerated taint(s)", ""],
        },
    ),
    "a sidecar's port": (
        "NodePorts",
        make_pod(init_containers=SIDECAR),
        [make_node("a"), make_pod("other", init_containers=SIDECAR, node_name="a")],
        {"1.33.5": [""], "1.33.6": ["node(s) didn't have free ports for the requested pod ports"]},
    ),
    "restarting all containers": (
        "NodeDeclaredFeatures",
        make_pod(init_containers=RESTARTS_ALL),
        DECLARING,
        {"1.35": ["", ""], "1.36": ["", UNDECLARED]},
    ),
    "user namespaces": (
        "NodeDeclaredFeatures",
        make_pod(host_network=True, host_users=False),
        DECLARING,
        {"1.36": [UNDECLARED, ""]},
    ),
    "user namespaces off the host's network": (
        "NodeDeclaredFeatures",
        make_pod(host_users=False),
        DECLARING,
        {"1.36": ["", ""]},
    ),
    "a missing driver": (
        "NodeVolumeLimits",
        *with_claim(
            {"preventPodSchedulingIfMissing": True}, made(CSINode, "a", spec={"drivers": [{"name": "disk"}]})
        ),
        {"1.36": ["", ""], "1.37": ["", "disk CSI driver is not installed on the node"]},
    ),
    "one that does not mind": ("NodeVolumeLimits", *with_claim({}), {"1.37": ["", ""]}),
    "Portworx": (
        "NodeVolumeLimits",
        make_pod(volumes=[{"name": "v", "portworxVolume": {"volumeID": "x"}}]),
        [
            make_node("a"),
            made(CSINode, "a", spec={"drivers": [{"name": "pxd.portworx.com", "allocatable": {"count": 0}}]}),
        ],
        {"1.35": [""], "1.36": ["node(s) exceed max volume count"]},
    ),
}


@pytest.mark.parametrize(("plugin", "pod", "objects", "reasons"), REASONS.values(), ids=REASONS)
def test_reasons(plugin, pod, objects, reasons):
    found = {version: examine(plugin, pod, objects, version=version)[0] for version in reasons}
    assert {version: [", ".join(each) for each in nodes] for version, nodes in found.items()} == reasons


@pytest.mark.parametrize(
    ("version", "cpu", "ending"),
    [
        ("1.33", 5, "preemption: 0/1 nodes are available: 1 Insufficient cpu."),
        ("1.34", 5, "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."),
        ("1.36", 4, "1 Insufficient cpu."),
        ("1.37", 4, "cpu. preemption: found a potential placement for pod on node a, preempting 1 victims"),
    ],
)
def test_what_preemption_says(version, cpu, ending):
    objects = [make_node("a"), make_pod("low", cpu=1, node_name="a"), make_pod(cpu=cpu, priority=9)]
    (found,) = trio.run(explain, objects, None, Settings(kubernetes_version=version))
    assert found.message.endswith(ending)


def running(cpu, allocated=None):
    return {"resources": {"requests": {"cpu": cpu}}, "allocatedResources": {"cpu": allocated or cpu}}


INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
TWO = {"containers": [container("a", cpu="1"), container("b", cpu="3")]}
SWAPPED = {"containerStatuses": [{"name": "a", **running("3")}, {"name": "b", **running("1")}]}
POD_LEVEL = {"resources": {"requests": {"cpu": "2"}}}
SIZES = {
    "containers trade sizes": (TWO, SWAPPED, {"1.32": 4000, "1.33": 6000, "1.36": 6000, "1.37": 4000}),
    "pod-level requests": (POD_LEVEL, {}, {"1.33": None, "1.34": 2000}),
    "the pod shrinks": (POD_LEVEL, running("3", "4"), {"1.35": 2000, "1.36": 4000, "1.37": 4000}),
    "the pod cannot grow": (POD_LEVEL, running("1") | INFEASIBLE, {"1.35": 2000, "1.36": 1000, "1.37": 1000}),
    "the pod's status stands for its containers'": (
        TWO,
        running("5") | SWAPPED,
        {"1.36": 6000, "1.37": 5000},
    ),
    "an init container shrinks": (
        {"init_containers": [container("i", cpu="1")]},
        {"initContainerStatuses": [{"name": "i", **running("2")}]},
        {"1.36": 1000, "1.37": 2000},
    ),
}


@pytest.mark.parametrize(("spec", "status", "cpu_milli"), SIZES.values(), ids=SIZES)
def test_the_size_of_a_pod(spec, status, cpu_milli):
    pod = PodInfo(make_pod(status=status, **spec))
    assert {
        version: pod.under(Features.of(version)).requests.get("cpu") for version in cpu_milli
    } == cpu_milli
