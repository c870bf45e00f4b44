"""Arranging unlike members, topology levels, and the choice of a gang's victims."""

import random
from collections import Counter
from itertools import combinations, product

import pytest

from hostler import ClusterSnapshot, GroupRefused, Plugin, Profile
from hostler.objects import HOSTNAME_LABEL, Topology, from_data
from hostler.planning import simulate
from hostler.planning.explain import explain
from hostler.testing import make_node, make_pod, schedule
from tests.plugins.test_gang_preemption import cpus, gangs, lone, member, nodes, random_cluster, running

REQUIRED, PREFERRED = (f"kueue.x-k8s.io/podset-{kind}-topology" for kind in ("required", "preferred"))
LEVELS = [{"nodeLabel": label} for label in ("block", "rack", HOSTNAME_LABEL)]
TOPOLOGY = from_data(Topology, {"metadata": {"name": "net"}, "spec": {"levels": LEVELS}})


def racks(**sizes):
    """``a1=3`` is rack 1 of block a, with the nodes a1-0 to a1-2. Blocks use the same names for racks."""
    made = (
        make_node(f"{rack}-{n}", labels={"block": rack[0], "rack": rack[1:]})
        for rack, size in sizes.items()
        for n in range(size)
    )
    return [TOPOLOGY, *made]


def pods(name, count, size=None, notes=None, cpu=4, **fields):
    annotations = (member("g", size or count) if size != 0 else {}) | (notes or {})
    return [make_pod(f"{name}{n}", cpu=cpu, annotations=annotations, **fields) for n in range(count)]


def used_racks(objects, profile=None):
    placed = Counter(each.node_name.partition("-")[0] for each in schedule(objects, profile).values())
    return {rack: count for rack, count in placed.items() if rack}


def fits(objects, members):
    snapshot = ClusterSnapshot()
    for obj in objects:
        snapshot.put(obj)
    try:
        return snapshot.schedule_group(members)
    except GroupRefused:
        return None


def test_unlike_members_fit_whenever_brute_force_can_place_them():
    for seed in range(80):
        rng = random.Random(seed)
        rooms = [rng.randint(6, 12) for _ in range(3)]
        sizes = [rng.randint(2, 7) for _ in range(6)]
        allowed = [rng.choice([None, None, None, rng.randrange(3)]) for _ in sizes]
        members = [
            make_pod(
                f"p{n}",
                cpu=cpu,
                annotations=member("g", 6),
                node_selector={} if only is None else {HOSTNAME_LABEL: f"n{only}"},
            )
            for n, (cpu, only) in enumerate(zip(sizes, allowed, strict=True))
        ]
        possible = any(
            all(sum(cpu for cpu, at in zip(sizes, way, strict=True) if at == n) <= rooms[n] for n in range(3))
            for way in product(*(range(3) if only is None else [only] for only in allowed))
        )
        cluster = [make_node(f"n{n}", cpu=cpu) for n, cpu in enumerate(rooms)]
        assert bool(fits(cluster, members)) == possible, seed


def test_a_member_that_needs_a_neighbour_goes_after_it():
    near = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {"role": "leader"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near]}}
    members = [*pods("w", 1, 2, cpu=3, affinity=affinity), *pods("l", 1, 2, cpu=1, labels={"role": "leader"})]
    assert fits([make_node("a"), make_node("b", cpu=2)], members) == {"default/l0": "a", "default/w0": "a"}


def test_an_elastic_gang_leaves_out_the_member_that_would_cost_it_two():
    decisions = schedule([make_node(), *pods("big", 1, 1), *pods("small", 2, 1, cpu=2)])
    assert [key for key, each in decisions.items() if not each.node_name] == ["default/big0"]


