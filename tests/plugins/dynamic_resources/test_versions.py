"""What later versions of Kubernetes do with devices, worked out from their source."""

import pytest
import trio
from msgspec.structs import replace

from hostler import ClusterSnapshot, Features, NoNodePassed, Profile, Settings
from hostler.objects import DeviceClass, Pod, PodSpec, ResourceClaim, backing_class, from_data
from hostler.planning import drain, explain, simulate
from hostler.testing import make_node, make_pod
from hostler.testing.virtual_time import run_virtually
from hostler_plugins.dynamic_resources.extended import claim_for, pod_status_for
from tests.plugins.dynamic_resources.builders import (
    DRIVER,
    allocated_on,
    asks,
    device,
    devices,
    given,
    make_claim,
    make_class,
    make_slice,
    user,
    want,
)
from tests.plugins.verdicts import container

GPU = "example.com/gpu"
NO_DEVICES = "cannot allocate all claims"
INVALID = "invalid resource pools were encountered"
PREPARED = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}


def on(version):
    return Settings(kubernetes_version=version)


def judged(version, objects, profile=None):
    """The explanation of the one pending pod."""
    (found,) = trio.run(explain, objects, profile and [profile], on(version))
    return found


def outcome(version, slices, spec):
    """The devices that a claim gets on the one node, or the reason."""
    claim = make_claim("p", spec)
    snapshot = ClusterSnapshot([make_node("a"), make_class(), *slices, claim], settings=on(version))
    try:
        snapshot.schedule_pod_on_any_node_matching(user("p"))
    except NoNodePassed as refusal:
        return str(refusal).removeprefix("0/1 nodes are available: 1 ").removesuffix(".")
    return given(snapshot.get(ResourceClaim, claim.key))


TWICE = make_slice("a", [device("x"), device("x")], name="bad")
SHARED = [make_slice("a", devices(2, {"memory": 10}, shared=True))]
POOLS = {
    "an incomplete pool": ([make_slice("a", devices(1), slices=2)], want(), "1.34", "d0", "1.35", NO_DEVICES),
    "an invalid pool": (
        [TWICE],
        want(),
        "1.34",
        "pool bad is invalid: duplicate device name x",
        "1.35",
        INVALID,
    ),
    "beside a sound one": (
        [TWICE, make_slice("a", devices(1), name="good")],
        want(),
        "1.34",
        "pool bad is invalid: duplicate device name x",
        "1.35",
        "d0",
    ),
    "a counter that is missing": (
        [make_slice("a", [device("x", draws={"slots": 1}), device("y")])],
        want(),
        "1.34",
        "y",
        "1.35",
        INVALID,
    ),
    "two shares": (SHARED, want(2, share={"memory": 1}), "1.35", "d0=1 d0=1", "1.36", "d0=1 d1=1"),
    "more shares than devices": (
        SHARED,
        want(3, share={"memory": 1}),
        "1.35",
        "d0=1 d0=1 d0=1",
        "1.36",
        NO_DEVICES,
    ),
    "binding conditions": (
        [make_slice("a", devices(1, fields=PREPARED))],
        want(),
        "1.35",
        "device(s) have bindingConditions, which this scheduler does not support",
        "1.36",
        "d0",
    ),
}


@pytest.mark.parametrize(("slices", "asked", "old", "before", "new", "after"), POOLS.values(), ids=POOLS)
def test_the_version_decides_the_devices(slices, asked, old, before, new, after):
    assert [outcome(version, slices, asks(asked)) for version in (old, new)] == [before, after]


def test_pools_with_binding_conditions_come_last():
    slices = [
        make_slice("a", [device("slow", fields=PREPARED)], name="first"),
        make_slice("a", [device("ready")], name="second"),
    ]
    assert outcome("1.36", slices, asks(want())) == "ready"


