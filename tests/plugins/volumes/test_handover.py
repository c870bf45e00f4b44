"""Binding claims through the running scheduler."""

from contextlib import asynccontextmanager

import pytest
import trio

from hostler import EmbeddedCluster, Profile, Scheduler
from hostler.objects import (
    BIND_COMPLETED,
    SELECTED_NODE,
    CSINode,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
)
from hostler.testing import schedule
from tests.plugins.volumes.builders import (
    LOCAL,
    MADE,
    NODES,
    TRACKED,
    bound,
    claim,
    csi_node,
    pool,
    user,
    volume,
    within,
)

KEY = "default/data"
PRE_BIND = 'running PreBind plugin "VolumeBinding": binding volumes: '


@pytest.mark.parametrize("task_order", range(3))
def test_two_pods_never_get_one_volume(task_order):
    pods = [obj for name in "wxyz" for obj in (claim(name), user(name, name=name))]
    volumes = [volume(f"pv-{name}", on=name) for name in "abc"]
    decisions = schedule([*NODES, LOCAL, *volumes, *pods], task_order=task_order)
    assert sorted(decision.node_name for decision in decisions.values()) == ["", "a", "b", "c"]


@pytest.mark.parametrize(
    "storage", [[claim(), volume(on="a"), volume("x", on="b")], [claim(of="made")]], ids=["existing", "made"]
)
def test_pods_that_share_a_waiting_claim_follow_the_first(storage):
    decisions = schedule([*NODES, LOCAL, MADE, *storage, *(user("data", name=name) for name in "xyz")])
    assert len({decision.node_name for decision in decisions.values()} - {""}) == 1
    assert all(decision.node_name for decision in decisions.values())


def test_an_ephemeral_claim_is_made_and_provisioned():
    source = {"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "made"}}}}
    assert schedule([*NODES, MADE, user(source)])["default/pod"].node_name


def test_a_claim_that_nothing_provisions_ends_a_simulation_with_the_cause():
    picky = claim(of="made", selector={"matchLabels": {"x": "y"}})
    assert "binding volumes" in schedule([*NODES, MADE, picky, user("data")])["default/pod"].message


@asynccontextmanager
async def running(*objects):
    """A scheduler with no controllers: the test plays their part. Gives the cluster and the messages."""
    cluster, messages = EmbeddedCluster([NODES[0], LOCAL, MADE, *objects]), []
    profile = Profile.default().with_plugin("VolumeBinding", {"bind_timeout_s": 60})
    scheduler = Scheduler(cluster, [profile], every_pod=True)
    scheduler.observe(lambda decisions: messages.extend(d.message for d in decisions if d.message))
    async with scheduler:
        await trio.sleep(0.5)
        yield cluster, messages


async def node_of_pod(cluster):
    await trio.sleep(20)
    return (await cluster.get(Pod, "default/pod")).spec.node_name


async def finish_binding(cluster, volume_name, key=KEY):
    changes = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume_name}}
    await cluster.patch(PersistentVolumeClaim, key, changes)


async def test_the_pod_is_bound_only_after_its_claim(autojump_clock):
    async with running(claim(), volume(), user("data")) as (cluster, _):
        written, wanted = (
            await cluster.get(PersistentVolume, "pv"),
            await cluster.get(PersistentVolumeClaim, KEY),
        )
        assert written.spec.claim_ref == wanted.reference
        assert written.metadata.annotations == {"pv.kubernetes.io/bound-by-controller": "yes"}
        assert await node_of_pod(cluster) == ""
        await finish_binding(cluster, "pv")
        assert await node_of_pod(cluster) == "a"


async def give_up(cluster):
    await cluster.patch(PersistentVolumeClaim, KEY, {"metadata": {"annotations": {SELECTED_NODE: None}}})


async def dawdle(cluster):
    await trio.sleep(60)


async def make_elsewhere(cluster):
    await cluster.create(volume(on="c"))
    await finish_binding(cluster, "pv")


@pytest.mark.parametrize(
    ("provisioner", "cause"),
    [
        (give_up, PRE_BIND + 'provisioning failed for PVC "data"'),
        (make_elsewhere, PRE_BIND + 'pv "pv" node affinity doesn\'t match node "a"'),
        (
            lambda cluster: cluster.delete(PersistentVolumeClaim, KEY),
            'persistentvolumeclaim "data" was deleted',
        ),
        (dawdle, PRE_BIND + "context deadline exceeded"),
    ],
)
async def test_provisioning_that_goes_wrong_releases_the_pod(autojump_clock, provisioner, cause):
    async with running(claim(of="made"), user("data")) as (cluster, messages):
        assert (await cluster.get(PersistentVolumeClaim, KEY)).selected_node == "a"
        await provisioner(cluster)
        assert await node_of_pod(cluster) == ""
        assert messages[0] == cause


RESET = PRE_BIND + 'ClaimRef got reset for pv "pv"'


