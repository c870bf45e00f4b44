import random

import anyio
import pytest
from msgspec.structs import replace

from hostler import (
    ClusterSnapshot,
    CycleState,
    EmbeddedCluster,
    FilterFailed,
    Plugin,
    PodInfo,
    Profile,
    Scheduler,
    Settings,
    SnapshotStore,
    Status,
)
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engine, Fit
from hostler.engine.trials import outranking
from hostler.objects import HOSTNAME_LABEL, Pod, PodDisruptionBudget, from_data
from hostler.snapshot.placement import Placement
from hostler.testing import make_node, make_pod
from hostler.testing.random_cluster import random_node, random_pod
from hostler_plugins.preemption import plugin as preemption
from hostler_plugins.preemption import pod_search
from hostler_plugins.preemption.nominees import Nominees


def pod(name, priority, cpu=2, node="", started=1, metadata=None, **fields):
    status = {"phase": "Running", "startTime": f"2026-01-01T00:00:{started:02}Z"} if node else None
    metadata = {"uid": name} | (metadata or {})
    return make_pod(
        name, cpu=cpu, node_name=node, priority=priority, status=status, metadata=metadata, **fields
    )


def budget(app, allowed, disrupted=()):
    spec = {"selector": {"matchLabels": {"app": app}}}
    status = {
        "disruptionsAllowed": allowed,
        "disruptedPods": dict.fromkeys(disrupted, "2026-01-01T00:01:00Z"),
    }
    return from_data(PodDisruptionBudget, {"metadata": {"name": app}, "spec": spec, "status": status})


async def preempt(objects, incoming, profile=None):
    engine = Engine(profile or Profile.default(), SnapshotStore(objects), AsyncDriver(), Settings())
    info, state = PodInfo(incoming), CycleState(dry_run=True)
    outcome = await engine.choose(info, state)
    if isinstance(outcome, Fit):
        return "fits", None
    message, nomination = await engine.post_filter(info, outcome, state)
    plan = (
        nomination
        and nomination.node_name
        and (nomination.node_name, sorted(v.name for v in nomination.victims))
    )
    return message.partition(". ")[2], plan or None


@pytest.mark.parametrize(
    ("residents", "expected"),
    [
        pytest.param([pod("x", 5, 4, "a"), pod("y", 1, 4, "b")], ("b", ["y"]), id="the lowest top priority"),
        pytest.param(
            [pod("x", 1, 4, "a"), pod("y", 1, 2, "b"), pod("z", 1, 2, "b")], ("a", ["x"]), id="the fewest"
        ),
        pytest.param([pod("x", 1, 4, "a", 9), pod("y", 1, 4, "b", 2)], ("a", ["x"]), id="the youngest"),
        pytest.param(
            [pod("x", 1, 4, "a", labels={"app": "db"}), pod("y", 5, 4, "b"), budget("db", 0)],
            ("b", ["y"]),
            id="no broken budget",
        ),
        pytest.param(
            [pod("x", 1, 4, "a", labels={"app": "db"}), pod("y", 10, 4, "b"), budget("db", 0)],
            ("a", ["x"]),
            id="unless there is no other way",
        ),
        pytest.param(
            [pod("small", 0, 1, "a"), pod("x", 1, 3, "a"), pod("y", 10, 4, "b")],
            ("a", ["x"]),
            id="who fits is spared",
        ),
        pytest.param([pod("x", 10, 4, "a"), pod("y", 11, 4, "b")], None, id="never an equal"),
    ],
)
async def test_the_choice_of_victims(residents, expected):
    _, plan = await preempt([make_node("a"), make_node("b"), *residents], pod("new", 10, 3))
    assert plan == expected


