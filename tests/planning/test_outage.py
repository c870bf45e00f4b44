from random import Random

import pytest

from hostler import InputError, Settings
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL
from hostler.planning import Sandbox
from hostler.planning.outage import first_fatal_loss, outage, outage_each, planner
from hostler.planning.outage.replacements import Replacements
from hostler.planning.ties import DEPENDS_ON_A_TIE
from hostler.testing import make_node, make_pod
from tests.cli.conftest import hostler, process_settings_restored  # noqa: F401
from tests.planning.plans import (
    DISK,
    apart,
    budget,
    document,
    near,
    read,
    replica,
    spread,
    storage_class,
    workload,
)

A, B, C = (make_node(name, zone=zone) for name, zone in (("a", "east"), ("b", "west"), ("c", "east")))
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
ON_A = {
    "preferredDuringSchedulingIgnoredDuringExecution": [
        {
            "weight": 100,
            "preference": {"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": ["a"]}]},
        }
    ]
}
PREFERS_A = {"affinity": {"nodeAffinity": ON_A}}
WITH_DISK = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}], **PREFERS_A}
DATA = storage_class(), document("PersistentVolumeClaim", "data", spec=DISK)


def ends(result):
    return {each.name: (each.surviving, each.ready) for each in result.workloads}


def job(**spec):
    template = {
        "spec": {"containers": [{"name": "main", "image": "app"}], "restartPolicy": "Never", **PREFERS_A}
    }
    return document("Job", "web", "batch/v1", spec={"template": template, **spec})


def quota(**hard):
    return document("ResourceQuota", "quota", spec={"hard": hard})


IGNORES_DISRUPTION = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
STUCK = {
    "no room": ([A, make_node("b", cpu=1), replica("web-0", "a", cpu=2)], "Insufficient cpu", False),
    "bare": ([A, B, make_pod("web", node_name="a")], "no controller", False),
    "tolerant": (
        [A, B, replica("web-0", "a", tolerations=[UNREACHABLE])],
        "tolerates an unreachable node",
        True,
    ),
    "stateful": ([A, B, workload("StatefulSet", "web", 1, pod=PREFERS_A)], "stays terminating", True),
    "zonal volume": (
        [A, B, *DATA, workload("Deployment", "web", 1, pod=WITH_DISK)],
        "PersistentVolume's node",
        False,
    ),
    "attached disk": (
        [A, C, *DATA, workload("Deployment", "web", 1, pod=WITH_DISK)],
        "attached to node a",
        True,
    ),
    "spread": ([A, B, replica("web-0", "a", **spread()), replica("web-1", "b", **spread())], "spread", True),
    "repelled": ([A, C, replica("web-0", "a", **apart(key=ZONE_LABEL))], "anti-affinity", True),
    "counted": ([A, B, quota(**{"count/pods": "1"}), replica("web-0", "a")], "exceeded quota", True),
    "failed job": ([A, B, job(backoffLimit=0)], "BackoffLimitExceeded", False),
    "patient job": ([A, B, job(podFailurePolicy=IGNORES_DISRUPTION)], "podFailurePolicy", True),
    "job that replaces failed pods": ([A, B, job(podReplacementPolicy="Failed")], "Policy Failed", True),
    "all down": ([A, replica("web-0", "a")], "every node is down", False),
}


@pytest.mark.parametrize(("objects", "reason", "deleting_helps"), STUCK.values(), ids=STUCK)
async def test_says_why_a_workload_does_not_come_back(objects, reason, deleting_helps):
    sandbox = await Sandbox.of(read(*objects))
    [web] = (await outage(sandbox, ["a"])).workloads
    assert (web.name, web.missing) == ("default/web", 1)
    assert reason in web.reason
    assert ("once the dead nodes are deleted" in web.reason) == deleting_helps
    assert (await outage(sandbox, ["a"], delete_nodes=True)).recovers == deleting_helps


