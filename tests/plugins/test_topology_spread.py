import gc
from contextlib import nullcontext

import anyio
import pytest

from hostler import ClusterSnapshot, EmbeddedCluster, FilterFailed, Profile, Scheduler
from hostler.objects import (
    HOSTNAME_LABEL,
    ZONE_LABEL,
    ObjectMeta,
    Pod,
    ReplicaSet,
    ReplicationController,
    Service,
    ServiceSpec,
    from_data,
)
from hostler.snapshot.view import PodCountIndex
from hostler.testing import make_node, make_pod, schedule

WEB = {"app": "web"}
NODES = [
    make_node("a", zone="1"),
    make_node("b", zone="2"),
    make_node("c", zone="3", taints=["x"]),
    make_node("d"),
]


def spread(**fields):
    base = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
    return [base | {"labelSelector": {"matchLabels": WEB}} | fields]


def on(node, name=None, labels=WEB, **fields):
    return make_pod(name or f"on-{node}", node_name=node, labels=labels, **fields)


def feasible(objects, pod):
    snapshot, names = ClusterSnapshot(objects), ""
    for node in snapshot.nodes:
        try:
            snapshot.check_predicates(pod, node.name)
        except FilterFailed:
            continue
        names += node.name
    return names


@pytest.mark.parametrize(
    ("residents", "fields", "constraint", "expected"),
    [
        pytest.param([], {}, {}, "ab", id="a node without the key is out"),
        pytest.param([on("a")], {}, {}, "b", id="the fuller zone is out"),
        pytest.param([on("a")], {}, {"maxSkew": 2}, "ab", id="a wider skew"),
        pytest.param([on("a"), on("b")], {}, {}, "", id="a tainted zone still counts"),
        pytest.param(
            [on("a"), on("b")], {}, {"nodeTaintsPolicy": "Honor"}, "ab", id="unless taints are honoured"
        ),
        pytest.param(
            [on("a"), on("b")], {}, {"nodeTaintsPolicy": "Honor", "minDomains": 3}, "", id="too few domains"
        ),
        pytest.param(
            [on("a"), on("b")], {}, {"nodeTaintsPolicy": "Honor", "minDomains": 2}, "ab", id="just enough"
        ),
        pytest.param(
            [on("a")], {"node_selector": {ZONE_LABEL: "1"}}, {}, "a", id="affinity limits the domains"
        ),
        pytest.param(
            [on("a")], {"node_selector": {ZONE_LABEL: "1"}}, {"nodeAffinityPolicy": "Ignore"}, "", id="or not"
        ),
        pytest.param([on("a", namespace="other")], {}, {}, "ab", id="other namespaces do not count"),
        pytest.param(
            [on("a", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})],
            {},
            {},
            "ab",
            id="nor terminating pods",
        ),
        pytest.param([on("a")], {"labels": {}}, {}, "ab", id="a pod that does not match adds no skew"),
        pytest.param([on("a")], {}, {"labelSelector": {}}, "ab", id="an empty selector counts nothing"),
        pytest.param(
            [on("a", labels=WEB | {"rev": "1"})],
            {"labels": WEB | {"rev": "2"}},
            {"matchLabelKeys": ["rev"]},
            "ab",
            id="nor does an older revision",
        ),
        pytest.param(
            [on("a", labels=WEB | {"rev": "1"})],
            {},
            {"matchLabelKeys": ["rev"]},
            "b",
            id="unless the pod has no such label",
        ),
    ],
)
def test_hard_constraints(residents, fields, constraint, expected):
    pod = make_pod(**{"labels": WEB} | fields, topology_spread_constraints=spread(**constraint))
    assert feasible([*NODES, *residents], pod) == expected


def test_the_message_tells_a_missing_label_from_skew():
    pod = make_pod(labels=WEB, topology_spread_constraints=spread())
    assert schedule([*NODES, on("a"), on("b"), pod])["default/pod"].message.startswith(
        "0/4 nodes are available: "
        "1 node(s) didn't match pod topology spread constraints (missing required label), "
        "1 node(s) had untolerated taint(s), 2 node(s) didn't match pod topology spread constraints."
    )