IN_RACK, NEAR_RACK, IN_BLOCK = {REQUIRED: "rack"}, {PREFERRED: "rack"}, {REQUIRED: "block"}
JOB = {
    "ownerReferences": [{"apiVersion": "x/v1", "kind": "Run", "name": "j", "uid": "j", "controller": True}]
}
SECOND = {"kueue.x-k8s.io/podset": "second"}
CASES = {
    "the fullest rack that holds it": (racks(a1=2, a2=5, b1=3), pods("p", 3, notes=IN_RACK), {"b1": 3}),
    "one name in two blocks is two racks": (racks(a1=2, b1=2), pods("p", 3, notes=IN_RACK), {}),
    "also for the gang's own key": (
        racks(a1=2, b1=2),
        pods("p", 3, notes={"hostler/gang-topology-key": "rack"}),
        {},
    ),
    "elastic: where most fit": (racks(a1=2, a2=4, b1=3), pods("p", 5, 2, IN_RACK), {"a2": 4}),
    "elastic: a wider level for all": (
        racks(a1=3, a2=2, b1=4),
        pods("p", 5, 2, NEAR_RACK),
        {"a1": 3, "a2": 2},
    ),
    "the fewest racks, the last one tight": (
        racks(a1=1, a2=2, a3=3, a4=4),
        pods("p", 6, notes=NEAR_RACK),
        {"a4": 4, "a2": 2},
    ),
    "the block with the fewest racks": (
        racks(a1=2, a2=2, a3=2, b1=4, b2=4),
        pods("p", 6, notes=NEAR_RACK),
        {"b1": 4, "b2": 2},
    ),
    "several blocks": (
        racks(a1=1, a2=1, b1=3, c1=2, d1=1),
        pods("p", 5, notes=NEAR_RACK),
        {"b1": 3, "c1": 2},
    ),
    "few blocks, for as few racks": (
        racks(a1=2, b1=2, c1=2, d1=2, d2=2),
        pods("p", 6, notes=NEAR_RACK),
        {"d1": 2, "d2": 2, "a1": 2},
    ),
    "preferred gives way only up to required": (
        racks(a1=2, b1=2),
        pods("p", 3, notes=NEAR_RACK | IN_BLOCK),
        {},
    ),
    "two sets with different levels": (
        racks(a1=2, a2=2, b1=3),
        [*pods("p", 4, 7, IN_BLOCK), *pods("q", 3, 7, IN_RACK)],
        {"a1": 2, "a2": 2, "b1": 3},
    ),
    "the first set gives up the rack that the second needs": (
        racks(a1=2, b1=3),
        [*pods("p", 2, 4, IN_RACK), *pods("q", 2, 4, IN_RACK, labels=SECOND, node_selector={"block": "a"})],
        {"a1": 2, "b1": 2},
    ),
    "sets within the gang's own level": (
        racks(a1=2, b1=2, b2=2, c1=3),
        [
            *pods("p", 2, 4, IN_RACK | {"hostler/gang-topology-key": "block"}),
            *pods("q", 2, 4, IN_RACK, labels=SECOND),
        ],
        {"b1": 2, "b2": 2},
    ),
    "workers leave the launcher its only node": (
        racks(a1=2, b1=3),
        [*pods("p", 2, 3, IN_RACK), *pods("l", 1, 3, node_selector={HOSTNAME_LABEL: "a1-0"})],
        {"a1": 1, "b1": 2},
    ),
    "a running member fixes its set's rack": (
        racks(a1=2, b1=9),
        [*pods("r", 1, 3, IN_RACK, node_name="a1-0"), *pods("p", 2, 3, IN_RACK)],
        {},
    ),
    "and draws a set that prefers one": (
        racks(a1=2, b1=2, b2=1, b3=3),
        [*pods("r", 1, 3, NEAR_RACK, node_name="b1-0"), *pods("p", 2, 3, NEAR_RACK)],
        {"b1": 1, "b2": 1},
    ),
    "a job's pods in no gang keep to one rack": (
        racks(a1=2, b1=3),
        pods("p", 4, 0, IN_RACK, metadata=JOB),
        {"b1": 3},
    ),
    "lone pods need only the label": (
        [*racks(a1=1, b1=1), make_node("z")],
        pods("p", 3, 0, IN_RACK),
        {"a1": 1, "b1": 1},
    ),
    "or only prefer it": (
        [*racks(a1=1), make_node("z", cpu=99)],
        pods("p", 2, 0, NEAR_RACK),
        {"a1": 1, "z": 1},
    ),
    "with no Topology, a level is a label": (
        racks(a1=1, a2=2, a3=3)[1:],
        pods("p", 5, notes=NEAR_RACK),
        {"a2": 2, "a3": 3},
    ),
}


@pytest.mark.parametrize(("cluster", "members", "expected"), CASES.values(), ids=CASES)
def test_topology(cluster, members, expected):
    assert used_racks([*cluster, *members]) == expected


SLICED = {"kueue.x-k8s.io/podset-slice-required-topology": "rack"}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (pods("p", 1, notes=SLICED), "does not follow the annotation kueue.x-k8s.io/podset-slice-required"),
        (pods("p", 1, 0, {PREFERRED: "row"}), "no node has the label row"),
        (pods("p", 1, 0, {REQUIRED: ""}), "must name a node label"),
        (pods("p", 1, 0, labels=IN_RACK), "must be an annotation"),
        (
            pods("p", 21, notes=IN_RACK),
            "needs 21 pods within one rack and at most 20 fit: too little cpu is free",
        ),
    ],
)
def test_a_request_that_is_not_met_is_named(members, message):
    assert message in schedule([*racks(a1=20), *members])["default/p0"].message