async def test_no_eviction_rule_applies_and_daemons_are_left_out():
    keep = {
        "annotations": {"karpenter.sh/do-not-disrupt": "true"},
        "volumes": [{"name": "t", "emptyDir": {}}],
    }
    pods = replica("web-0", "a", **keep), replica("web-1", "b", **keep)
    result = await outage(
        [A, B, *pods, budget(0), replica("agent", "a", app="agent", kind="DaemonSet")], ["a"]
    )
    assert (ends(result), result.recovers, result.last_eviction_s) == ({"default/web": (1, 2)}, True, 350)


async def test_a_deployment_stands_for_its_replica_set():
    [web] = (await outage(read(A, B, workload("Deployment", "web", 2)), ["a"])).workloads
    assert (web.kind, web.name, web.wanted, web.surviving, web.ready) == (
        "Deployment",
        "default/web",
        2,
        1,
        2,
    )


async def test_a_victim_is_a_workload_that_loses_a_pod():
    pods = replica("web-0", "a", cpu=2), replica("spare-0", "b", app="spare", cpu=3, priority=-10)
    result = await outage([A, B, *pods], ["a"])
    assert ends(result) == {"default/spare": (1, 0), "default/web": (0, 1)}
    assert "preempts default/spare-0; no room" in result.workloads[0].reason


async def test_a_quota_stops_charging_for_pods_that_should_have_ended():
    sandbox = await Sandbox.of(read(A, B, quota(cpu="1"), workload("Deployment", "web", 1, pod=PREFERS_A)))
    for _ in range(2):
        result = await outage(sandbox, ["a"])
        assert result.recovers
        assert "quota" in result.warnings[0]


@pytest.mark.parametrize(
    ("size", "lost", "last_eviction_s"),
    [(3, 2, 360), (5, 3, None), (6, 3, 370), (5, 5, 390), (50, 28, None), (51, 29, 3150)],
)
async def test_the_node_controller_holds_back_when_most_of_a_zone_is_down(size, lost, last_eviction_s):
    nodes = [make_node(f"n{at}", zone="east") for at in range(size)]
    names = [node.name for node in nodes[:lost]]
    result = await outage([*nodes, B, replica("web-0", names[-1])], names)
    assert (result.recovers, result.last_eviction_s) == (last_eviction_s is not None, last_eviction_s)


@pytest.mark.parametrize(
    ("control_plane", "etcd_pods", "etcd_roles", "lost", "reason"),
    [
        ("xyz", "xyz", "", "x", ""),
        ("xyz", "xyz", "", "xy", "1 of 3 members"),
        ("xyz", "z", "", "xy", ""),
        ("xyz", "", "", "xy", "1 of 3 members left, if it runs on the control-plane nodes"),
        ("xy", "", "", "x", ""),
        ("xyz", "", "", "xyz", "no control-plane node"),
        ("z", "", "xyz", "xy", "1 of 3 members"),
    ],
)
async def test_nothing_is_replaced_without_a_control_plane(
    control_plane, etcd_pods, etcd_roles, lost, reason
):
    def roles(name):
        holders = {"control-plane": control_plane, "etcd": etcd_roles}
        return {f"node-role.kubernetes.io/{role}": "" for role, names in holders.items() if name in names}

    nodes = [make_node(name, zone=name, labels=roles(name)) for name in "xyz"]
    etcd = {"kind": "Node", "namespace": "kube-system", "labels": {"component": "etcd"}}
    members = [replica(f"etcd-{name}", name, app=name, **etcd) for name in etcd_pods]
    [web] = (await outage([*nodes, B, *members, replica("web-0", "x")], lost)).workloads
    assert web.missing == bool(reason)
    assert reason in web.reason


@pytest.mark.parametrize(("driver_kind", "had"), [("SparkApplication", 2), (None, 3)])
async def test_the_pods_of_a_pod_are_counted(driver_kind, had):
    driver = replica("driver", "b", kind=driver_kind) if driver_kind else make_pod("driver", node_name="b")
    executors = [replica(f"x{at}", "a", app="driver", kind="Pod", cpu=2) for at in range(2)]
    [spark] = (await outage([A, make_node("b", cpu=3), driver, *executors], ["a"])).workloads
    assert (spark.had, spark.surviving, spark.ready) == (had, had - 2, had - 1)
    assert "Insufficient cpu" in spark.reason


