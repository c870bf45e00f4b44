"""Devices on a real API server with the alpha gates on, beside the real kube-scheduler."""

import json
import random
from functools import partial

import anyio
import pytest

from hostler import Scheduler
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.objects import HOSTNAME_LABEL, Pod, ResourceClaim, to_data
from hostler.testing import make_node
from tests.cluster.control_plane import ControlPlane
from tests.plugins.dynamic_resources.builders import (
    allocated_on,
    asks,
    counters,
    device,
    devices,
    given,
    make_claim,
    make_class,
    make_slice,
    make_taint_rule,
    user,
    want,
)
from tests.plugins.dynamic_resources.cases import (
    CASES,
    EXPRESSIONS,
    NUMA,
    SELECTED,
    SIZES,
    STEPS,
    TAINT_RULES,
    UPSTREAM_FAULTS,
    opaque,
)

GATES = dict.fromkeys(["DRAConsumableCapacity", "DRAPartitionableDevices", "DRADeviceTaints"], True)
SCHEDULERS = {"theirs": "default-scheduler", "ours": "hostler"}
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"
FINALIZER = "resource.kubernetes.io/delete-protection"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(GATES, ["--runtime-config=resource.k8s.io/v1alpha3=true"]) as plane:
        plane.kubectl("label", "namespace", "default", "resource.kubernetes.io/admin-access=true")
        plane.create([make_class(config=[{"opaque": opaque("class")["opaque"]}])])
        plane.start_scheduler({"clientConnection": {"qps": -1}})
        yield plane


@pytest.fixture
async def live(plane):
    async with KubernetesCluster.connect(plane.kubeconfig) as cluster, Scheduler(cluster):
        yield cluster


async def create(plane, objects):
    await anyio.to_thread.run_sync(plane.create, objects)


async def settled(cluster, kind, names, done):
    """The objects by name, once each meets the condition."""
    with anyio.fail_after(60):
        while True:
            found = {obj.name: obj for obj in (await cluster.list(kind)).items if obj.name in names}
            if len(found) == len(names) and all(map(done, found.values())):
                return found
            await anyio.sleep(0.1)


def is_bound(pod):
    return bool(pod.spec.node_name)


def is_decided(pod):
    """Either scheduler may meet a pod before its claim."""
    condition = pod.status.condition("PodScheduled")
    return is_bound(pod) or (condition is not None and "could not find" not in condition.message)


def pinned(name, claim, node, scheduler="hostler"):
    return user(name, claim, node_selector={HOSTNAME_LABEL: node}, scheduler_name=scheduler)


async def side_by_side(plane, cluster, prefix, cases):
    """Gives each scheduler a node for each case, and then the claims in turn. Returns each side's claims."""
    nodes = {(side, name): f"{prefix}{n}-{side}" for side in SCHEDULERS for n, name in enumerate(cases)}
    await create(plane, [make_node(node) for node in nodes.values()])
    await create(plane, [make_slice(node, cases[n][0], **cases[n][1]) for (_, n), node in nodes.items()])
    await anyio.sleep(1)  # kube-scheduler does not show when it has seen the slices
    results = {side: {name: [] for name in cases} for side in SCHEDULERS}
    for turn in range(max(len(claims) for _, _, claims in cases.values())):
        due = {f"{node}-{turn}": key for key, node in nodes.items() if turn < len(cases[key[1]][2])}
        await create(plane, [make_claim(claim, cases[name][2][turn][0]) for claim, (_, name) in due.items()])
        await create(plane, [pinned(c, c, nodes[key], SCHEDULERS[key[0]]) for c, key in due.items()])
        await settled(cluster, Pod, due, is_decided)
        for claim, (side, name) in due.items():
            results[side][name].append(await cluster.get(ResourceClaim, f"default/{claim}"))
    return results


def without_side(claim):
    """All that a scheduler wrote, less what is named after it or drawn by lot."""
    written = to_data(claim.status)
    for consumer in written.get("reservedFor", ()):
        del consumer["uid"]
    for result in written.get("allocation", {}).get("devices", {}).get("results", ()):
        result["shareID"] = "shareID" in result
        result.pop("tolerations", None)  # 1.34.3 leaves them out
    return json.dumps([written, claim.metadata.finalizers], sort_keys=True).replace("theirs", "ours")


def assert_alike(results, names=None):
    for name in names or results["ours"]:
        for ours, theirs in zip(results["ours"][name], results["theirs"][name], strict=True):
            assert without_side(ours) == without_side(theirs), (ours.name, given(ours), given(theirs))


async def test_the_table_of_cases(plane, live):
    results = await side_by_side(plane, live, "case", CASES)
    for side, faults in ("ours", set()), ("theirs", UPSTREAM_FAULTS):
        got = {name: list(map(given, claims)) for name, claims in results[side].items()}
        assert {n: got[n] for n in CASES if (got[n] != [d for _, d in CASES[n][2]]) != (n in faults)} == {}
    assert_alike(results, CASES.keys() - UPSTREAM_FAULTS)