def test_what_kueue_has_placed_is_not_refused():
    notes = SLICED | {"kueue.x-k8s.io/workload": "w"}
    assert used_racks([*racks(a1=1), *pods("p", 1, notes=notes, node_selector={"rack": "1"})]) == {"a1": 1}


@pytest.mark.parametrize(
    ("count", "size", "expected"), [(2, 2, {"a1": 2}), (3, 3, {"b1": 3}), (4, 2, {"b1": 3}), (4, 4, {})]
)
def test_a_gang_keeps_to_one_alternative(count, size, expected):
    class Blocks(Plugin):
        def pre_enqueue(self, pod):
            return None

        def alternatives(self, pods):
            blocks = self.handle.snapshot.nodes.label("block")
            return [{pods[0].template: blocks.is_in([name])} for name in "abc"]

    objects = [*racks(a1=2, b1=3, c1=1), *pods("p", count, size)]
    assert used_racks(objects, Profile.default().with_plugin(Blocks)) == expected


def on(rack, *priorities, cpu=4):
    return [
        make_pod(f"{rack}x{n}", cpu=cpu, node_name=f"{rack}-{n}", priority=p)
        for n, p in enumerate(priorities)
    ]


def urgent(count, notes=None, **fields):
    return pods("u", count, notes=notes, priority=10, **fields)


EVICTIONS = {
    "the rack with the lowest priorities": (
        [*racks(a1=2, b1=2), *on("a1", 5), *on("b1", 1, 1), *urgent(2, IN_RACK)],
        "b1x0 b1x1",
    ),
    "then with the fewest victims": (
        [*racks(a1=2, b1=2), *on("a1", 1, 1), *on("b1", 1), *urgent(2, IN_RACK)],
        "b1x0",
    ),
    "nobody for a preference": ([*racks(a1=2, b1=1), *on("a1", 1), *urgent(2, NEAR_RACK)], ""),
    "one large gang and not two small": (
        [*nodes(7), *running("a", 0, 1), *running("b", 2, 3), *running("c", 4, 5, 6), *urgent(3)],
        "c0 c1 c2",
    ),
    "no lone pod beside a gang that is enough": (
        [*nodes(3), lone("x", 0), *running("a", 1, 2), *urgent(2)],
        "a0 a1",
    ),
    "one large pod and not many small": (
        [
            *nodes(4, 1),
            make_node("n4"),
            *(lone(f"x{n}", n, 1) for n in range(4)),
            lone("y", 4),
            *urgent(4, cpu=1),
        ],
        "y",
    ),
    "spare members and not the gang": ([*nodes(4), *running("a", 0, 1, 2, 3, size=2), *urgent(2)], 2),
    "the whole gang for one more": ([*nodes(4), *running("a", 0, 1, 2, 3, size=2), *urgent(3)], 4),
    "never its own members": ([*nodes(1), *running("g", 0, size=2), *pods("p", 1, 2, priority=10)], ""),
}


@pytest.mark.parametrize(("objects", "expected"), EVICTIONS.values(), ids=EVICTIONS)
async def test_a_gangs_victims(objects, expected):
    result = await simulate(objects)
    names = sorted(each.pod.removeprefix("default/") for each in result.preempted)
    assert expected in (" ".join(names), len(names))
    assert not (names and result.pending)


async def test_a_gangs_victims_against_brute_force():
    for seed in range(40):
        residents, sizes = random_cluster(rng := random.Random(seed))
        cpu, count, valid = rng.randint(2, 5), rng.randint(2, 3), {}
        lower = [pod for pod in residents if pod.spec.priority < 10]
        for gone in (each for n in range(len(lower) + 1) for each in combinations(lower, n)):
            left = [pod for pod in residents if pod not in gone]
            slots = sum(
                (6 - sum(cpus(p) for p in left if p.spec.node_name == f"n{n}")) // cpu for n in range(3)
            )
            if slots >= count and not any(
                0 < gangs(left)[gang] < sizes[gang] for gang in gangs(gone) if gang
            ):
                valid[frozenset(pod.key for pod in gone)] = max(
                    (pod.spec.priority for pod in gone), default=-1
                )
        found = await explain([*nodes(3, cpu=6), *residents, *urgent(count, cpu=cpu)])
        assert all(each.node or each.preemption for each in found) == bool(valid), seed
        if valid:
            gone = frozenset(key for each in found if each.preemption for key in each.preemption.victims)
            assert valid[gone] == min(valid.values()), seed
            assert not any(other < gone for other in valid), seed