COUPLED = {
    "repelled": apart("web", ZONE_LABEL),
    "spread": {"labels": {"app": "web"}, **spread("web")},
    "attracted": near("web", ZONE_LABEL),
}


@pytest.mark.parametrize("rule", COUPLED.values(), ids=COUPLED)
@pytest.mark.parametrize("closed", ["east", "west"])
async def test_many_free_nodes_prove_nothing_if_one_pod_can_close_a_zone_to_another(rule, closed):
    nodes = [
        make_node(f"{zone}{at}", zone=zone, taints=["web"] * (zone == closed))
        for zone in ("east", "west")
        for at in range(3)
    ]
    web = replica("web-0", "a", cpu=1, tolerations=[{"key": "web", "operator": "Exists"}])
    sandbox = await Sandbox.of([A, *nodes, web, replica("x-0", "a", app="x", **rule)])
    assert not (await outage(sandbox, ["a"], delete_nodes=True)).recovers
    assert not (await outage_each(sandbox, delete_nodes=True))["node", "a"].recovers


async def test_each_warns_of_a_loss_that_gets_fewer_draws_than_it_would_alone(monkeypatch):
    monkeypatch.setattr(planner, "_SPARE_PLACEMENTS", 3)
    ranked = await outage_each([A, make_node("b", cpu=1), replica("web-0", "a", cpu=1)], among=["a"])
    assert "fewer draws" in ranked["node", "a"].warnings[0]


async def test_an_outcome_that_order_or_ties_decide_is_never_a_yes():
    nodes = make_node("a", cpu=8), make_node("b", cpu=2), make_node("c", cpu=2)
    pods = [replica(f"{app}-0", "a", app=app, cpu=cpu) for app, cpu in (("big", 2), ("x", 1), ("y", 1))]
    result = await outage([*nodes, *pods], ["a"])
    assert (result.recovers, result.depends_on_tie) == (False, True)
    assert result.workloads[0].reason.startswith(DEPENDS_ON_A_TIE)


async def test_each_ranks_nodes_and_zones_worst_first():
    objects = [A, B, C, make_pod("bare", node_name="c"), replica("web-0", "a")]
    ranked = await outage_each(objects)
    assert list(ranked)[:3] == [(ZONE_LABEL, "east"), ("node", "c"), ("node", "a")]
    assert [each.recovers for each in ranked.values()] == [False, False, True, True, True]
    assert list(await outage_each(objects, among=["a"])) == [("node", "a")]
    assert list(await outage_each(objects, by="zone")) == [("zone", "east"), ("zone", "west")]
    with pytest.raises(InputError, match="no node has the label"):
        await outage_each(objects, by="rack")


async def test_a_fork_can_be_asked_and_is_left_as_it_was():
    sandbox = await Sandbox.of([A, B, replica("web-0", "a")])
    assert await first_fatal_loss(sandbox) is None
    with sandbox.forked():
        sandbox.world.delete_node("b")
        await sandbox.world.settle()
        assert (await first_fatal_loss(sandbox)).nodes == ["a"]
        assert sandbox.world.pod("default/web-0").ready


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("delete_nodes", [False, True])
async def test_the_shortcut_for_many_losses_changes_no_answer(seed, delete_nodes, monkeypatch):
    rng = Random(seed)
    nodes = [make_node(f"n{at}", cpu=rng.choice([4, 6]), zone="xyz"[at % 3]) for at in range(18)]
    rules = {}, {"topologySpreadConstraints": spread("app-1")["topology_spread_constraints"]}, apart("app-2")
    apps = [
        workload(kind, f"app-{at}", rng.randint(2, 8), cpu=rng.choice(["500m", "1", "2"]), pod=pod)
        for at, (kind, pod) in enumerate(
            [*(("Deployment", each) for each in (*rules, {})), ("StatefulSet", {})]
        )
    ]
    limit = quota(**{"count/pods": str(sum(app["spec"]["replicas"] for app in apps) + 1 + seed)})
    sandbox, place, used = await Sandbox.of(read(*nodes, *apps, limit)), Replacements.place, []

    async def noted(*args, **kwargs):
        used.append(await place(*args, **kwargs))
        return used[-1]

    monkeypatch.setattr(Replacements, "place", noted)
    quick = await outage_each(sandbox, by=HOSTNAME_LABEL, delete_nodes=delete_nodes)
    monkeypatch.setattr(Replacements, "covers", lambda *_: False)
    assert any(used)
    assert quick == await outage_each(sandbox, by=HOSTNAME_LABEL, delete_nodes=delete_nodes)


