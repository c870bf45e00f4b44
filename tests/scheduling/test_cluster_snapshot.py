import pytest

from hostler import (
    ClusterSnapshot,
    FilterFailed,
    NodeNotFound,
    NoNodePassed,
    PluginError,
    SchedulingError,
    SnapshotStore,
    Status,
    blocking,
)
from hostler.objects import ResourceClaim
from hostler.testing import make_node, make_pod
from tests.framework.plugins import plugin, profile_with
from tests.snapshot.samples import claim, user_of


def snapshot_with(*plugins):
    return ClusterSnapshot([make_node("small", cpu=2), make_node("big", cpu=8)], [profile_with(*plugins)])


def free(snapshot):
    return snapshot.nodes.free("cpu").tolist()


def test_the_store_and_the_snapshot_that_filters_are_separate_classes():
    assert issubclass(ClusterSnapshot, SnapshotStore)
    assert not hasattr(SnapshotStore, "schedule_pod")


def test_a_pod_is_checked_scheduled_and_moved():
    snapshot, pod = snapshot_with(), make_pod(cpu=2)
    snapshot.check_predicates(pod, "small")
    assert free(snapshot) == [2000, 8000]
    snapshot.schedule_pod(pod, "small")
    assert free(snapshot) == [0, 8000]
    snapshot.unschedule_pod("default", "pod", "small")
    snapshot.schedule_pod(pod, "big")
    assert free(snapshot) == [2000, 6000]


def test_any_node_means_the_best_of_those_accepted():
    snapshot = snapshot_with()
    assert snapshot.schedule_pod_on_any_node_matching(make_pod("a", cpu=1)) == "big"
    assert (
        snapshot.schedule_pod_on_any_node_matching(make_pod("b", cpu=1), lambda n: n.name != "big") == "small"
    )


@pytest.mark.parametrize("operation", ["schedule_pod", "check_predicates"])
def test_a_failed_filter_names_the_plugin_and_its_reasons(operation):
    snapshot = snapshot_with()
    with pytest.raises(FilterFailed) as caught:
        getattr(snapshot, operation)(make_pod(cpu=3, memory="1Ti"), "small")
    assert caught.value.plugin == "NodeResourcesFit"
    assert (caught.value.reasons, free(snapshot)) == (
        ("Insufficient cpu", "Insufficient memory"),
        [2000, 8000],
    )
    with pytest.raises(NodeNotFound):
        getattr(snapshot, operation)(make_pod(), "absent")


@pytest.mark.parametrize("matches", [lambda node: node.name == "small", lambda node: False])
def test_no_node_passed_is_an_error_of_its_own(matches):
    with pytest.raises(NoNodePassed, match="0/2 nodes are available"):
        snapshot_with().schedule_pod_on_any_node_matching(make_pod(cpu=3), matches)


def test_an_internal_error_is_a_third_kind_and_changes_nothing():
    snapshot = snapshot_with(plugin(pre_filter=lambda pod: 1 / 0))
    with pytest.raises(PluginError, match="Mine") as caught:
        snapshot.schedule_pod(make_pod(cpu=1), "big")
    assert isinstance(caught.value, SchedulingError)
    assert (free(snapshot), snapshot.fork_depth) == ([2000, 8000], 0)


def test_a_failure_leaves_none_of_the_pods_claims_behind():
    snapshot = snapshot_with()
    with pytest.raises(FilterFailed):
        snapshot.schedule_pod(user_of("p", claim("c"), cpu=99), "big")
    assert not snapshot.all(ResourceClaim)


@pytest.mark.parametrize("method", ["pre_filter", "filter", "filter_nodes", "score"])
def test_an_async_plugin_is_refused_by_name_and_never_skipped(method):
    async def waits(*arguments):
        return None

    with pytest.raises(PluginError, match=f"Mine failed in {method}: it is async"):
        snapshot_with(plugin(**{method: waits})).schedule_pod_on_any_node_matching(make_pod())


def test_a_blocking_plugin_runs_in_place():
    shuns_big = plugin(
        filter=blocking(lambda pod, node: Status.unschedulable("no") if node.name == "big" else None)
    )
    assert snapshot_with(shuns_big).schedule_pod_on_any_node_matching(make_pod()) == "small"


def test_ties_favour_no_node_and_follow_the_seed():
    def choices(seed):
        snapshot = ClusterSnapshot([make_node(name) for name in "abcd"], seed=seed)
        for number in range(400):
            with snapshot.forked():
                yield snapshot.schedule_pod_on_any_node_matching(make_pod(f"pod-{number}"))

    first = list(choices(0))
    assert all(70 < first.count(name) < 130 for name in "abcd")
    assert list(choices(0)) == first != list(choices(1))


def test_the_message_says_so_if_no_node_matches():
    with pytest.raises(NoNodePassed, match="0/1 nodes are available: none was offered"):
        ClusterSnapshot([make_node()]).schedule_pod_on_any_node_matching(make_pod(), lambda node: False)
