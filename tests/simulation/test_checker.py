"""Each of the checker's rules can fail, also those that no planted bug reaches."""

import anyio
import pytest

from hostler import Decision, EmbeddedCluster
from hostler.cluster.protocol import WatchEvent
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL, Node, PersistentVolumeClaim, Pod, from_data
from hostler.testing import Violation, make_node, make_pod
from hostler.testing.simulation import claim_rules
from hostler.testing.simulation.checker import Checker
from hostler.testing.simulation.history import Horizon
from tests.snapshot.samples import claim

NOW = Horizon(10**6, 10**6)
WEB = {"app": "web"}


def required(key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": WEB}}
    return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}


def listening(**fields):
    return make_pod(containers=[{"name": "c", "ports": [{"containerPort": 80, "hostPort": 80}]}], **fields)


SPREAD = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
SPREAD |= {"labelSelector": {"matchLabels": WEB}}
BROKEN = {
    "overcommitted in cpu": (make_pod(cpu="4001m"), "a"),
    "port 80 is old's": (listening(), "a"),
    "taint closed is not tolerated": (make_pod(), "tainted"),
    "the node is cordoned": (make_pod(), "cordoned"),
    "not one that the pod asks for": (make_pod(node_selector={"disk": "ssd"}), "a"),
    "it is gone": (make_pod(), "absent"),
    "pod shuns": (make_pod(affinity={"podAntiAffinity": required(ZONE_LABEL)}), "a"),
    "no pod that it needs": (make_pod(affinity={"podAffinity": required(HOSTNAME_LABEL)}), "b"),
    "the skew": (make_pod(labels=WEB, topology_spread_constraints=[SPREAD]), "a"),
    "claim c is not allocated": (make_pod(resource_claims=[{"name": "c", "resourceClaimName": "c"}]), "a"),
}


async def bind_unchecked(pod, node_name):
    nodes = [make_node("a", zone="x"), make_node("b", zone="y"), make_node("tainted", taints=["closed"])]
    old = listening(name="old", labels=WEB, node_name="a")
    cluster = EmbeddedCluster([*nodes, make_node("cordoned", unschedulable=True), claim("c"), old, pod])
    checker = Checker(cluster)
    await checker.history.record([WatchEvent(obj) for obj in (*cluster.objects(Node), *cluster.objects(Pod))])
    checker.bound_by_another(await cluster.get(Pod, old.key))
    choice = checker.chosen(pod := await cluster.get(Pod, pod.key), node_name, NOW)
    await cluster.bind(pod, node_name)
    checker.binding(await cluster.get(Pod, pod.key), choice)
    return checker


@pytest.mark.parametrize("complaint", BROKEN)
async def test_a_bad_binding(complaint, autojump_clock):
    checker = await bind_unchecked(*BROKEN[complaint])
    with anyio.fail_after(1), pytest.raises(Violation, match=complaint):
        await checker.raise_violation()


@pytest.mark.parametrize(
    ("event", "complaint"),
    [
        (
            lambda checker: checker.decided([Decision(make_pod("a"), "", victims=(make_pod("b"),))], NOW),
            "no lower",
        ),
        (lambda checker: checker.eviction_requested("p", "uid", NOW), "nobody's victim"),
    ],
)
async def test_a_bad_eviction(event, complaint, autojump_clock):
    event(checker := Checker(EmbeddedCluster()))
    with anyio.fail_after(1), pytest.raises(Violation, match=complaint):
        await checker.raise_violation()


def test_a_device_or_volume_given_twice():
    objects = [claim(name, device="gpu") for name in "ab"]
    for name in "ab":
        document = {"metadata": {"name": name, "uid": name}, "spec": {"volumeName": "disk"}}
        objects.append(from_data(PersistentVolumeClaim, document))
    assert list(claim_rules.given_twice(EmbeddedCluster(objects))) == [
        "device p/gpu is given twice",
        "volume disk is given twice",
    ]
