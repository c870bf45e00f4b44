"""The ranking that is carried from pod to pod must choose what a fresh one would."""

from random import Random

import pytest
from msgspec.structs import replace

from hostler import CycleState, Depends, Plugin, PluginError, PodInfo, Profile, Settings, SnapshotStore
from hostler.engine.drivers import SyncDriver, finish
from hostler.engine.engine import Engine, Fit
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL
from hostler.testing import make_node, make_pod, schedule
from hostler.testing.random_cluster import random_node, random_pod, renamed
from tests.framework.plugins import nodes_of, plugin

WEIGHED = ("TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "ImageLocality")


class Flaky(Plugin):
    """A cached scorer that pods bear on. While `broken`, it fails for each node that has pods."""

    depends, broken = Depends(), False

    def signature(self, pod):
        return ()

    def score(self, pod, node):
        if self.broken and node.pods:
            raise ValueError
        return len(node.pods) * 37 % 101

    def score_nodes(self, pod, nodes):
        return nodes.column("flaky", lambda node: self.score(pod, node), reads_pods=True)


def picky(app, when):
    """Its scores are normalised over nodes that uncached filters narrow."""
    own = {"labelSelector": {"matchLabels": {"app": app}}}
    likes = [
        {
            "weight": weight,
            "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": [v]}]},
        }
        for weight, key, v in [(7, "disk", "ssd"), (90, ZONE_LABEL, "east")]
    ]
    affinity = {
        "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": likes},
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME_LABEL, **own}]
        },
    }
    spread = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": when, **own}
    return make_pod(cpu=1, labels={"app": app}, affinity=affinity, topology_spread_constraints=[spread])


def choice(engine, pod):
    fit = finish(engine.choose(PodInfo(pod), CycleState()))
    return (fit.node_name, "") if isinstance(fit, Fit) else ("", fit.message)


@pytest.mark.parametrize("weight", [1, 64, 65, 3_000_000], ids="weight {}".format)  # totals widen at 65
@pytest.mark.parametrize("seed", range(2))
def test_it_chooses_as_with_no_cache_while_all_changes(seed, weight):
    random, profile = Random(seed + weight), Profile.default().with_plugin(Flaky)
    for name in WEIGHED:
        profile = profile.with_plugin(name, weight=weight)
    store = SnapshotStore(random_node(random, f"n{number}") for number in range(30))
    kept, fresh = (Engine(profile, store, SyncDriver(), Settings(cache=cache)) for cache in (True, False))
    kinds = [
        picky("a", "DoNotSchedule"),
        picky("b", "ScheduleAnyway"),
        make_pod(cpu=1),
        random_pod(random, ""),
    ]
    placed, failures = [], 0
    for number in range(150):
        pod, draw = renamed(random.choice(kinds), f"p{number}"), random.random()
        if draw < 0.06:
            store.put(random_node(random, f"n{random.randrange(34)}"))
        elif draw < 0.09:
            store.delete(random.choice(list(store.nodes)).node)
        elif draw < 0.4 and placed:
            store.delete(placed.pop(random.randrange(len(placed))))
        elif draw < 0.5:
            kept.plans.plugins["Flaky"].broken = True
            try:
                choice(kept, pod)
            except PluginError:
                failures += 1
            kept.plans.plugins["Flaky"].broken = False
        node_name, message = choice(kept, pod)
        assert (node_name, message) == choice(fresh, pod)
        if node_name:
            placed.append(replace(pod, spec=replace(pod.spec, node_name=node_name)))
            store.put(placed[-1])
    assert failures
    assert len(placed) > 20


@pytest.mark.parametrize("weight", [100, 317, 328, 656, 19_999_900])
def test_the_highest_total_never_wraps_around(weight):
    best = plugin(
        depends=Depends(pods=False),
        signature=lambda pod: (),
        score_nodes=lambda pod, nodes: nodes.names().is_in(["b"]) * 100,
    )
    objects = [make_node("a"), make_node("b"), *(make_pod(f"p{n}", cpu="1m") for n in range(3))]
    decisions = schedule(objects, Profile.default().with_plugin(best, weight=weight))
    assert set(nodes_of(decisions).values()) == {"b"}


def test_a_plugin_may_skip_the_scores_of_others():
    resources = ["NodeResourcesFit", "NodeResourcesBalancedAllocation"]
    skips = plugin(pre_score=lambda pod, nodes, state: state.skip_scores.update(resources))
    objects = [make_node("a", cpu=99), make_node("b", cpu=9), *(make_pod(f"p{n}", cpu=1) for n in range(8))]
    assert nodes_of(schedule(objects, skips)) == nodes_of(
        schedule(objects, Profile.default().without(*resources))
    )