@pytest.mark.parametrize(("version", "scores"), [("1.34", [None, None]), ("1.35", [200, 174])])
def test_an_earlier_choice_scores_higher(version, scores):
    nodes = [
        obj
        for name, count in (("a", 2), ("b", 1))
        for obj in (make_node(name), make_slice(name, devices(count)))
    ]
    found = judged(version, [*nodes, make_class(), make_claim("p", asks([want(2), want(1)])), user("p")])
    assert [node.scores.get("DynamicResources") for node in found.nodes] == scores


@pytest.mark.parametrize(
    ("true", "since", "fits"),
    [
        ((), "", True),
        (("Attached",), "2020", True),
        ((), "2020", False),
        ((), "2999", True),
        (("Attached", "Broken"), "2999", False),
    ],
)
def test_an_allocation_is_given_up_if_its_driver_fails_or_is_late(true, since, fits):
    status = allocated_on("a", **PREPARED)
    status["allocation"]["allocationTimestamp"] = since and f"{since}-01-01T00:00:00Z"
    status["devices"] = [
        {
            "driver": DRIVER,
            "pool": "a",
            "device": "d0",
            "conditions": [{"type": each, "status": "True"} for each in true],
        }
    ]
    found = judged("1.36", [make_node("a"), make_class(), make_claim("p", status=status), user("p")])
    assert found.node == "a" if fits else "default/p would be deallocated" in found.message


def mixed_cluster(*others):
    """A node with a device plugin, one with two devices, and one with neither."""
    nodes = [make_node("plugin", allocatable={GPU: 1}), make_node("dra"), make_node("bare")]
    return [*nodes, make_slice("dra", devices(2)), make_class(extendedResourceName=GPU), *others]


def wanting(name="p", count=1, resource=GPU, **keywords):
    return make_pod(name, requests={resource: count}, metadata={"uid": name}, **keywords)


@pytest.mark.parametrize(
    ("version", "pod", "reasons"),
    [
        ("1.35", wanting(), {"plugin": None, "dra": f"Insufficient {GPU}", "bare": f"Insufficient {GPU}"}),
        ("1.36", wanting(), {"plugin": None, "dra": None, "bare": NO_DEVICES}),
        ("1.36", wanting(count=2), {"plugin": f"Insufficient {GPU}", "dra": None, "bare": NO_DEVICES}),
        (
            "1.36",
            wanting(resource="deviceclass.resource.kubernetes.io/gpu"),
            {"plugin": NO_DEVICES, "dra": None, "bare": NO_DEVICES},
        ),
    ],
)
def test_a_class_supplies_a_resource_where_the_node_has_none(version, pod, reasons):
    found = judged(version, mixed_cluster(pod))
    assert {node.name: node.reasons[0].reason if node.reasons else None for node in found.nodes} == reasons


def test_without_the_plugin_no_class_supplies_anything():
    found = judged("1.36", mixed_cluster(wanting()), Profile.default().without("DynamicResources"))
    assert [node.name for node in found.nodes if node.feasible] == ["plugin"]


def test_a_class_that_comes_later_is_noticed():
    snapshot = ClusterSnapshot([make_node("dra"), make_slice("dra", devices(1))], settings=on("1.36"))
    for _ in range(3):
        with pytest.raises(NoNodePassed):
            snapshot.schedule_pod_on_any_node_matching(wanting())
    snapshot.put(make_class(extendedResourceName=GPU))
    assert snapshot.schedule_pod_on_any_node_matching(wanting()) == "dra"
    with pytest.raises(NoNodePassed, match=NO_DEVICES):
        snapshot.schedule_pod_on_any_node_matching(wanting("q"))
    snapshot.unschedule_pod("default", "p", "dra")
    assert snapshot.schedule_pod_on_any_node_matching(wanting("q")) == "dra"


def test_devices_count_in_the_score_of_a_resource():
    strategy = {"type": "MostAllocated", "resources": [{"name": GPU}]}
    profile = Profile.default().with_plugin("NodeResourcesFit", {"scoring_strategy": strategy})
    other = [
        make_node("half"),
        make_slice("half", devices(4)),
        make_claim("c", status=allocated_on("half")),
    ]
    found = judged("1.36", mixed_cluster(*other, wanting()), profile)
    scores = {node.name: node.scores["NodeResourcesFit"] for node in found.nodes if node.feasible}
    assert scores == {"plugin": 100, "dra": 50, "half": 50}


