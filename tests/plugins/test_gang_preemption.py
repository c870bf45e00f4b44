"""Victims as units: whole gangs, spare members, and what a policy plugin allows."""

import random
from collections import Counter
from itertools import combinations

import pytest

from hostler import Plugin, Profile, Status
from hostler.objects import Pod
from hostler.planning import simulate
from hostler.planning.explain import explain
from hostler.testing import make_node, make_pod


def nodes(count, cpu=4):
    return [make_node(f"n{i}", cpu=cpu) for i in range(count)]


def member(gang, size):
    return {"hostler/gang": gang, "hostler/gang-min-member": str(size)}


def running(gang, *on, size=None, cpu=4, **fields):
    annotations = member(gang, size or len(on))
    return [
        make_pod(f"{gang}{i}", cpu=cpu, node_name=f"n{node}", annotations=annotations, **fields)
        for i, node in enumerate(on)
    ]


def lone(name, node, cpu=4, **fields):
    return make_pod(name, cpu=cpu, node_name=f"n{node}", **fields)


def urgent(cpu=4, **fields):
    return make_pod("urgent", cpu=cpu, **{"priority": 10, **fields})


async def victims(objects, profile=None):
    result = await simulate(objects, profile and [profile])
    assert bool(result.preempted) == (not result.pending)
    return " ".join(sorted(each.pod.removeprefix("default/") for each in result.preempted))


