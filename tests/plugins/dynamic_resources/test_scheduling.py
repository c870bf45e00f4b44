"""Claims through the real actors, on the embedded cluster."""

from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from hostler import Conflict, EmbeddedCluster, OutcomeUnknown, Plugin, Profile, Refused, Scheduler, Status
from hostler.manifests import load
from hostler.objects import Pod, ResourceClaim, ResourceClaimStatus
from hostler.planning.simulate import simulate
from hostler.testing import make_node, make_pod, schedule
from tests.plugins.dynamic_resources.builders import (
    allocated_on,
    asks,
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

MANIFESTS = Path(__file__).parents[4] / "shared/data/manifests/dra"
ON_B = {"kubernetes.io/hostname": "b"}
OTHER_POD = {"reservedFor": [{"resource": "pods", "name": "other", "uid": "other"}]}


def two_nodes(*objects):
    nodes = [obj for name in "ab" for obj in (make_node(name), make_slice(name, devices(1)))]
    return [*nodes, make_class(), *objects]


def claim_of(cluster, name="p"):
    return next(claim for claim in cluster.objects(ResourceClaim) if claim.name == name)


def from_template(name="p"):
    """A pod whose claim from a template is called `made`."""
    return make_pod(
        name,
        metadata={"uid": name},
        resource_claims=[{"name": "gpu", "resourceClaimTemplateName": "template"}],
        status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "made"}]},
    )


def made_for(name):
    return make_claim(
        "made", ownerReferences=[{"kind": "Pod", "name": name, "uid": name, "controller": True}]
    )


@asynccontextmanager
async def running(objects, *plugins, cluster_type=EmbeddedCluster):
    """The cluster, and every decision, once the first pods have been tried."""
    cluster, decisions, profile = cluster_type(objects), [], Profile.default()
    for plugin in plugins:
        profile = profile.with_plugin(plugin)
    scheduler = Scheduler(cluster, [profile], every_pod=True)
    scheduler.observe(decisions.extend)
    async with scheduler:
        await trio.sleep(0.5)
        yield cluster, decisions


PENDING = {
    "no claim": ([user("p")], 'could not find ResourceClaim "default/p"'),
    "no template": (
        [make_pod("p", resource_claims=[{"name": "gpu", "resourceClaimTemplateName": "absent"}])],
        'pod "default/p": ResourceClaim not created yet',
    ),
    "another pod's claim": ([from_template(), made_for("other")], "(pod is not owner)"),
    "a claim on its way out": (
        [user("p"), make_claim("p", uid="p", deletionTimestamp="2025-01-01T00:00:00Z")],
        'resourceclaim "p" is being deleted',
    ),
    "a full claim": (
        [
            user("p"),
            make_claim(
                "p",
                status=allocated_on("a")
                | {"reservedFor": [{"resource": "jobs", "name": "j", "uid": str(n)} for n in range(256)]},
            ),
        ],
        "resourceclaim in use",
    ),
    "a claim that another pod uses elsewhere": (
        [user("p", node_selector=ON_B), make_claim("p", uid="p", status=allocated_on("a") | OTHER_POD)],
        "1 resourceclaim not available on the node. still not schedulable",
    ),
    "binding conditions": (
        [user("p"), make_claim("p", status=allocated_on("a", bindingConditions=["attached"]))],
        "bindingConditions, which this scheduler does not support",
    ),
    "an extended resource from a class": (
        [make_pod("p", requests={"x.io/gpu": 1}), make_class("x", extendedResourceName="x.io/gpu")],
        "this scheduler does not allocate x.io/gpu from a DeviceClass",
    ),
}


@pytest.mark.parametrize("name", PENDING)
def test_pending(name):
    objects, reason = PENDING[name]
    assert reason in schedule(two_nodes(*objects))["default/p"].message


def test_a_device_plugin_may_still_supply_a_resource_that_a_class_names():
    objects = [make_node("c", allocatable={"x.io/gpu": 1}), *PENDING["an extended resource from a class"][0]]
    assert schedule(two_nodes(*objects))["default/p"].node_name == "c"


def test_preemption_frees_no_devices():
    victim = user("victim", node_name="b", priority=0)
    claims = make_claim("victim", status=allocated_on("b")), make_claim("p")
    decision = schedule(two_nodes(victim, *claims, user("p", node_selector=ON_B, priority=9)))["default/p"]
    assert (decision.node_name, decision.victims) == ("", ())


async def test_a_claim_is_written_before_its_pod_is_bound(autojump_clock):
    async with running(two_nodes(make_claim("p"), user("p"))) as (cluster, _):
        claim, (pod,) = claim_of(cluster), cluster.objects(Pod)
    assert [result.pool for result in claim.status.allocation.devices.results] == [pod.spec.node_name]
    assert [consumer.uid for consumer in claim.status.reserved_for] == [pod.metadata.uid]
    assert int(claim.metadata.resource_version) < int(pod.metadata.resource_version)


async def test_a_claim_on_the_wrong_node_is_given_up(autojump_clock):
    objects = two_nodes(make_claim("p", status=allocated_on("a")), user("p", node_selector=ON_B))
    async with running(objects) as (cluster, decisions):
        await trio.sleep(5)
    assert "deallocation of ResourceClaim completed" in decisions[0].message
    assert (decisions[-1].node_name, claim_of(cluster).status.allocation.devices.results[0].pool) == (
        "b",
        "b",
    )