def test_the_command(hostler):  # noqa: F811
    objects = [A, B, C, make_pod("bare", node_name="c"), replica("web-0", "a")]
    assert hostler("outage", "a", objects=objects).status == 0
    zone = hostler("outage", "-l", f"{ZONE_LABEL}=east", "-o", "json", objects=objects)
    assert (zone.status, [(w["kind"], w["ready"]) for w in zone.json["workloads"]]) == (
        1,
        [("Pod", 0), ("ReplicaSet", 1)],
    )
    each = hostler("outage", "--each", "-o", "json", objects=objects)
    assert (each.json["workloads"], each.json["each"][0]["name"]) == (zone.json["workloads"], "east")
    for bad in (), ("nope",), ("a", "--by", "rack"):
        assert hostler("outage", *bad, objects=objects).status == 2


def test_the_command_does_not_call_a_cluster_without_its_control_plane_recovered(hostler):  # noqa: F811
    objects = [make_node("x", labels={"node-role.kubernetes.io/control-plane": ""}), B, replica("web-0", "b")]
    for flags in ("x",), ("x", "--each"):
        ran = hostler("outage", *flags, objects=objects)
        assert "cluster recovers" not in ran.out
        assert "no control-plane node is left" in ran.err


@pytest.mark.parametrize("command", [("outage", "a"), ("upgrade", "a"), ("audit",)])
def test_an_input_of_nodes_alone_gets_a_warning(hostler, command):  # noqa: F811
    assert "the input has no pod" in hostler(*command, objects=[A, B]).err
    assert "the input has no pod" not in hostler(*command, objects=[A, B, replica("web-0", "b")]).err


@pytest.mark.parametrize("seed", range(4))
async def test_many_nodes_in_one_zone_do_not_help_a_pod_that_must_go_to_another(seed):
    """Only x1 can take the spread pod, and the other replacement may get there first."""
    cpus = {"dead": 4, "x1": 2, "y1": 4, "y2": 1, "y3": 1, "y4": 1, "y5": "3500m", "y6": "3500m"}
    nodes = [
        make_node(name, zone="y" if name[0] == "y" else "x", cpu=cpu, memory="8Gi" if cpu == 4 else "4Gi")
        for name, cpu in cpus.items()
    ]
    pods = [
        *(replica(f"filler-{node}", node, app="filler", cpu=2, memory="1Gi") for node in ("y5", "y6")),
        *(replica(f"web-{n}", n, app="web", cpu=1, memory="2Gi", **spread("web")) for n in ("dead", "y2")),
        *(replica(f"api-{n}", n, app="api", cpu="1500m", memory="1Gi", priority=5) for n in ("dead", "y1")),
    ]
    result = await outage([*nodes, *pods], ["dead"], settings=Settings(seed=seed))
    assert (result.recovers, result.depends_on_tie) == (False, True)


def replicas(app, nodes, **fields):
    return [replica(f"{app}-{at}", node, app=app, **fields) for at, node in enumerate(nodes)]


async def test_a_replacement_that_is_not_ready_yet_leaves_its_budget_nothing_to_spare():
    """So `big` preempts `small`, which has room elsewhere, and not `low`, which has none."""
    nodes = make_node("a", cpu=8), make_node("b", cpu="3500m"), make_node("c", cpu=2)
    guard = {"selector": {"matchLabels": {"app": "low"}}, "maxUnavailable": 1}
    objects = read(
        *nodes,
        document("PodDisruptionBudget", "low", "policy/v1", spec=guard),
        *replicas("low", "a", cpu=2, priority=-10),
        *replicas("big", "a", cpu=2, priority=10),
        *replicas("small", "c", cpu=1),
    )
    result = await outage(objects, ["a"])
    assert (result.recovers, result.depends_on_tie) == (False, True)


