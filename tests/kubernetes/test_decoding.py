import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from hostler import EmbeddedCluster, Scheduler, objects
from hostler.cluster.kubernetes.decoding import decode
from hostler.cluster.protocol import UNREADABLE
from hostler.objects import Node, Pod, pod_requests, to_document
from hostler.testing import make_node, make_pod

TOO_BIG = "1e100"


def read(kind, document):
    return decode(kind, json.dumps(document).encode())


def pod_document(**spec):
    tolerations = [{"key": "a", "operator": "Exists"}]
    pod = make_pod(cpu=1, requests={"example.com/gpu": 1}, labels={"app": "x"}, tolerations=tolerations)
    document = to_document(pod)
    document["spec"] |= spec
    return document


def test_a_bound_pod_of_unreadable_size_takes_all_of_whatever_it_names():
    document = pod_document(nodeName="a")
    document["spec"]["containers"][0]["resources"]["requests"]["cpu"] = TOO_BIG
    with capture_logs() as logs:
        pod = read(Pod, document)
    assert (pod.spec.node_name, pod.metadata.labels) == ("a", {"app": "x"})
    assert set(pod_requests(pod.spec)) == {"cpu", "memory", "ephemeral-storage", "pods", "example.com/gpu"}
    assert min(pod_requests(pod.spec).values()) >= 10**9
    assert [(log["key"], log["fields"]) for log in logs] == [
        ("default/pod", ["spec.containers[0].resources.requests"])
    ]


async def first_decision(*objects):
    async with Scheduler(EmbeddedCluster(objects), every_pod=True) as scheduler:
        return await anext(scheduler.decisions())


UNSUPPORTED = {
    "spec.affinity.podAntiAffinity": {"affinity": {"podAntiAffinity": 1}},
    "spec.workloadRef": {"workloadRef": {"name": "job", "podGroup": "workers"}},
    "spec.tolerations[0].operator": {"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]},
}


@pytest.mark.parametrize(("field", "spec"), UNSUPPORTED.items(), ids=UNSUPPORTED)
async def test_a_pod_stays_pending_with_the_field_that_is_beyond_us_named(virtual_time, field, spec):
    roomy = make_node("a", allocatable={"example.com/gpu": 1})
    document = pod_document(**spec)
    document["metadata"]["uid"] = "from-a-newer-server"
    decision = await first_decision(roomy, read(Pod, document))
    assert not decision.node_name
    assert field in decision.message


async def test_not_even_a_pod_without_requests_joins_one_that_cannot_be_read(virtual_time):
    broken = read(Pod, pod_document(nodeName="a", affinity={"podAntiAffinity": 1}))
    decision = await first_decision(make_node("a"), broken, make_pod("light", priority=1))
    assert (decision.node_name, decision.victims) == ("", ())
    assert decision.message.startswith("0/1 nodes are available: 1 Too many pods.")


def test_an_unreadable_limit_changes_nothing():
    document = pod_document()
    document["spec"]["containers"][0]["resources"]["limits"] = {"cpu": TOO_BIG}
    assert read(Pod, document) == read(Pod, pod_document())


def test_a_pod_with_a_great_many_faults_keeps_its_node():
    pod = read(Pod, pod_document(nodeName="a", containers=[{"ports": 1}] * 1000))
    assert pod.spec.node_name == "a"
    assert pod.metadata.annotations[UNREADABLE].endswith(", spec.containers")


def places(value):
    for place in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, place
        yield from places(value[place])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_no_damage_to_a_pending_pod_fails_and_any_cut_marks_it(data):
    term = {
        "topologyKey": "zone",
        "labelSelector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]},
    }
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term, copy.deepcopy(term)]}
    document = pod_document(affinity={"podAntiAffinity": required}, nodeSelector={"disk": "ssd"})
    spots = list(places(document["spec"]))
    for index in data.draw(st.sets(st.integers(0, len(spots) - 1), min_size=1, max_size=4)):
        parent, place = spots[index]
        parent[place] = data.draw(st.sampled_from([True, [None, True], {"x": [True]}, None]))
    with capture_logs() as logs:
        pod = read(Pod, document)
    assert pod.key == "default/pod"
    assert bool(logs) == (UNREADABLE in pod.metadata.annotations)


def test_a_node_with_an_unreadable_taint_takes_no_pods():
    document = to_document(make_node("a", zone="z"))
    document["spec"] = {"taints": [{"key": "dedicated"}]}
    node = read(Node, document)
    assert (node.spec.unschedulable, node.status.allocatable["pods"].value) == (True, 0)
    assert node.metadata.labels == make_node("a", zone="z").metadata.labels


HELD = {"devices": {"results": [{"request": "r", "driver": "d", "pool": "p", "device": "gpu-0"}]}}
OTHER_KINDS = {
    "a volume suits no node": (
        objects.PersistentVolume,
        {"spec": {"capacity": {"storage": TOO_BIG}}},
        lambda volume: not volume.spec.node_affinity.required.matches("a", {}),
    ),
    "an unbound claim has no class": (
        objects.PersistentVolumeClaim,
        {"spec": {"storageClassName": "fast", "resources": {"requests": {"storage": TOO_BIG}}}},
        lambda claim: claim.storage_class == UNREADABLE,
    ),
    "a bound claim keeps its volume": (
        objects.PersistentVolumeClaim,
        {"spec": {"volumeName": "v", "resources": {"requests": {"storage": TOO_BIG}}}},
        lambda claim: (claim.spec.volume_name, claim.storage_class) == ("v", ""),
    ),
    "a class provisions for no pod": (
        objects.StorageClass,
        {"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": 1},
        lambda storage_class: storage_class.volume_binding_mode == "Immediate",
    ),
    "capacity is nowhere": (
        objects.CSIStorageCapacity,
        {"nodeTopology": {}, "capacity": "1Ti", "maximumVolumeSize": TOO_BIG},
        lambda capacity: capacity.node_topology is None,
    ),
    "a slice offers nothing": (
        objects.ResourceSlice,
        {"spec": {"driver": "d", "pool": {"name": "p"}, "devices": [{"name": "gpu-0", "taints": 1}]}},
        lambda resource_slice: resource_slice.spec.devices == (),
    ),
    "a device class selects nothing": (
        objects.DeviceClass,
        {"spec": {"selectors": 1}},
        lambda device_class: device_class.spec.selectors[0].cel.expression == "false",
    ),
    "a new device claim cannot be met": (
        objects.ResourceClaim,
        {"spec": {"devices": {"constraints": 1}}},
        lambda claim: claim.spec.devices.requests[0].exactly.device_class_name == UNREADABLE,
    ),
    "an allocated claim keeps its devices": (
        objects.ResourceClaim,
        {"spec": {"devices": {"constraints": 1}}, "status": {"allocation": HELD}},
        lambda claim: claim.status.allocation.devices.results[0].device == "gpu-0",
    ),
}


@pytest.mark.parametrize(("kind", "document", "holds"), OTHER_KINDS.values(), ids=OTHER_KINDS)
def test_an_unreadable_object_keeps_what_it_holds_and_offers_nothing(kind, document, holds):
    assert holds(read(kind, {"metadata": {"name": "x"}, **document}))
