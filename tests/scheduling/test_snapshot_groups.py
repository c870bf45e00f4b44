"""`ClusterSnapshot`: groups, gates, and why no node passed."""

import pickle
from collections import Counter
from random import Random

import anyio
import pytest

from hostler import ClusterSnapshot, FilterFailed, GroupRefused, NoNodePassed, PluginError, PodGated, Status
from hostler.objects import ZONE_LABEL, ResourceClaim
from hostler.testing import make_node, make_pod, random_objects, schedule
from hostler.testing.simulation.scenario import equipment
from tests.framework.plugins import plugin, profile_with

NODES = [make_node("a", zone="east"), make_node("b", zone="west"), make_node("c", cpu=3, zone="west")]
GATED = make_pod("gated", scheduling_gates=[{"name": "example.com/wait"}])


def pods(count, cpu=3, **fields):
    return [make_pod(f"pod-{number}", cpu=cpu, **fields) for number in range(count)]


def gang(count, size, **more):
    return pods(count, annotations={"hostler/gang": "g", "hostler/gang-min-member": str(size), **more})


@pytest.mark.parametrize(
    "group", [[], pods(3), gang(3, 3), gang(2, 2, **{"hostler/gang-topology-key": ZONE_LABEL})]
)
def test_a_group_goes_where_the_scheduler_would_put_it(group):
    snapshot = ClusterSnapshot(NODES)
    expected = {key: decision.node_name for key, decision in schedule([*NODES, *group]).items()}
    assert snapshot.schedule_group(group) == expected
    assert {each.pod.key: each.node_name for each in snapshot.placements} == expected


@pytest.mark.parametrize(
    ("group", "message", "unfit"),
    [
        (pods(4), "pod default/pod-3 of the group does not fit: 0/3 nodes", ["default/pod-3"]),
        (gang(4, 4), "needs 4 pods and only 3 fit", ["default/pod-3"]),
        (gang(4, 2), "pod default/pod-3 does not fit", ["default/pod-3"]),
        (gang(2, 3), "has 2 of the 3 pods that it needs", []),
    ],
)
def test_a_group_that_does_not_fit_changes_nothing(group, message, unfit):
    snapshot = ClusterSnapshot(NODES)
    with pytest.raises(GroupRefused, match=message) as caught:
        snapshot.schedule_group(group)
    assert caught.value.pods == dict.fromkeys(unfit, "0/3 nodes are available: 3 Insufficient cpu.")
    assert (list(snapshot.placements), snapshot.fork_depth) == ([], 0)


def test_members_that_share_a_claim_are_all_its_users():
    snapshot = ClusterSnapshot([*NODES, *equipment(Random(0), NODES)])
    group = pods(2, cpu=1, resource_claims=[{"name": "gpu", "resourceClaimName": "gpus"}])
    assert len(set(snapshot.schedule_group(group).values())) == 1
    users = snapshot.get(ResourceClaim, "default/gpus").status.reserved_for
    assert [user.name for user in users] == ["pod-0", "pod-1"]


@pytest.mark.parametrize(
    ("group", "problem"),
    [(pods(1) * 2, "twice"), ([make_pod("loner"), *gang(1, 1)], "differ"), ([make_pod("there")], "already")],
)
def test_what_is_no_group(group, problem):
    with pytest.raises(ValueError, match=problem):
        ClusterSnapshot([*NODES, make_pod("there", node_name="a")]).schedule_group(group)


async def test_a_group_plugin_that_really_waits_is_refused_by_name():
    async def place_group(pods, trial):
        await anyio.lowlevel.checkpoint()

    snapshot = ClusterSnapshot(
        NODES, [profile_with(plugin(group_of=lambda pod: "all", place_group=place_group))]
    )
    with pytest.raises(PluginError, match="Mine failed in place_group: it is async"):
        snapshot.schedule_group(pods(1))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda snapshot: snapshot.check_predicates(GATED, "a"),
        lambda snapshot: snapshot.schedule_pod(GATED, "a"),
        lambda snapshot: snapshot.schedule_pod_on_any_node_matching(GATED),
        lambda snapshot: snapshot.schedule_group([make_pod(), GATED]),
    ],
)
def test_a_gated_pod_is_refused_only_on_request(attempt):
    attempt(ClusterSnapshot(NODES))
    with pytest.raises(PodGated, match=r"example\.com/wait") as caught:
        attempt(snapshot := ClusterSnapshot(NODES, refuse_gated=True))
    assert (caught.value.pod, caught.value.plugin, list(snapshot.placements)) == (
        GATED.key,
        "SchedulingGates",
        [],
    )


def refusal(snapshot, pod, matches=None):
    with pytest.raises(NoNodePassed) as caught:
        snapshot.schedule_pod_on_any_node_matching(pod, matches)
    return caught.value


def test_the_diagnosis_is_data_that_outlasts_later_calls():
    snapshot = ClusterSnapshot([*NODES, make_node("d", taints=["x"]), make_pod("old", cpu=2, node_name="a")])
    error = refusal(snapshot, make_pod(cpu=4), lambda node: node.name != "b")
    snapshot.remove_node_info("a")
    refusal(snapshot, make_pod(cpu=9))
    for each in error, pickle.loads(pickle.dumps(error)):
        assert {name: (why.plugin, why.resolvable) for name, why in each.nodes.items()} == {
            "a": ("NodeResourcesFit", True),
            "c": ("NodeResourcesFit", False),
            "d": ("TaintToleration", False),
        }
        assert (each.pod, each.reasons["Insufficient cpu"]) == ("default/pod", 2)


def test_each_node_may_have_a_reason_of_its_own():
    wordy = plugin(filter=lambda pod, node: Status.unresolvable(node.name))
    names = [f"node-{number}" for number in range(100)]
    error = refusal(ClusterSnapshot(map(make_node, names), [profile_with(wordy)]), make_pod())
    assert {name: why.reasons for name, why in error.nodes.items()} == {name: (name,) for name in names}


def test_the_diagnosis_agrees_with_asking_each_node():
    objects, seen = random_objects(Random(1), 8, 120), Counter()
    snapshot = ClusterSnapshot(objects[:8])
    for pod in objects[8:]:
        try:
            snapshot.schedule_pod_on_any_node_matching(pod)
        except NoNodePassed as error:
            for name in snapshot.nodes.names().values[1:]:
                why = error.nodes[name]
                with pytest.raises(FilterFailed) as caught:
                    snapshot.check_predicates(pod, name)
                assert (why.plugin, why.reasons) == (caught.value.plugin, caught.value.reasons)
                seen[why.plugin] += 1
    assert len(seen) >= 3