class SlowWatch(EmbeddedCluster):
    async def watch(self, kind, since, deliver):
        await trio.sleep(20 if kind is ResourceClaim else 0)
        await super().watch(kind, since, deliver)


async def test_a_device_is_taken_before_the_watch_shows_it(autojump_clock):
    objects = two_nodes(*map(make_claim, "pqr"), user("p"), user("q"))
    async with running(objects, cluster_type=SlowWatch) as (cluster, decisions):
        cluster.add([user("r")])
        await trio.sleep(60)
    assert sorted(decision.pod.name for decision in decisions if decision.node_name) == ["p", "q"]
    assert given(claim_of(cluster, "r")) is None


class RefusesP(Plugin):
    async def pre_bind(self, pod, node_name):
        return Status.unschedulable("no") if pod.name == "p" else None


async def test_a_pod_that_is_not_bound_leaves_a_shared_claim_to_the_others(autojump_clock):
    objects = two_nodes(make_claim("p"), *(user(name, "p") for name in "pqr"))
    async with running(objects, RefusesP) as (cluster, decisions):
        status = claim_of(cluster).status
    assert sorted(consumer.name for consumer in status.reserved_for) == ["q", "r"]
    assert {d.node_name for d in decisions if d.node_name} == {status.allocation.devices.results[0].pool}


class LateUnreserve(EmbeddedCluster):
    """The first binding is refused, and the write that then unreserves the claim is kept for later."""

    refused, late = False, None

    async def bind(self, pod, node_name):
        if not self.refused:
            self.refused = True
            raise Refused("not now")
        await super().bind(pod, node_name)

    async def patch(self, kind, key, changes, *, status=False):
        if self.refused and not self.late:
            self.late = partial(super().patch, kind, key, changes, status=status)
            raise OutcomeUnknown("the request timed out")
        return await super().patch(kind, key, changes, status=status)


async def test_a_late_unreserve_cannot_undo_the_next_attempt(autojump_clock):
    async with running(two_nodes(make_claim("p"), user("p")), cluster_type=LateUnreserve) as (cluster, made):
        await trio.sleep(5)
        assert made[-1].node_name
        with pytest.raises(Conflict):
            await cluster.late()
        assert [consumer.name for consumer in claim_of(cluster).status.reserved_for] == ["p"]


async def test_an_allocation_that_somebody_else_made_first_is_kept(autojump_clock):
    class Racing(EmbeddedCluster):
        async def patch(self, kind, key, changes, *, status=False):
            if not claim_of(self).status.allocation:
                await super().patch(kind, key, {"status": allocated_on("b", "theirs")}, status=True)
            return await super().patch(kind, key, changes, status=status)

    async with running(two_nodes(make_claim("p"), user("p")), cluster_type=Racing) as (cluster, decisions):
        await trio.sleep(5)
    assert "got allocated elsewhere in the meantime" in decisions[0].message
    assert (decisions[-1].node_name, given(claim_of(cluster))) == ("b", "theirs")


def deallocate(cluster):
    cluster.add([replace(claim_of(cluster, "old"), status=ResourceClaimStatus())])


OLD, RULE = make_claim("old", status=allocated_on("b")), make_taint_rule("rule")
WAITS_ON_B = [make_claim("p"), user("p", node_selector=ON_B)]
WAKES = {
    "its claim appears": ([user("p")], lambda cluster: cluster.add([make_claim("p")])),
    "its generated claim appears": ([from_template()], lambda cluster: cluster.add([made_for("p")])),
    "its class appears": (
        [make_claim("p", asks(want(deviceClassName="x"))), user("p")],
        lambda cluster: cluster.add([make_class("x")]),
    ),
    "a device appears": ([OLD, *WAITS_ON_B], lambda cluster: cluster.add([make_slice("b", devices(2))])),
    "a claim is deallocated": ([OLD, *WAITS_ON_B], deallocate),
    "a claim is deleted": ([OLD, *WAITS_ON_B], lambda cluster: cluster.remove(OLD)),
    "a taint is lifted": ([RULE, *WAITS_ON_B], lambda cluster: cluster.remove(RULE)),
}


@pytest.mark.parametrize("name", WAKES)
async def test_a_parked_pod_wakes_only_for_what_may_help(name, autojump_clock):
    objects, help_it = WAKES[name]
    async with running(two_nodes(*objects)) as (cluster, decisions):
        cluster.add([make_claim("unrelated"), make_claim("elsewhere", status=allocated_on("z"))])
        await trio.sleep(30)
        assert len(decisions) == 1
        help_it(cluster)
        await trio.sleep(1)
    assert decisions[-1].node_name


@pytest.mark.parametrize("path", sorted(MANIFESTS.glob("*.yaml")), ids=lambda path: path.stem)
async def test_published_examples(path, autojump_clock):
    objects = [make_node("a"), make_class("gpu.example.com"), make_class("gpu.nvidia.com")]
    objects.append(
        make_slice("a", [device(f"d{n}", {"memory": "80Gi"}, model="LATEST-GPU-MODEL") for n in range(8)])
    )
    result = await simulate([*objects, *load([path]).objects])
    claims = result.cluster.objects(ResourceClaim)
    assert (result.pending, result.failures) == ([], [])
    assert claims
    assert all(map(given, claims))