def test_each_device_is_given_once_and_its_pod_is_told():
    pods = [wanting(f"p{number}") for number in range(4)]
    result = run_virtually(lambda: simulate(mixed_cluster(*pods), settings=on("1.36")))
    assert sorted(each.node for each in result.placed) == ["dra", "dra", "plugin"]
    claims = {claim.name: given(claim) for claim in result.cluster.objects(ResourceClaim)}
    told = (pod.status.extended_resource_claim_status for pod in result.cluster.objects(Pod))
    assert (
        sorted(claims[each.resource_claim_name] for each in told if each)
        == sorted(claims.values())
        == ["d0", "d1"]
    )


def test_a_claim_left_by_an_earlier_attempt_is_replaced():
    left = claim_for(wanting(count=2), {GPU: make_class()}, Features.of("1.36"))
    left = replace(
        left,
        metadata=replace(left.metadata, name="left"),
        status=make_claim("c", status=allocated_on("dra")).status,
    )
    result = run_virtually(lambda: simulate(mixed_cluster(wanting(count=2), left), settings=on("1.36")))
    assert [given(claim) for claim in result.cluster.objects(ResourceClaim)] == ["d0 d1"]


@pytest.mark.parametrize(("count", "moves"), [(1, ["dra"]), (3, [])])
def test_a_drain_moves_a_pod_from_a_device_plugin_to_devices(count, moves):
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}]}
    pod = make_pod(
        "p", requests={GPU: count}, node_name="plugin", metadata=owner, status={"phase": "Running"}
    )
    result = trio.run(lambda: drain(mixed_cluster(pod), ["plugin"], settings=on("1.36")))
    assert [move.to for move in result.moves] == moves


def test_the_newest_class_supplies_a_resource():
    def made(name, year):
        metadata = {"name": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
        return from_data(DeviceClass, {"metadata": metadata, "spec": {"extendedResourceName": GPU}})

    assert backing_class(GPU, {"a": made("a", 2020), "c": made("c", 2021), "b": made("b", 2021)}).name == "b"


def gpus(name, count, restart_policy=""):
    return container(name, restart_policy=restart_policy, cpu="1", **{GPU: count})


@pytest.mark.parametrize(
    ("version", "init", "main", "counts", "uses"),
    [
        ("1.34", [gpus("i", 2)], [gpus("a", 1)], {0: 2, 1: 1}, "a1 i0"),
        ("1.34", [gpus("i", 1), gpus("j", 3)], [], {0: 1, 1: 3}, "i0 j1"),
        ("1.35", [], [gpus("a", 1), gpus("b", 2)], {0: 1, 1: 2}, "a0 b1"),
        ("1.35", [gpus("i", 2)], [gpus("a", 1), gpus("b", 2)], {1: 1, 2: 2}, "a1 b2 i1 i2"),
        ("1.35", [gpus("i", 2), gpus("j", 4)], [gpus("a", 1)], {1: 3, 2: 1}, "a2 i1 i2 j1 j2"),
        ("1.36", [gpus("s", 1, "Always"), gpus("i", 2)], [gpus("a", 1)], {0: 1, 1: 1, 2: 1}, "a2 i1 i2 s0"),
    ],
)
def test_init_containers_borrow_the_devices_of_later_ones(version, init, main, counts, uses):
    pod, backed = (
        Pod(spec=from_data(PodSpec, {"initContainers": init, "containers": main})),
        {GPU: make_class()},
    )
    requests = claim_for(pod, backed, Features.of(version)).spec.devices.requests
    assert {r.name: r.exactly.count for r in requests} == {
        f"container-{n}-request-1": count for n, count in counts.items()
    }
    mappings = pod_status_for(pod, backed, Features.of(version))["extendedResourceClaimStatus"][
        "requestMappings"
    ]
    assert (
        " ".join(sorted(each["containerName"] + each["requestName"].split("-")[1] for each in mappings))
        == uses
    )