async def test_the_table_of_expressions(plane, live):
    cases = {
        text: ([SELECTED], {}, [(asks(want(selectors=[{"cel": {"expression": text}}])), None)])
        for text in EXPRESSIONS
    }
    results = await side_by_side(plane, live, "cel", cases)
    assert {text: bool(given(claim)) for text, (claim,) in results["theirs"].items()} == EXPRESSIONS
    assert_alike(results)


async def test_the_table_of_taint_rules(plane, live):
    for number, (selector, _) in enumerate(TAINT_RULES.values()):
        pools = [f"rule{number}-{side}" for side in SCHEDULERS]
        await create(plane, [make_taint_rule(pool, pool=pool, **selector) for pool in pools])
    cases = dict.fromkeys(TAINT_RULES, (NUMA, {}, [(asks(want()), None)]))
    results = await side_by_side(plane, live, "rule", cases)
    assert [given(claim) for (claim,) in results["theirs"].values()] == [d for _, d in TAINT_RULES.values()]
    assert_alike(results)


def random_case(seed):
    """Partitions, taints and shares. Only a lone device has capacity: kube-scheduler confuses several."""
    pick = random.Random(seed).choice
    family = seed % 3

    def partition(number):
        return device(f"d{number}", draws={"slots": pick([1, 2, 3])}, kind=pick([0, 1]))

    def plain(number):
        shared, taint = pick([False, False, True]), pick([None, None, "ecc"])
        return device(f"d{number}", shared=shared, taint=taint, kind=pick([0, 1]), side=pick([0, 1]))

    def option():
        if family == 2:
            return want(share=pick([None, {"memory": pick([1, 12, 26, 45, 70])}]))
        return want(
            pick([1, 1, 2, 3]), pick([None, "gpu.kind == 0", "gpu.kind == 1"]), tolerate=pick([None, "ecc"])
        )

    def claim():
        requests = [pick([option(), option(), [option(), option()]]) for _ in range(pick([1, 1, 2]))]
        return asks(*requests, match=pick([None, "side"]) if family == 0 else None)

    listed, fields = [
        ([plain(number) for number in range(6)], {}),
        ([partition(number) for number in range(6)], {"sharedCounters": counters({"slots": 9})}),
        (devices(1, {"memory": (100, pick([None, STEPS, SIZES]))}, shared=True), {}),
    ][family]
    return listed, fields, [(claim(), None) for _ in range(4)]


async def test_random_cases(plane, live):
    results = await side_by_side(plane, live, "random", {seed: random_case(seed) for seed in range(30)})
    outcomes = [bool(given(claim)) for claims in results["ours"].values() for claim in claims]
    assert 0.25 < sum(outcomes) / len(outcomes) < 0.9
    assert_alike(results)


async def test_many_pods_share_one_claim(plane, live):
    names = [f"sharer{number}" for number in range(40)]
    # The test's client sends JSON with spaces, which makes the API server refuse to patch this claim.
    claim = make_claim("shared", asks(want(), config=[opaque("a < b & é")]), finalizers=["example.com/own"])
    await create(plane, [make_node("shared"), make_slice("shared", devices(2)), claim])
    await create(plane, [pinned(name, "shared", "shared") for name in names])
    pods = await settled(live, Pod, names, is_bound)
    claim = await live.get(ResourceClaim, "default/shared")
    assert (given(claim), claim.metadata.finalizers) == ("d0", ("example.com/own", FINALIZER))
    assert sorted(c.uid for c in claim.status.reserved_for) == sorted(p.metadata.uid for p in pods.values())


async def test_a_burst_gets_each_device_once(plane, live):
    names = [f"burst{number}" for number in range(40)]
    await create(plane, [make_node("burst"), make_slice("burst", devices(30))])
    await create(plane, [obj for name in names for obj in (pinned(name, name, "burst"), make_claim(name))])
    await settled(live, Pod, names, is_decided)
    claims = await settled(live, ResourceClaim, names, bool)
    assert sorted(filter(None, map(given, claims.values()))) == sorted(f"d{n}" for n in range(30))


@pytest.mark.parametrize("side", SCHEDULERS)
async def test_a_claim_on_the_wrong_node_is_deallocated(plane, live, side):
    old, new = f"old-{side}", f"new-{side}"
    await create(
        plane, [obj for node in (old, new) for obj in (make_node(node), make_slice(node, devices(1)))]
    )
    await create(plane, [make_claim(side, finalizers=[FINALIZER])])
    patch = partial(plane.request, "PATCH", f"{CLAIMS}/{side}/status", {"status": allocated_on(old)})
    await anyio.to_thread.run_sync(patch)
    await create(plane, [pinned(side, side, new, SCHEDULERS[side])])
    await settled(live, Pod, [side], is_bound)
    claim = await live.get(ResourceClaim, f"default/{side}")
    assert [result.pool for result in claim.status.allocation.devices.results] == [new]