@pytest.mark.parametrize(
    ("victims", "allowed", "disrupted", "node"),
    [
        pytest.param(["x"], 0, ["x"], "a", id="a disrupted pod breaks no budget"),
        pytest.param(["x"], 0, ["other"], "b", id="another disrupted pod is no excuse"),
        pytest.param(["x", "z"], 1, ["x"], "a", id="a disrupted pod uses up no allowance"),
        pytest.param(["x", "z"], 1, [], "b", id="any other pod does"),
    ],
)
async def test_a_budget_has_already_counted_its_disrupted_pods(victims, allowed, disrupted, node):
    """Node a has the cheaper victims, so it is chosen unless they break the budget."""
    covered = [pod(name, 1, 4 // len(victims), "a", labels={"app": "db"}) for name in victims]
    objects = [make_node("a"), make_node("b"), *covered, pod("y", 5, 4, "b")]
    _, plan = await preempt([*objects, budget("db", allowed, disrupted)], pod("new", 10, 4))
    assert plan == (node, victims if node == "a" else ["y"])


async def test_the_message_counts_why_each_node_will_not_do():
    nodes = [make_node("a"), make_node("b"), make_node("c", taints=["x"])]
    residents = [pod("x", 10, 4, "a"), pod("y", 10, 3, "b"), pod("z", 0, 1, "b")]
    assert await preempt([*nodes, *residents], pod("new", 10)) == (
        "preemption: 0/3 nodes are available: 1 Insufficient cpu, "
        "1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling.",
        None,
    )
    never = pod("new", 99, preemption_policy="Never")
    assert await preempt([*nodes, *residents], never) == (
        "preemption: not eligible due to preemptionPolicy=Never.",
        None,
    )


async def test_a_full_cluster_needs_few_trials():
    asked = set()

    class Witness(Plugin):
        def filter(self, pod, node):
            asked.add(node.name)

    nodes = [make_node(f"n{i}") for i in range(300)]
    residents = [pod(f"p{i}-{j}", 1 + (i != 123), 1, f"n{i}", j) for i in range(300) for j in range(4)]
    _, plan = await preempt([*nodes, *residents], pod("new", 10), Profile.default().with_plugin(Witness))
    assert (plan, asked) == (("n123", ["p123-2", "p123-3"]), {"n123"})


async def test_a_node_that_plainly_cannot_win_gets_no_trial():
    asked = set()

    class Witness(Plugin):
        def filter(self, pod, node):
            asked.add(node.name)

    # By its largest pod, each node might do with one victim. But that pod is given back first.
    nodes = [make_node(f"n{i}", cpu=12) for i in range(20)]
    sizes = [(1, 2), (1, 2), (1, 2), (1, 1), (5, 5)]
    residents = [pod(f"p{i}-{j}", *size, f"n{i}") for i in range(20) for j, size in enumerate(sizes)]
    _, plan = await preempt([*nodes, *residents], pod("new", 10, 5), Profile.default().with_plugin(Witness))
    assert (len(plan[1]), asked) == (3, {plan[0]})


@pytest.mark.parametrize("seed", range(5))
def test_the_room_that_nominees_hold_follows_every_change(seed):
    rng, store = random.Random(seed), SnapshotStore()
    nominees, pods = Nominees(store.view), [PodInfo(pod(f"p{n}", n // 5, n + 1)) for n in range(10)]
    for _ in range(200):
        name, other, asker = rng.choice("abc"), rng.choice(pods), rng.choice(pods[4:])
        change, argument = rng.choice(
            [(store.place, Placement(other, name, nominated=True))] * 5
            + [(store.release, other.uid), (store.put, make_node(name)), (store.delete, make_node(name))]
        )
        change(argument)
        rivals = [outranking(store, asker, node.name) for node in store.nodes]
        expected = [[sum(each.requests["cpu"] for each in some) for some in rivals], [*map(len, rivals)]]
        assert nominees.held_against(asker, ("cpu", "pods")).tolist() == expected


def naive_plan(objects, incoming):
    """Every node, every pod given back in turn."""
    snapshot, plans = ClusterSnapshot(objects), []

    def fits(name):
        try:
            snapshot.check_predicates(incoming, name)
        except FilterFailed:
            return False
        return True

    for node in snapshot.list_node_infos():
        lower = [each.pod for each in node.pods if each.priority < incoming.spec.priority]
        lower.sort(key=lambda each: (-each.spec.priority, each.status.start_time))
        with snapshot.forked():
            for each in lower:
                snapshot.delete(each)
            victims = []
            for each in lower if fits(node.name) else ():
                snapshot.put(each)
                if not fits(node.name):
                    snapshot.delete(each)
                    victims.append(each)
        if victims:
            total = sum(each.spec.priority + 2**31 for each in victims)
            cost = victims[0].spec.priority, total, len(victims), -int(victims[0].status.start_time[-3:-1])
            plans.append((cost, node.name, sorted(each.name for each in victims)))
    return min(plans)[1:] if plans else None


@pytest.mark.parametrize("seed", range(60))
async def test_the_pruned_search_equals_trying_everything(seed):
    rng = random.Random(seed)
    starts = iter(rng.sample(range(60), 60))
    objects = [make_node(f"n{i}", cpu=8, pods=rng.choice([5, 110])) for i in range(8)]
    for i, j in ((i, j) for i in range(8) for j in range(5)):
        size = {"cpu": rng.choice([1, 1, 2, 3]), "memory": f"{rng.randint(0, 5)}Gi"}
        priority, labels = rng.choice([-5, 0, 0, 3, 7, 20]), {"app": rng.choice("abcd")}
        objects.append(pod(f"p{i}-{j}", priority, node=f"n{i}", started=next(starts), labels=labels, **size))
    terms = [{"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {"app": "a"}}}]
    kind = rng.choice(["podAffinity", "podAntiAffinity", None])
    affinity = kind and {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    incoming = pod("new", 10, rng.randint(4, 7), memory=f"{rng.randint(0, 12)}Gi", affinity=affinity)
    message, plan = await preempt(objects, incoming)
    assert plan == (None if message == "fits" else naive_plan(objects, incoming))


async def test_a_nomination_holds_the_room_while_victims_terminate(autojump_clock):
    cluster = EmbeddedCluster([make_node("a"), pod("x", 0, 2, "a"), pod("y", 0, 2, "a")], instant_pods=False)
    async with Scheduler(cluster, every_pod=True):
        cluster.add([pod("new", 10, 4)])
        await anyio.sleep(1)
        assert (await cluster.get(Pod, "default/new")).status.nominated_node_name == "a"
        victim = await cluster.get(Pod, "default/x")
        assert victim.metadata.deletion_timestamp
        assert victim.status.condition("DisruptionTarget").reason == "PreemptionByScheduler"
        cluster.remove(victim)
        cluster.add([pod("sneak", 10, 1)])
        await anyio.sleep(1)
        cluster.remove(await cluster.get(Pod, "default/y"))
        await anyio.sleep(1)
    assert {each.name: each.spec.node_name for each in cluster.objects(Pod)} == {"new": "a", "sneak": ""}
    assert [notice.pod.name for notice in cluster.notices if notice.reason == "Preempted"] == ["x", "y"]


async def test_an_inherited_nomination_that_cannot_help_is_cleared_without_preemption(autojump_clock):
    nominee = make_pod("new", cpu=4, priority=10, metadata={"uid": "new"}, status={"nominatedNodeName": "a"})
    cluster = EmbeddedCluster([make_node("a"), pod("x", 0, 2, "a"), nominee, pod("small", 0, 1)])
    async with Scheduler(cluster, [Profile.default().without("DefaultPreemption")], every_pod=True):
        await anyio.sleep(5)
    assert (await cluster.get(Pod, "default/small")).spec.node_name == "a"
    assert not (await cluster.get(Pod, "default/new")).status.nominated_node_name


async def test_nominations_do_not_pile_up_behind_a_long_queue(autojump_clock):
    nodes = [make_node(f"n{i}") for i in range(40)]
    cluster = EmbeddedCluster([*nodes, *(pod(f"low{i}", 0, 4, f"n{i}") for i in range(40))])
    nominated, most = set(), []

    def hear(decisions):
        for decision in decisions:
            (nominated.discard if decision.node_name else nominated.add)(decision.pod.key)
            most.append(len(nominated))

    async with Scheduler(cluster, every_pod=True) as scheduler:
        scheduler.observe(hear)
        cluster.add([pod(f"new{i}", 10, 4) for i in range(40)])
        await anyio.sleep(0.5)
    assert not nominated
    assert 0 < max(most) < 15


@pytest.mark.parametrize("seed", range(12))
async def test_nodes_that_the_filters_call_hopeless_would_fail_their_trials(seed, monkeypatch):
    dice = random.Random(seed)
    objects = [random_node(dice, f"n{number}") for number in range(5)]
    for number in range(25):
        placed = random_pod(dice, f"p{number}")
        objects.append(replace(placed, spec=replace(placed.spec, node_name=f"n{dice.randrange(5)}")))
    for number in range(20):
        incoming = random_pod(dice, f"new-{number}")
        incoming = replace(incoming, spec=replace(incoming.spec, priority=dice.choice((10, 1000))))
        _, tried = await preempt(objects, incoming)
        with monkeypatch.context() as patch:
            patch.setattr(preemption, "_MAX_PLAIN_TRIALS", 0)
            assert (await preempt(objects, incoming))[1] == tried


AGENTS = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {"app": "agent"}}}
APART = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [AGENTS]}}}
PORT = {"containers": [{"name": "main", "image": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]}
SPREAD = {"maxSkew": 1, "minDomains": 999, "whenUnsatisfiable": "DoNotSchedule", **AGENTS}


@pytest.mark.parametrize(
    ("theirs", "own", "reason"),
    [
        (APART, APART, "didn't match pod anti-affinity rules"),
        (APART, {}, "didn't satisfy existing pods anti-affinity rules"),
        (PORT, PORT, "didn't have free ports for the requested pod ports"),
        ({}, {"topology_spread_constraints": [SPREAD]}, "didn't match pod topology spread constraints"),
    ],
)
async def test_a_surplus_replica_of_a_one_a_node_app_needs_no_trial(theirs, own, reason, monkeypatch):
    agent, objects = {"labels": {"app": "agent"}, "priority": 9}, []
    for name in map("n{}".format, range(120)):
        resident = make_pod(f"agent-{name}", node_name=name, **agent, **theirs)
        objects += [make_node(name), resident, make_pod(f"low-{name}", node_name=name)]
    with monkeypatch.context() as patch:
        patch.setattr(pod_search, "_try", None)
        message, _ = await preempt(objects, make_pod("surplus", **agent, **own))
    assert message == f"preemption: 0/120 nodes are available: 120 node(s) {reason}."
    _, plan = await preempt(objects, make_pod("higher", **agent | {"priority": 10}, **own))
    assert plan[1] == [f"agent-{plan[0]}"]


async def test_only_nodes_where_the_pod_could_run_fill_the_sample():
    class NotThere(Plugin):
        def filter(self, pod, node):
            return Status.unresolvable("not there") if node.name in "bc" else None

    sizes = {"a": [2, 1, 1], "b": [2, 1, 1], "c": [2, 1, 1], "d": [2, 2]}  # in the order of the search
    residents = [
        pod(f"{name}{number}", 1, cpu, name, started=9 - age)
        for age, name in enumerate(sizes)
        for number, cpu in enumerate(sizes[name])
    ]
    profile = Profile.default().with_plugin(NotThere)
    profile = profile.with_plugin("DefaultPreemption", args={"min_candidate_nodes_absolute": 2})
    _, plan = await preempt([*map(make_node, sizes), *residents], pod("new", 10, 4), profile)
    assert plan == ("d", ["d0", "d1"])