KEPT = {"priority": 99}
CASES = {
    "a gang goes whole": ([*nodes(2), *running("a", 0, 1)], "a0 a1"),
    "a lone pod is cheaper than a gang": ([*nodes(3), *running("a", 0, 1), lone("x", 2)], "x"),
    "but not one of higher priority": ([*nodes(3), *running("a", 0, 1), lone("x", 2, priority=1)], "a0 a1"),
    "the smaller gang goes": ([*nodes(5), *running("a", 0, 1, 2), *running("b", 3, 4)], "b0 b1"),
    "a spare member goes alone": (
        [*nodes(2), *running("a", 0, 1, size=1, cpu=2), lone("x", 0, 2), lone("y", 1, 2, **KEPT)],
        "a0 x",
    ),
    "more than it can spare takes all": (
        [*nodes(2), *running("a", 0, 0, 1, size=2, cpu=2), lone("y", 1, 2, **KEPT)],
        "a0 a1 a2",
    ),
    "a member of high priority keeps its gang": (
        [
            *nodes(2),
            *running("a", 0, size=2),
            make_pod(cpu=4, node_name="n1", annotations=member("a", 2), **KEPT),
        ],
        "",
    ),
    "one gang and not parts of two": (
        [
            *nodes(2, cpu=8),
            *running("a", 0, 0, 1, 1, 1, cpu=2),
            *running("b", 0, 1, cpu=0.5),
            *running("c", 0, 1, cpu=0.5),
            lone("x", 0, 3, **KEPT),
            lone("y", 1, 1, **KEPT),
        ],
        "a0 a1 a2 a3 a4",
    ),
    "a gang with no minimum is lone pods": (
        [
            *nodes(2),
            lone("x", 0, annotations={"hostler/gang": "a"}),
            lone("y", 1, annotations={"hostler/gang": "a"}, priority=1),
        ],
        "x",
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
async def test_victims(objects, expected):
    assert await victims([*objects, urgent()]) == expected


async def test_each_victim_is_reported_on_its_own_node():
    objects = [*nodes(2), *running("a", 0, 1), urgent()]
    assert sorted((each.pod, each.node) for each in (await simulate(objects)).preempted) == [
        ("default/a0", "n0"),
        ("default/a1", "n1"),
    ]
    [found] = await explain(objects)
    assert found.preemption.victims == ["default/a0", "default/a1"]


def random_cluster(rng):
    pods, free, sizes = [], [6, 6, 6], {gang: rng.randint(1, 3) for gang in "ab"}
    for number in range(12):
        node, cpu, gang = rng.randrange(3), rng.randint(1, 4), rng.choice(["a", "b", None])
        if cpu <= free[node] and len(pods) < 8:
            free[node] -= cpu
            annotations = gang and member(gang, sizes[gang])
            pods.append(
                lone(f"p{number}", node, cpu, annotations=annotations, priority=rng.choice([0, 0, 1, 99]))
            )
    return pods, sizes


def cpus(pod):
    return pod.spec.containers[0].resources.requests["cpu"].value


def gangs(pods):
    return Counter(pod.metadata.annotations.get("hostler/gang") for pod in pods)


def valid_evictions(pods, sizes, need):
    """By brute force: every set that frees a node, and leaves each gang that it touches enough or nothing."""
    lower = [pod for pod in pods if pod.spec.priority < 10]
    for gone in (each for count in range(len(lower) + 1) for each in combinations(lower, count)):
        left = [pod for pod in pods if pod not in gone]
        fits = any(sum(cpus(p) for p in left if p.spec.node_name == f"n{n}") + need <= 6 for n in range(3))
        if fits and not any(0 < gangs(left)[gang] < sizes[gang] for gang in gangs(gone) if gang):
            yield frozenset(pod.name for pod in gone), max((pod.spec.priority for pod in gone), default=-1)


async def test_against_brute_force():
    for seed in range(60):
        pods, sizes = random_cluster(rng := random.Random(seed))
        valid = dict(valid_evictions(pods, sizes, need := rng.randint(3, 6)))
        [found] = await explain([*nodes(3, cpu=6), *pods, urgent(need)])
        assert bool(found.node or found.preemption) == bool(valid), seed
        if found.preemption:
            gone = frozenset(key.removeprefix("default/") for key in found.preemption.victims)
            assert valid[gone] == min(valid.values()), seed
            assert not any(other < gone for other in valid), seed


class Teams(Plugin):
    """Each team is guaranteed 4 CPUs. It may have more while all together have no more than `total`."""

    total = 99

    def _used(self, team=None):
        pods = (each.pod for each in self.handle.snapshot.placements)
        return sum(pod.requests["cpu"] for pod in pods if team in (None, pod.labels.get("team"))) / 1000

    def _is_over(self, pod):
        return self._used() + pod.requests["cpu"] / 1000 > self.total

    def pre_filter(self, pod):
        return Status.unschedulable("over quota") if self._is_over(pod) else None

    def governs(self, pod):
        return "team" in pod.labels

    def could_evict(self, pod):
        return self._used(pod.labels["team"]) < 4

    def may_evict(self, pod, victim):
        return self._used(victim.labels["team"]) > 4

    def eviction_rank(self, pod, victim):
        return (-self._used(victim.labels["team"]),)

    def quota_victims(self, pod, node):
        for each in sorted(self.handle.snapshot.placements, key=lambda each: each.pod.name):
            if self._is_over(pod) and self.may_evict(pod, each.pod):
                yield each.pod


def of(team, **fields):
    return {"labels": {"team": team}, **fields}


POLICY_CASES = {
    "reclaim at a higher priority": (
        [*nodes(2), lone("x", 0, **of("b", priority=50)), lone("y", 1, **of("b", priority=60))],
        99,
        "x",
    ),
    "not from a team within its guarantee": ([*nodes(1), lone("x", 0, **of("b"))], 99, ""),
    "only while it is over": (
        [
            *nodes(2),
            lone("x", 0, 2, **of("b")),
            lone("y", 0, 2, **of("b")),
            lone("z", 1, 2, **of("b")),
            lone("w", 1, 2, **of("c")),
        ],
        99,
        "",
    ),
    "rank comes before priority": (
        [
            *nodes(5),
            *(lone(f"b{n}", n, **of("b")) for n in (0, 1)),
            *(lone(f"c{n}", n, **of("c", priority=n)) for n in (2, 3, 4)),
        ],
        99,
        "c2",
    ),
    "a gang is asked about once": ([*nodes(2), *running("g", 0, 1, **of("b"))], 99, "g0 g1"),
    "quota alone, on other nodes": (
        [
            make_node("n0", cpu=3),
            make_node("n1", cpu=3),
            make_node("empty"),
            lone("x", 0, 3, **of("b")),
            lone("y", 1, 3, **of("b")),
        ],
        7,
        "x",
    ),
    "quota takes a gang whole": (
        [*nodes(2, 3), make_node("empty"), *running("g", 0, 1, cpu=3, **of("b"))],
        7,
        "g0 g1",
    ),
    "and then a spare member is not enough": (
        [*nodes(3, 3), make_node("empty"), *running("g", 0, 1, 2, size=2, cpu=3, **of("b"))],
        7,
        "g0 g1 g2",
    ),
    "a team at its guarantee evicts nobody": (
        [*nodes(3), lone("x", 0, **of("b")), lone("y", 1, **of("b")), lone("own", 2, **of("a"))],
        99,
        "",
    ),
}


@pytest.mark.parametrize(("objects", "total", "expected"), POLICY_CASES.values(), ids=POLICY_CASES)
async def test_a_policy_steers_preemption(objects, total, expected, monkeypatch):
    monkeypatch.setattr(Teams, "total", total)
    assert await victims([*objects, urgent(**of("a"))], Profile.default().with_plugin(Teams)) == expected


async def test_a_pod_that_no_policy_governs_preempts_by_priority():
    objects = [*nodes(1), lone("x", 0, **of("b")), urgent()]
    assert await victims(objects, Profile.default().with_plugin(Teams)) == "x"


async def test_a_gang_that_is_over_quota_stays_in_its_domain(monkeypatch):
    monkeypatch.setattr(Teams, "total", 8)
    racks = [make_node(f"n{n}", cpu=2 + 2 * (n < 2), labels={"rack": rack}) for n, rack in enumerate("abcdd")]
    annotations = member("g", 2) | {"hostler/gang-topology-key": "rack"}
    gang = [
        make_pod(f"g{n}", cpu=2, annotations=annotations, node_selector={"rack": "d"}, **of("a"))
        for n in (0, 1)
    ]
    borrowers = [lone(f"b{n}", n, **of("b")) for n in (0, 1)]
    result = await simulate([*racks, *borrowers, *gang], [Profile.default().with_plugin(Teams)])
    assert len(result.preempted) == 1
    assert {pod.spec.node_name for pod in result.cluster.objects(Pod) if "g" in pod.name} == {"n3", "n4"}


@pytest.mark.parametrize(("licensed", "victim_count"), [("n39", 40), ("", 0)])
async def test_a_large_gang_is_taken_off_whole_only_where_its_local_members_are_in_the_way(
    licensed, victim_count
):
    tried_without_gang = set()

    class Licence(Plugin):
        def filter(self, pod, node):
            if not any(each.pods for each in self.handle.snapshot.nodes):
                tried_without_gang.add(node.name)
            return None if node.name == licensed else Status.unschedulable("node(s) had no licence")

    objects = [*nodes(40), *running("a", *range(40)), urgent()]
    (found,) = await explain(objects, [Profile.default().with_plugin(Licence)])
    assert len(found.preemption.victims if found.preemption else ()) == victim_count
    assert tried_without_gang <= {licensed}
