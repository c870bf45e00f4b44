"""Devices that are also extended resources: what quotas charge for them, and when their use is unknown."""

import json

import pytest

from hostler import EmbeddedCluster, Features
from hostler.objects import ResourceClaim, ResourceQuota, from_data, to_document
from hostler.testing import make_node, make_pod
from tests.cli.test_versions import running
from tests.planning.plans import document, workload
from tests.plugins.dynamic_resources.builders import (
    asks,
    devices,
    make_claim,
    make_class,
    make_slice,
    user,
    want,
)

GPU, IMPLICIT = "example.com/gpu", "deviceclass.resource.kubernetes.io/gpu"
CLUSTER = [
    *(running(name, "v1.36.3", cpu=8) for name in "ab"),
    *(make_slice(name, devices(2)) for name in "ab"),
    make_class(extendedResourceName=GPU),
]
TEMPLATE = document("ResourceClaimTemplate", "t", "resource.k8s.io/v1", spec={"spec": asks(want())})
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}
GATE = "--feature-gates", "DRAExtendedResource=true"


def quota(resource, hard, used=0):
    name = f"requests.{resource}"
    return document(
        "ResourceQuota", "q", spec={"hard": {name: str(hard)}}, status={"used": {name: str(used)}}
    )


def claiming(replicas):
    pod = {"resourceClaims": [{"name": "g", "resourceClaimTemplateName": "t"}]}
    return workload("Deployment", "web", replicas, pod=pod)


def requesting(replicas, resource=GPU):
    container = {"name": "main", "resources": {"limits": {resource: "1"}}}
    return workload("Deployment", "web", replicas, pod={"containers": [container]})


@pytest.fixture
def file(tmp_path):
    def write(*items, name="in.json"):
        documents = [each if isinstance(each, dict) else to_document(each) for each in items]
        (tmp_path / name).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": documents}))
        return tmp_path / name

    return write


@pytest.mark.parametrize("resource", [GPU, IMPLICIT])
@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ((), 1),
        (("--feature-gates", "DRAExtendedResource=false"), 3),
        (("--kubernetes-version", "1.35"), 3),
        (("--kubernetes-version", "1.35", *GATE), 1),
        (("--kubernetes-version", "1.34", *GATE), 3),
    ],
)
def test_a_claim_is_charged_as_an_extended_resource(hostler, file, resource, flags, count):
    ran = hostler(
        "simulate", "-f", file(*CLUSTER, TEMPLATE, quota(resource, 1), claiming(3)), *flags, "-o", "json"
    )
    assert (len(ran.json["placed"]), ran.status) == (count, int(count < 3))


@pytest.mark.parametrize("limited", [GPU, IMPLICIT])
@pytest.mark.parametrize("app", [requesting(1), requesting(1, IMPLICIT), claiming(1)])
def test_a_device_is_charged_once_under_each_name(hostler, file, limited, app):
    cluster = file(*CLUSTER, TEMPLATE, quota(limited, 2))
    answer = hostler("capacity", "-f", cluster, "--of", file(app, name="app.json"), "-o", "json").json
    assert answer["copies"] == 2
    assert f"used: requests.{limited}=2" in answer["message"]


@pytest.mark.parametrize("limited", [GPU, IMPLICIT])
@pytest.mark.parametrize("node", "ab")
def test_an_evicted_pod_gives_its_claim_back(hostler, file, limited, node):
    ran = hostler("drain", node, "-f", file(*CLUSTER, quota(limited, 1), requesting(1)))
    assert ran.status == 0, ran


def test_a_pod_whose_claim_a_quota_refuses_on_another_node_blocks_the_drain(hostler, file):
    no_claims = document("ResourceQuota", "q", spec={"hard": {"count/resourceclaims.resource.k8s.io": "0"}})
    listing = running("old", "v1.36.3", allocatable={GPU: 1})
    pod = make_pod("p", requests={GPU: 1}, node_name="old", metadata={"uid": "p", "ownerReferences": [OWNER]})
    assert hostler("drain", "old", "-f", file(*CLUSTER, listing, pod)).status == 0
    ran = hostler("drain", "old", "-f", file(*CLUSTER, listing, pod, no_claims), "-o", "json")
    assert (ran.status, "exceeded quota" in ran.json["blocked"][0]["reason"]) == (1, True), ran


def test_each_compared_version_admits_by_its_own_rules(hostler, file):
    cluster = file(*CLUSTER, TEMPLATE, quota(GPU, 1), claiming(3))
    versions = "--kubernetes-version", "1.35", "--kubernetes-version", "1.36"
    outcomes = hostler("compare", "-f", cluster, *versions, "-o", "json").json["outcomes"]
    assert [each["placed_count"] for each in outcomes] == [3, 1]


def test_what_is_used_does_not_depend_on_the_order_of_arrival():
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "p", "controller": True}
    marks = {
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "ownerReferences": [owner],
    }
    claims = [make_claim(name, uid=name, **marks) for name in ("own", "second")]
    pod = make_pod("p", requests={GPU: 1}, metadata={"uid": "p"})
    cluster = EmbeddedCluster([*claims, from_data(ResourceQuota, quota(GPU, 9, used=3))])
    cluster.storage.features = Features.of("1.36")
    cluster.add([make_class(extendedResourceName=GPU)])

    def used():
        return cluster.objects(ResourceQuota)[0].status.used[f"requests.{GPU}"].value

    assert used() == 3  # two claims, and one device that only the status knows of
    cluster.add([pod])
    assert used() == 3
    for claim in reversed(cluster.objects(ResourceClaim)):
        cluster.remove(claim)
    assert used() == 2


def bound(node="a", **fields):
    return make_pod("p", requests={GPU: 1}, node_name=node, metadata={"uid": "p"}, **fields)


NAMES_ITS_CLAIM = {"extendedResourceClaimStatus": {"resourceClaimName": "c"}}


@pytest.mark.parametrize(
    ("objects", "version", "is_unchecked"),
    [
        ([bound()], "1.36", True),
        ([bound()], "1.35", False),
        ([bound(status=NAMES_ITS_CLAIM)], "1.35", True),
        ([bound(status=NAMES_ITS_CLAIM), make_claim("c")], "1.36", False),
        ([bound(status={"phase": "Succeeded"})], "1.36", False),
        ([bound("plugin"), make_node("plugin", allocatable={GPU: 1})], "1.36", False),
        ([user("p", node_name="a")], "1.34", True),
    ],
)
def test_a_bound_pod_without_its_claim_is_unchecked(hostler, file, objects, version, is_unchecked):
    command = "explain", "-f", file(*CLUSTER, *objects, make_pod("new")), "--kubernetes-version", version
    ran = hostler(*command, "-o", "json")
    assert (ran.status, ran.json.get("unchecked")) == ((1, ["Pod default/p"]) if is_unchecked else (0, None))
    assert ("the devices of default/p count as free" in ran.err) == is_unchecked
    assert hostler(*command, "--allow-unchecked").status == 0
