from random import Random

import pytest
from msgspec.structs import replace

from hostler import InputError, Plugin, PluginError, Profile, Status
from hostler.objects import ZONE_LABEL, Node
from hostler.planning import Sandbox, drain, drain_each
from hostler.testing import make_node, make_pod
from hostler.testing.random_cluster import random_node, random_pod
from tests.planning.plans import (
    DISK,
    WANTS_GPU,
    apart,
    budget,
    carry_out,
    document,
    gang,
    gpu_class,
    gpus,
    near,
    read,
    replica,
    spread,
    storage_class,
    workload,
)

A, B, C = (make_node(name, zone=zone) for name, zone in (("a", "east"), ("b", "west"), ("c", "east")))
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
UNREADY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}


def on_a(count, **fields):
    return [replica(f"p{index}", "a", **fields) for index in range(count)]


async def checked(objects, nodes=("a",), **options):
    plan = await drain(objects, nodes, **options)
    carry_out(objects, plan.placed, plan.moves, () if plan.blocked else nodes)
    return plan


CASES = {
    "each move uses up room": ([*on_a(2, cpu=2), replica("x", "b", cpu=1)], 1, ["Insufficient cpu"]),
    "no controller": ([make_pod("bare", node_name="a")], 0, ["no controller"]),
    "emptyDir": (on_a(1, **SCRATCH), 0, ["local storage: emptyDir volume tmp"]),
    "hostPath": (on_a(1, volumes=[{"name": "h", "hostPath": {"path": "/"}}]), 0, ["hostPath volume h"]),
    "emptyDir in memory": (on_a(1, volumes=[{"name": "m", "emptyDir": {"medium": "Memory"}}]), 1, []),
    "a volume marked safe": (on_a(1, annotations={f"{SAFE}-local-volumes": "x,tmp"}, **SCRATCH), 1, []),
    "a pod marked safe": (on_a(1, annotations={SAFE: "true"}, **SCRATCH), 1, []),
    "a pod marked unsafe": (on_a(1, annotations={SAFE: "false"}), 0, ["safe-to-evict"]),
    "daemon and mirror pods stay": (
        [replica("d", "a", kind="DaemonSet"), replica("m", "a", kind="Node")],
        0,
        [],
    ),
    "a dumped budget is counted again once it is used": (
        [*on_a(3), budget(2)],
        1,
        ["allows no eviction"] * 2,
    ),
    "a budget allows nothing": ([*on_a(1), budget(0)], 0, ["default/budget allows no eviction"]),
    "another app's budget": ([*on_a(1), budget(0, "db")], 1, []),
    "an unready pod spends no budget": ([*on_a(1, **UNREADY), budget(0)], 1, []),
    "two budgets": ([*on_a(1), budget(1), budget(1, name="other")], 0, ["more than one"]),
    "anti-affinity": ([*on_a(1, **apart()), replica("x", "b")], 0, ["anti-affinity"]),
    "a follower waits for its leader": ([*on_a(1, cpu=2, **near("db")), replica("z", "a", app="db")], 2, []),
    "pods that cling together leave together": (on_a(2, **near("web")), 2, []),
    "even beside one that cannot": (
        [*on_a(2, **near("web")), replica("z", "a", app="db", **near("x"))],
        2,
        ["affinity"],
    ),
    "tolerating the cordon is no way back": (
        [*on_a(1, cpu=2, tolerations=[{"operator": "Exists"}]), replica("x", "b", cpu=3)],
        0,
        ["tolerates the cordon"],
    ),
    "a cordoned zone still counts for spreading": (
        [*on_a(1, **spread()), replica("x", "b")],
        0,
        ["would fit once the old nodes are deleted"],
    ),
    "a gang moves whole": (on_a(2, cpu=2, **gang("g", 2)), 2, []),
    "or not at all": ([*on_a(2, cpu=2, **gang("g", 2)), replica("x", "b", cpu=1)], 0, ["gang default/g"] * 2),
    "pending pods come first": ([*on_a(1, cpu=4), replica("new", cpu=1)], 0, ["Insufficient cpu"]),
}


@pytest.mark.parametrize(("objects", "move_count", "reasons"), CASES.values(), ids=CASES)
async def test_drain(objects, move_count, reasons):
    plan = await checked([A, B, *objects])
    assert len(plan.moves) == move_count
    for blocked, reason in zip(plan.blocked, reasons, strict=True):
        assert reason in blocked.reason


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
async def test_a_template_that_names_its_node_blocks(kind):
    plan = await checked(read(A, B, workload(kind, "pinned", 1, pod={"nodeName": "a"})))
    assert (plan.moves, ["nodeName: a" in each.reason for each in plan.blocked]) == ([], [True])