@pytest.mark.parametrize(("with_service", "nodes_used"), [(True, 4), (False, 1)])
def test_a_service_spreads_its_pods_by_default(with_service, nodes_used):
    nodes = [make_node("big", cpu=400, memory="1Ti"), *(make_node(f"n{i}") for i in range(3))]
    service = [Service(ObjectMeta("web", namespace="default"), ServiceSpec(WEB))] * with_service
    decisions = schedule([*nodes, *service, *(make_pod(f"p{i}", labels=WEB, cpu="200m") for i in range(4))])
    assert len({decision.node_name for decision in decisions.values()}) == nodes_used


def test_listed_defaults_can_be_hard():
    constraint = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
    args = {"defaulting_type": "List", "default_constraints": [constraint]}
    service = Service(ObjectMeta("web", namespace="default"), ServiceSpec(WEB))
    objects = [*NODES, service, on("a"), on("b"), make_pod(labels=WEB)]
    assert not schedule(objects, Profile.default().with_plugin("PodTopologySpread", args))[
        "default/pod"
    ].node_name


@pytest.mark.parametrize(
    ("kind", "selector", "fits"),
    [(ReplicationController, {"app": "db"}, False), (ReplicaSet, {"matchLabels": {"app": "db"}}, True)],
)
def test_only_a_replication_controllers_selector_overrides_a_services(kind, selector, fits):
    constraint = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
    args = {"defaulting_type": "List", "default_constraints": [constraint]}
    service = Service(ObjectMeta("web", namespace="default"), ServiceSpec(WEB))
    owner = from_data(kind, {"metadata": {"name": "db"}, "spec": {"selector": selector, "replicas": 0}})
    reference = {"apiVersion": kind.api_version, "kind": kind.__name__, "name": "db", "controller": True}
    residents = [on(node, f"{node}{n}", {"app": "db"}) for node in "ab" for n in range(2)]
    profile = Profile.default().with_plugin("PodTopologySpread", args)
    snapshot = ClusterSnapshot([*NODES, service, owner, *residents], profiles=[profile])
    pod = make_pod(labels=WEB, metadata={"ownerReferences": [reference]})
    with nullcontext() if fits else pytest.raises(FilterFailed, match="topology spread"):
        snapshot.check_predicates(pod, "a")


def test_preemption_gains_nothing_by_evicting_a_pod_that_spreading_no_longer_counts():
    dying = on("a", "dying", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    pod = make_pod(labels=WEB, priority=5, topology_spread_constraints=spread())
    decisions = schedule([NODES[0], NODES[2], on("a", priority=9), dying, pod])
    assert "preemption: 0/2 nodes are available: 1 Preemption is not" in decisions["default/pod"].message


def test_counts_go_with_the_last_pod_that_uses_them():
    snapshot = ClusterSnapshot(NODES)
    for app in map(str, range(20)):
        constraints = spread(topologyKey=HOSTNAME_LABEL, labelSelector={"matchLabels": {"app": app}})
        pod = make_pod(labels={"app": app}, topology_spread_constraints=constraints)
        snapshot.force_remove_pod("default", "pod", snapshot.schedule_pod_on_any_node_matching(pod))
    gc.collect()
    assert len(snapshot.index(PodCountIndex)) <= 1


async def test_a_pod_wakes_when_the_emptiest_zone_fills(autojump_clock):
    cluster = EmbeddedCluster(
        [*NODES, on("a"), on("b"), make_pod(labels=WEB, topology_spread_constraints=spread())]
    )
    async with Scheduler(cluster, every_pod=True) as scheduler:
        tries = []
        await anyio.sleep(1)
        scheduler.observe(tries.extend)
        cluster.add([on("c", "stranger", labels={})])
        await anyio.sleep(1)
        assert not tries
        cluster.add([on("c")])
        await anyio.sleep(1)
    assert (await cluster.get(Pod, "default/pod")).spec.node_name in ("a", "b")