async def test_replacements_that_a_quota_releases_arrive_in_any_order():
    """The largest first is the only order that fits, and it is that of their priorities."""
    nodes = make_node("a", cpu=8), make_node("b", cpu=3, memory="64Gi"), make_node("c", cpu=2)
    first = {"priority": 10, "preemption_policy": "Never"}
    pods = *replicas("big", "a", cpu=3, **first), *replicas("small", "a", cpu=1, memory="1Gi")
    result = await outage(read(*nodes, *pods, quota(pods="2")), ["a"])
    assert "quota" in result.warnings[0]
    assert (result.recovers, result.depends_on_tie) == (False, True)


async def test_a_replacement_may_arrive_while_a_victim_is_still_ending(monkeypatch):
    nodes = make_node("a", cpu=8), make_node("b", cpu=2), make_node("c", cpu=1)
    pods = [
        *replicas("big", "a", cpu=2, priority=10),
        *replicas("web", "a", cpu=1),
        *replicas("victim", "b", cpu=1),
    ]
    sandbox, seen = await Sandbox.of([*nodes, *pods]), set()
    bind = sandbox.world.cluster.bind

    async def noted(pod, node_name):
        victim = sandbox.world.pod("default/victim-0")
        seen.add((pod.metadata.labels["app"], bool(victim and victim.metadata.deletion_timestamp)))
        await bind(pod, node_name)

    monkeypatch.setattr(sandbox.world.cluster, "bind", noted)
    await outage(sandbox, ["a"], delete_nodes=True)
    assert {("web", True), ("web", False)} <= seen
    assert ("big", True) not in seen


@pytest.mark.parametrize(
    ("cpus", "may_recover", "verdict", "of_each"),
    [
        ((2, 1, 1), True, "may not recover", "may not recover"),
        ((2, 2, 2), False, "No run recovers", "(no run recovers)"),
    ],
)
def test_luck_that_may_save_all_is_told_from_luck_that_picks_who_suffers(
    hostler,  # noqa: F811
    cpus,
    may_recover,
    verdict,
    of_each,
):
    nodes = make_node("a", cpu=8), make_node("b", cpu=2), make_node("c", cpu=2)
    pods = [replica(f"{app}-0", "a", app=app, cpu=cpu) for app, cpu in zip("xyz", cpus, strict=True)]
    ran = hostler("outage", "a", "-o", "json", objects=[*nodes, *pods])
    assert (ran.status, ran.json["depends_on_tie"], ran.json["shortfall_varies"]) == (1, may_recover, True)
    assert verdict in hostler("outage", "a", objects=[*nodes, *pods]).out
    assert of_each in hostler("outage", "a", "--each", objects=[*nodes, *pods]).out


@pytest.mark.parametrize("seed", range(4))
async def test_rules_over_two_labels_can_ask_for_a_node_that_does_not_exist(seed):
    """After a pod in the east on demand, the next would need a spot node in the west."""
    kinds = ("east", "spot"), ("east", "demand"), ("west", "demand")
    nodes = [
        make_node(f"{zone}-{kind}-{at}", zone=zone, labels={"kind": kind})
        for zone, kind in kinds
        for at in range(3)
    ]
    rules = [*spread()["topology_spread_constraints"], *spread(key="kind")["topology_spread_constraints"]]
    pods = replicas("web", "aa", topology_spread_constraints=rules)
    result = await outage([A, *nodes, *pods], ["a"], settings=Settings(seed=seed), delete_nodes=True)
    assert (result.recovers, result.depends_on_tie) == (False, True)


async def test_a_pod_whose_victims_keep_coming_back_may_never_run():
    """While one `low` is ending on b, its replacement lands beside it, and is in the way in its turn."""
    pods = *replicas("big", "a", cpu=1, priority=10, **apart("low")), *replicas("low", "b", cpu=1)
    result = await outage(read(make_node("a", cpu=4), make_node("b", cpu=4), *pods), ["a"], delete_nodes=True)
    assert not result.recovers
    assert "default/big" in [each.name for each in result.workloads if each.missing]
