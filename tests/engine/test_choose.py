"""Whichever way a pod's node is found, each extension point runs once."""

from collections import Counter

import pytest

from hostler import CycleState, PodInfo, Settings, SnapshotStore, Status
from hostler.engine.drivers import SyncDriver, finish
from hostler.engine.engine import Engine
from hostler.snapshot.placement import Placement
from hostler.testing import make_node, make_pod
from tests.framework.plugins import plugin, profile_with

POD = PodInfo(make_pod("p", cpu=2))
RESOURCES = ("NodeResourcesFit", "NodeResourcesBalancedAllocation")


def cluster():
    return SnapshotStore([make_node("tiny", cpu=1), make_node("small", cpu=4), make_node("large", cpu=64)])


def counting(calls, skips=(), verdict=None):
    def pre_filter(pod):
        calls["pre_filter"] += 1
        return verdict

    def pre_score(pod, nodes, state):
        calls["pre_score"] += 1
        state.skip_scores.update(skips)

    return plugin(
        pre_filter=pre_filter,
        filter_nodes=lambda pod, nodes: calls.update(["filter"]) or {},
        pre_score=pre_score,
        score_nodes=lambda pod, nodes: calls.update(["score"]) or nodes.names().is_in(["small"]) * 1,
        hold=lambda pod, node: calls.update(["hold"]),
    )


def choose(engine):
    return finish(engine.choose(POD, CycleState()))


@pytest.mark.parametrize(
    ("skips", "node"),
    [pytest.param((), "large", id="no skips"), pytest.param(RESOURCES, "small", id="cached scores skipped")],
)
def test_a_replica_is_filtered_and_scored_once(skips, node):
    calls = Counter()
    engine = Engine(profile_with(counting(calls, skips)), cluster(), SyncDriver(), Settings())
    for _ in range(3):  # the ranking cache serves from the second on
        calls.clear()
        assert choose(engine).node_name == node
        assert calls == {"pre_filter": 1, "filter": 1, "pre_score": 1, "score": 1, "hold": 1}


@pytest.mark.parametrize(
    ("nominated", "node", "filterings"),
    [
        pytest.param("small", "small", 1, id="it fits there"),
        pytest.param("tiny", "large", 2, id="it no longer fits there"),
        pytest.param("gone", "large", 1, id="the node has gone"),
    ],
)
def test_a_nominated_node_is_tried_first_after_one_pre_filter(nominated, node, filterings):
    calls, store = Counter(), cluster()
    store.place(Placement(POD, nominated, nominated=True))
    assert choose(Engine(profile_with(counting(calls)), store, SyncDriver(), Settings())).node_name == node
    assert (calls["pre_filter"], calls["filter"], calls["hold"]) == (1, filterings, 1)


def test_a_nomination_does_not_outweigh_pre_filter():
    calls, store = Counter(), cluster()
    store.place(Placement(POD, "small", nominated=True))
    profile = profile_with(counting(calls, verdict=Status.unschedulable("not now")))
    assert choose(Engine(profile, store, SyncDriver(), Settings())).message.endswith("not now.")
    assert calls == {"pre_filter": 1}