@pytest.mark.parametrize(
    ("meddle", "cause"),
    [
        (lambda cluster: cluster.patch(PersistentVolume, "pv", {"spec": {"claimRef": None}}), RESET),
        (lambda cluster: cluster.patch(PersistentVolume, "pv", {"spec": {"claimRef": {"name": "x"}}}), RESET),
        (lambda cluster: cluster.delete(PersistentVolume, "pv"), 'persistentvolume "pv" was deleted'),
    ],
    ids=["reset", "given to another", "deleted"],
)
@pytest.mark.parametrize("others", [[], ["slow"]], ids=["alone", "beside a claim that is being provisioned"])
async def test_a_volume_that_is_taken_away_ends_the_wait_at_once(autojump_clock, meddle, cause, others):
    objects = [claim(), claim("slow", of="made"), volume(), user(*others, "data", *others)]
    async with running(*objects) as (cluster, messages):
        await meddle(cluster)
        await trio.sleep(0.1)
        assert messages == [cause]


async def test_a_volume_is_looked_at_again_after_the_wait_for_another(autojump_clock):
    async with running(claim(), claim("slow", of="made"), volume(), user("data", "slow")) as (
        cluster,
        messages,
    ):
        await finish_binding(cluster, "pv")
        await trio.sleep(1)
        await cluster.delete(PersistentVolume, "pv")
        await cluster.create(volume("made", on="a"))
        await finish_binding(cluster, "made", "default/slow")
        assert await node_of_pod(cluster) == ""
        assert messages[0].endswith('persistentvolume "pv" was deleted')


async def test_a_volume_must_be_within_reach_of_the_node_as_it_is_now(autojump_clock):
    async with running(claim(of="made"), user("data")) as (cluster, messages):
        await cluster.patch(Node, "a", {"metadata": {"labels": {"disks.test/zone": "1"}}})
        await cluster.create(volume(nodeAffinity=within("disks.test/zone", "1")))
        await finish_binding(cluster, "pv")
        assert (await node_of_pod(cluster), messages) == ("a", [])


@pytest.mark.parametrize(
    ("meddling", "owner"),
    [
        pytest.param({"metadata": {"labels": {"x": "y"}}}, "data", id="a harmless change is written over"),
        pytest.param({"spec": {"claimRef": {"name": "theirs"}}}, "theirs", id="a rival keeps the volume"),
    ],
)
async def test_a_volume_that_changes_just_before_the_write(autojump_clock, meddling, owner):
    async with running(claim(), volume()) as (cluster, _):
        patch = cluster.patch

        async def meddle_first(kind, key, changes, **options):
            if kind is PersistentVolume:
                cluster.patch = patch
                await patch(kind, key, meddling)
            return await patch(kind, key, changes, **options)

        cluster.patch = meddle_first
        await cluster.create(user("data"))
        await trio.sleep(0.5)
        assert (await cluster.get(PersistentVolume, "pv")).spec.claim_ref.name == owner


DISK = bound(csi={"driver": "disk.test", "volumeHandle": "h"})


@pytest.mark.parametrize(
    ("objects", "change", "wakes"),
    [
        pytest.param([], lambda c: c.create(claim()), True, id="its claim comes"),
        pytest.param([], lambda c: c.create(claim("other")), False, id="another claim comes"),
        pytest.param([claim(), volume(on="c")], lambda c: c.create(volume("x", on="b")), True, id="a volume"),
        pytest.param(
            [claim()],
            lambda c: c.create(volume(claimRef={"namespace": "red", "name": "data"})),
            False,
            id="a volume of another namespace",
        ),
        pytest.param([claim(of="made"), TRACKED], lambda c: c.create(pool("b")), True, id="a pool"),
        pytest.param(DISK[:1], lambda c: c.create(volume("pv-data", on="c")), True, id="its bound volume"),
        pytest.param(
            [*DISK, csi_node("a", {"disk.test": 0})],
            lambda c: c.patch(CSINode, "a", {"metadata": {"labels": {"x": "y"}}}),
            True,
            id="the node's drivers change",
        ),
        pytest.param(
            [*DISK, csi_node("a", {"disk.test": 0}), user(name="old", node_name="a")],
            lambda c: c.delete(Pod, "default/old"),
            False,
            id="a pod without volumes goes",
        ),
        pytest.param(
            [claim(modes=["ReadWriteOncePod"], of="made"), user("data", name="old", node_name="a")],
            lambda c: c.delete(Pod, "default/old"),
            True,
            id="the claim's user goes",
        ),
    ],
)
async def test_what_wakes_a_parked_pod(autojump_clock, objects, change, wakes):
    async with running(*objects, user("data")) as (cluster, messages):
        assert len(messages) == 1
        await change(cluster)
        await trio.sleep(20)
        selected = any(each.selected_node for each in cluster.objects(PersistentVolumeClaim))
        assert (len(messages) > 1 or selected) == wakes
