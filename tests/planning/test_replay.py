"""Plans that look right on a snapshot, and what the world makes of them."""

import pytest

from hostler import Settings
from hostler.objects import HOSTNAME_LABEL, Pod
from hostler.planning import Sandbox, capacity, consolidate, drain, scale_up, simulate
from hostler.testing import make_node, make_pod
from tests.planning.plans import DISK, bought, document, gang, group, read, replica, storage_class, workload


def sized(node, **cpus):
    return [replica(name, node, app=name, cpu=cpu) for name, cpu in cpus.items()]


async def test_an_order_that_strands_a_pod_is_changed():
    """Spreading sends the largest pod to the large node, which the two others need."""
    nodes = make_node("old", cpu=16), make_node("small", cpu=3), make_node("large", cpu=4)
    plan = await drain([*nodes, *sized("old", x=3, y=2, z=2)], ["old"])
    assert (plan.blocked, {move.pod: move.to for move in plan.moves}["default/x"]) == ([], "small")
    assert "the order matters" in plan.warnings[0]


@pytest.mark.parametrize("seed", range(4))
async def test_a_drain_that_needs_a_lucky_tie_is_refused(seed):
    """The second pod follows the first, and needs a label that only one of two equal nodes has."""
    follows = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "x"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [follows]}}
    follower = replica("y", "old", app="y", affinity=affinity, node_selector={"disk": "fast"})
    nodes = make_node("old", labels={"disk": "fast"}), make_node("a", labels={"disk": "fast"}), make_node("b")
    plan = await drain([*nodes, *sized("old", x=1), follower], ["old"], settings=Settings(seed=seed))
    assert [each.pod for each in plan.blocked] == ["default/y"]


async def test_an_ordered_set_replaces_nothing_above_an_unready_replica():
    unready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
    pods = [
        replica("db-0", "b", app="db", kind="StatefulSet", status=unready),
        replica("db-1", "a", app="db", kind="StatefulSet"),
    ]
    plan = await drain(read(make_node("a"), make_node("b"), workload("StatefulSet", "db", 2), *pods), ["a"])
    assert "until default/db-0 is ready" in plan.blocked[0].reason


async def test_pods_that_share_a_disk_move_together_or_not_at_all():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    items = storage_class("Immediate"), document("PersistentVolumeClaim", "data", spec=DISK)
    pods = [replica(name, "a", volumes=volumes) for name in "pq"]
    plan = await drain(read(make_node("a"), make_node("b"), *items, *pods), ["a"])
    assert [(move.to, move.step) for move in plan.moves] == [("b", 1)] * 2
    plan = await drain(read(*map(make_node, "abc"), *items, *pods), ["a"])
    assert ["ReadWriteOnce" in each.reason for each in plan.blocked] == [True] * 2


async def test_a_job_that_survives_one_eviction_may_not_survive_two():
    spec = {"template": workload("Job", "work")["spec"]["template"], "parallelism": 2, "backoffLimit": 1}
    pods = [replica(name, "a", app="work", kind="Job") for name in "pq"]
    plan = await drain(
        read(make_node("a"), make_node("b"), document("Job", "work", "batch/v1", spec=spec), *pods), ["a"]
    )
    assert (len(plan.moves), "BackoffLimitExceeded" in plan.blocked[0].reason) == (1, True)


async def test_consolidation_is_cut_back_to_what_the_templates_need():
    nodes = [make_node(name) for name in "abc"]
    shrunk = [replica(f"web-{name}", name, cpu=1) for name in "abc"]
    plan = await consolidate(read(*nodes, workload("ReplicaSet", "web", 3, cpu="3"), *shrunk))
    assert (len(plan.remove), plan.tight_count) == (1, 2)


async def test_a_question_does_not_change_the_next_answer():
    nodes = [make_node(name) for name in "abc"]
    sandbox = await Sandbox.of(
        read(*nodes, workload("Deployment", "web", 5), replica("big", app="big", cpu=9))
    )
    first = await drain(sandbox, ["a"])
    await capacity(sandbox, read(workload("Deployment", "web", 2)))
    await scale_up(sandbox, [group("g", cpu=16)])
    await consolidate(sandbox)
    assert await drain(sandbox, ["a"]) == first


async def test_nodes_come_in_waves_where_small_pods_would_take_them_all():
    objects = [*(make_pod(f"small-{index}", cpu="100m") for index in range(30)), make_pod("whole", cpu=4)]
    plan = await scale_up(objects, [group("g", 1)])
    assert (plan.pending, list(map(len, plan.waves)), plan.tight_cost) == ([], [1, 1], 2)


async def test_the_nodes_of_a_plan_are_enough_for_the_scheduler():
    pods = [make_pod(f"p{index}", cpu=cpu) for index, cpu in enumerate([1, 1, 1, 1, 2, 2, 3, 3, 2])]
    groups = [group("g", 1)]
    plan = await scale_up(pods, groups)
    result = await simulate([*bought(plan, groups), *pods])
    assert (len(plan.waves), result.pending, plan.cost > plan.tight_cost) == (1, [], True)
    assert all(pod.ready for pod in result.cluster.objects(Pod))


async def test_no_copy_of_an_ordered_gang_fits():
    database = workload("StatefulSet", "db", 2)
    database["spec"]["template"]["metadata"] |= gang("g", 2)
    assert (await capacity([make_node("a")], read(database))).copies == 0