async def test_terminating_pods_need_no_place():
    plan = await drain([A, *on_a(1, metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"})], ["a"])
    assert (plan.moves, plan.blocked) == ([], [])


async def test_obstacles_can_be_ignored():
    objects = [
        A,
        B,
        budget(0),
        make_pod(node_name="a", labels={"app": "web"}, annotations={SAFE: "false"}, **SCRATCH),
    ]
    obstacles = {"budget", "no-controller", "local-storage", "safe-to-evict"}
    assert not (await checked(objects, ignore=obstacles)).blocked
    for kept in obstacles:
        assert (await checked(objects, ignore=obstacles - {kept})).blocked


async def test_a_typed_budget_counts_the_pods_that_were_just_placed():
    spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
    typed = read(
        A, B, workload("Deployment", "web", 4), document("PodDisruptionBudget", "b", "policy/v1", spec=spec)
    )
    plan = await checked(typed)
    assert (len(plan.placed), len(plan.moves), len(plan.blocked)) == (4, 2, 0)
    plan = await checked(typed, wait=False)
    assert (len(plan.moves), [each.reason for each in plan.blocked]) == (
        1,
        ["disruption budget default/b allows 1, which other moves use up"],
    )


@pytest.mark.parametrize(("room", "stranded"), [([C], []), ([], ["default/x"])])
async def test_a_replacement_preempts_and_its_victim_needs_room_too(room, stranded):
    only_b = {"node_selector": {ZONE_LABEL: "west"}}
    plan = await drain(
        [A, B, *room, *on_a(1, cpu=2, priority=9, **only_b), replica("x", "b", app="x", cpu=3)], ["a"]
    )
    assert [(move.to, victim.pod) for move in plan.moves for victim in plan.preempted] == [("b", "default/x")]
    assert [each.pod for each in plan.blocked] == stranded


@pytest.mark.parametrize(("others", "to"), [([B], None), ([B, C], "c")])
async def test_a_bound_volume_keeps_its_pod_in_its_zone(others, to):
    is_a = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    terms = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": is_a}]}
    prefers_a = {"nodeAffinity": terms}
    claims = [{"metadata": {"name": "data"}, "spec": DISK}]
    database = workload("StatefulSet", "db", 1, pod={"affinity": prefers_a}, volumeClaimTemplates=claims)
    plan = await checked(read(A, *others, storage_class(), database))
    assert [move.to for move in plan.moves] == ([to] if to else [])
    assert to or "PersistentVolume's node affinity" in plan.blocked[0].reason


async def test_an_ephemeral_volume_is_made_anew():
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": DISK}}}]
    sandbox = await Sandbox.of(read(A, B, storage_class(), replica("p", volumes=volumes)))
    [placed] = sandbox.placed
    plan = await drain(sandbox, [placed.node])
    assert [{move.from_, move.to} for move in plan.moves] == [{"a", "b"}]


@pytest.mark.parametrize(("b_count", "move_count"), [(2, 1), (1, 0)])
async def test_devices_are_released_and_allocated_again(b_count, move_count):
    pods = [replica(f"p{i}", cpu=1, resource_claims=WANTS_GPU) for i in range(2)]
    plan = await checked(read(A, B, *gpu_class(), gpus("a", 1), gpus("b", b_count), *pods))
    assert sorted(each.node for each in plan.placed) == ["a", "b"]
    assert (len(plan.moves), len(plan.blocked)) == (move_count, 1 - move_count)


async def test_each_node_and_zone_is_tried_alone():
    sandbox = await Sandbox.of([A, B, C, replica("p", "a", cpu=3), replica("q", "b", cpu=3)])
    before = sandbox.store.list_node_infos()
    by_node, by_zone = await drain_each(sandbox), await drain_each(sandbox, by=ZONE_LABEL)
    assert {name: bool(plan.blocked) for name, plan in (by_node | by_zone).items()} == {
        **dict.fromkeys(["a", "b", "c", "west"], False),
        "east": True,
    }
    after = sandbox.store.list_node_infos()
    assert [(i.node, list(i.pods)) for i in after] == [(i.node, list(i.pods)) for i in before]


async def test_async_plugins_have_their_say_and_their_failures_are_not_verdicts():
    class Remote(Plugin):
        async def filter(self, pod, node):
            return Status.unresolvable("too far") if 1 / len(pod.requests) and node.name == "b" else None

    profiles = [Profile.default().with_plugin(Remote)]
    assert [m.to for m in (await drain([A, B, C, *on_a(2, cpu=1)], ["a"], profiles)).moves] == ["c", "c"]
    with pytest.raises(PluginError, match="Remote"):
        await drain([A, B, *on_a(1)], ["a"], profiles)


async def test_nor_is_the_failure_of_a_gate():
    class Gate(Plugin):
        def pre_enqueue(self, pod):
            raise ValueError

    with pytest.raises(PluginError, match="Gate"):
        await drain([A, B, *on_a(1)], ["a"], [Profile.default().with_plugin(Gate)])


async def test_an_unknown_node_is_named():
    with pytest.raises(InputError, match="no node 'worker1'; did you mean 'worker-1'"):
        await drain([make_node("worker-1")], ["worker1"])


def without_priority(pod):
    return replace(pod, spec=replace(pod.spec, priority=0))


@pytest.mark.parametrize("seed", range(15))
async def test_random_drains_can_be_carried_out(seed):
    random = Random(seed)
    objects = [random_node(random, f"n{i}") for i in range(8)] + [
        without_priority(random_pod(random, f"p{i}")) for i in range(20)
    ]
    names = [obj.name for obj in objects if isinstance(obj, Node)][:3]
    plan = await checked(objects, names, ignore=["no-controller"])
    left = {each.pod for each in plan.placed if each.node in names}
    assert left == {each.pod for each in (*plan.moves, *plan.blocked)}