async def test_the_pods_of_a_node_that_is_being_removed_need_room_too():
    going = make_node("going", taints=["ToBeDeletedByClusterAutoscaler:NoSchedule"])
    sandbox = await Sandbox.of(
        [going, make_node("a"), make_node("b"), *sized("going", x=3), *sized("a", y=3)]
    )
    assert [each.pod for each in (await drain(sandbox, ["a"])).blocked] == ["default/y"]
    assert [(each.pod, each.node) for each in (await drain(sandbox, ["b"])).blocked] == [
        ("default/x", "going")
    ]
    assert [move.to for move in (await drain(sandbox, ["going"])).moves] == ["b"]
    assert (await capacity(sandbox, [make_pod(cpu=2)])).copies == 0
    assert (await consolidate(sandbox)).remove == []


UNREACHABLE = make_node(
    "a", taints=[f"node.kubernetes.io/unreachable:{each}" for each in ("NoSchedule", "NoExecute")]
)


async def test_the_pods_of_an_unreachable_node_are_part_of_its_drain():
    sandbox = await Sandbox.of([UNREACHABLE, make_node("b", cpu=2), *sized("a", x=1, y=3)])
    plan = await drain(sandbox, ["a"])
    assert ([move.pod for move in plan.moves], [each.pod for each in plan.blocked]) == (
        ["default/x"],
        ["default/y"],
    )
    assert (await capacity(sandbox, [make_pod(cpu=1)])).copies == 1
    assert (await consolidate(sandbox)).remove == []


@pytest.mark.parametrize(
    "status",
    [
        {"conditions": [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}]},
        {"expectedPods": 3},
    ],
)
async def test_a_dumped_budget_knows_more_of_an_absent_owner_than_its_pods_show(status):
    spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
    budget = document("PodDisruptionBudget", "web", "policy/v1", spec=spec, status=status)
    objects = read(
        make_node("a"),
        make_node("b"),
        budget,
        replica("p", "a"),
        replica("q", node_selector={HOSTNAME_LABEL: "b"}),
    )
    assert ["budget" in each.reason for each in (await drain(objects, ["a"])).blocked] == [True]


@pytest.mark.parametrize("seed", range(4))
async def test_room_to_spare_is_no_guard_against_a_node_that_evicts(seed):
    briefly = [{"key": "spot", "operator": "Exists", "tolerationSeconds": 30}]
    nodes = *map(make_node, "abc"), make_node("d", taints=["spot:NoExecute"])
    plan = await drain([*nodes, replica("p", "a", tolerations=briefly)], ["a"], settings=Settings(seed=seed))
    assert "only for 30 s" in plan.blocked[0].reason


ON_FAST = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "Exists"}]}]}
INJECTED = {
    "affinity": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ON_FAST}}},
    "a selector": {"node_selector": {"disk": "fast"}},
    "a request": {"memory": "1Ti"},
}


@pytest.mark.parametrize("added", INJECTED.values(), ids=INJECTED)
async def test_what_a_webhook_added_to_a_pod_holds_for_its_replacement(added):
    nodes = make_node("a", labels={"disk": "fast"}, memory="2Ti"), make_node("b")
    limits = document(
        "LimitRange", "r", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
    )
    objects = read(*nodes, limits, workload("ReplicaSet", "web", 1), replica("p", "a", cpu=1, **added))
    assert [each.pod for each in (await drain(objects, ["a"])).blocked] == ["default/p"]


async def test_a_protected_pod_is_not_preempted_in_passing():
    kept = replica("kept", "b", app="kept", cpu=3, annotations={"karpenter.sh/do-not-disrupt": "24h"})
    urgent = replica("p", "a", cpu=4, priority=9)
    plan = await drain([make_node("a"), make_node("b"), make_node("c", cpu=3), kept, urgent], ["a"])
    assert [(each.pod, "do-not-disrupt" in each.reason) for each in plan.blocked] == [("default/kept", True)]


async def test_pending_pods_are_not_retried_at_each_step():
    huge = [replica(f"huge-{index}", app="huge", cpu=9) for index in range(50)]
    sandbox = await Sandbox.of(
        [*map(make_node, "ab"), *huge, *(replica(f"p{index}", "a") for index in range(10))]
    )
    assert not (await drain(sandbox, ["a"])).blocked
    assert sandbox.tries < 10 * 35 + 2 * len(huge)


async def test_no_group_is_chosen_whose_kubelet_would_refuse_the_pod():
    groups = [
        group(name, price, labels={"kubernetes.io/os": name})
        for name, price in (("windows", 1), ("linux", 2))
    ]
    pods = [make_pod(os={"name": "linux"})]
    assert [each.group for each in (await scale_up(pods, groups)).add] == ["linux"]
    assert "runs windows" in (await scale_up(pods, groups[:1])).pending[0].message


async def test_copies_of_a_dumped_pod_come_from_its_template():
    resized = replica("web-1", "elsewhere", cpu=1, status={"phase": "Running"})
    assert (
        await capacity([make_node("a")], read(workload("ReplicaSet", "web", 1, cpu="3"), resized))
    ).copies == 1


async def test_a_new_release_does_not_get_what_the_old_one_tolerated():
    old = workload(
        "StatefulSet", "db", 1, pod={"tolerations": [{"operator": "Exists"}], "nodeSelector": {"a": "b"}}
    )
    objects = read(make_node("a", labels={"a": "b"}, taints=["db:NoSchedule"]), old)
    assert (await capacity(objects, read(workload("StatefulSet", "db", 1)))).copies == 0
