from itertools import product
from random import Random

import pytest

from hostler import InputError
from hostler.objects import Pod
from hostler.planning import Sandbox, defragment
from hostler.planning.defragment.steps import Step
from hostler.testing import make_node, make_pod
from tests.planning.plans import (
    WANTS_GPU,
    apart,
    budget,
    carry_out,
    document,
    gang,
    gpu_class,
    gpus,
    read,
    replica,
    workload,
)

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
BIG = make_pod("big", cpu=4)


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("hostler.planning.ties._MAX_DRAWS", 2)


def nodes(names, **fields):
    return [make_node(name, **fields) for name in names]


def small(names, cpu=1, **fields):
    return [replica(f"{name}{number}", name, cpu=cpu, **fields) for number, name in enumerate(names)]


def members(count, key=None, size=None, cpu=4):
    return [make_pod(f"w{index}", cpu=cpu, **gang("train", size or count, key)) for index in range(count)]


def moved(plan):
    return sorted(move.pod.removeprefix("default/") for move in plan.moves)


async def test_cordons_keep_the_replacements_out_of_the_room():
    """The default profile would send both to the empty node."""
    plan = await defragment([*nodes("abcd"), *small("bcd"), *members(3)])
    assert plan.steps == [
        Step("cordon", ["a", "b", "c"]),
        Step("evict", ["default/b0"]),
        Step("evict", ["default/c1"]),
        Step("uncordon", ["a", "b", "c"]),
    ]
    assert [(move.to, move.step) for move in plan.moves] == [("d", 2), ("d", 3)]
    assert sorted(each.node for each in plan.placed) == ["a", "b", "c"]
    assert not plan.pending


async def test_what_fits_needs_no_step():
    plan = await defragment([*nodes("a"), BIG])
    assert (plan.steps, len(plan.placed), plan.pending) == ([], 1, [])


SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
STAYING = {
    "no controller": [make_pod("x", cpu=1, node_name="a")],
    "no controller, though safe": [make_pod("x", cpu=1, node_name="a", annotations={SAFE: "true"})],
    "a DaemonSet's": [replica("x", "a", app="x", kind="DaemonSet", cpu=1)],
    "marked": [replica("x", "a", app="x", cpu=1, annotations={SAFE: "false"})],
    "local storage": [replica("x", "a", app="x", cpu=1, **SCRATCH)],
    "a budget": [replica("x", "a", app="x", cpu=1), budget(0, "x")],
    "fits no other node": [replica("x", "a", app="x", cpu=1, node_selector={"kubernetes.io/hostname": "a"})],
    "tolerates the cordon": [replica("x", "a", app="x", cpu=1, tolerations=[{"operator": "Exists"}])],
}


@pytest.mark.parametrize("case", STAYING)
async def test_a_longer_plan_goes_round_a_pod_that_cannot_move(case):
    plan = await defragment([*nodes("ab"), *STAYING[case], *small("bb"), BIG])
    if case == "tolerates the cordon":  # Its replacement comes back only if the waiting pod is too late.
        assert moved(plan) in (["x"], ["b0", "b1"])
    else:
        assert moved(plan) == ["b0", "b1"]
    assert not plan.pending


async def test_only_some_obstacles_can_be_ignored():
    objects = [*nodes("ab"), *STAYING["local storage"], *small("bb"), BIG]
    assert moved(await defragment(objects, ignore=["local-storage"])) == ["x"]
    with pytest.raises(InputError, match="never moves"):
        await defragment(objects, ignore=["no-controller"])


async def test_a_replacement_that_would_not_fit_is_never_stranded():
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": "x", "controller": True}]}
    running = make_pod("x", cpu=1, node_name="a", labels={"app": "x"}, metadata=owner)
    objects = read(*nodes("ab"), workload("ReplicaSet", "x", 1, cpu="4"), running, BIG)
    plan = await defragment([*objects, make_pod("bare", cpu=1, node_name="b")])
    assert (plan.steps, [each.pod for each in plan.pending]) == ([], ["default/big"])


async def test_a_running_gang_moves_whole():
    running = small("ab", **gang("old", 2))
    plan = await defragment([*nodes("abc"), *running, make_pod("bare", cpu=1, node_name="c"), BIG])
    assert Step("evict", ["default/a0", "default/b1"]) in plan.steps
    assert not plan.pending


async def test_a_gang_gets_the_cheapest_rack_and_not_the_cheapest_nodes():
    racks = [node for rack in ("ab", "cd", "ef") for node in nodes(rack, labels={"rack": rack})]
    plan = await defragment([*racks, *small("bbbcdfff"), *members(2, "rack")])
    assert moved(plan) == ["c3", "d4"]
    assert sorted(each.node for each in plan.placed) == ["c", "d"]


async def test_an_elastic_gang_starts_with_what_can_be_cleared():
    plan = await defragment([*nodes("abc"), *small("abc"), *members(3, size=2)])
    assert (len(plan.moves), len(plan.placed), len(plan.pending)) == (2, 2, 1)


async def test_nothing_moves_for_a_gang_that_lacks_members():
    plan = await defragment([*nodes("abc"), *small("abc"), *members(2, size=3)])
    assert (plan.steps, len(plan.pending)) == ([], 2)


async def test_one_move_may_make_room_for_another():
    pinned = [make_pod(f"bare-{name}", cpu=cpu, node_name=name) for name, cpu in (("b", 2), ("c", 3))]
    plan = await defragment([*nodes("abc"), *pinned, *small("a", cpu=2), *small("b"), BIG])
    assert [(move.from_, move.to) for move in plan.moves] == [("b", "c"), ("a", "b")]
    assert not plan.pending


async def test_a_pod_that_repels_the_waiting_one_moves():
    waiting = make_pod("new", cpu=1, **apart())
    plan = await defragment([*nodes("ab"), *small("abb"), replica("other", "a", app="other"), waiting])
    assert (moved(plan), plan.pending) == (["a0"], [])


async def test_devices_are_freed_and_allocated_again():
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com", "count": 3}}
    spec = {"devices": {"requests": [request]}}
    claim = document("ResourceClaim", "three", "resource.k8s.io/v1", spec=spec)
    users = [replica(f"user{index}", cpu=1, resource_claims=WANTS_GPU) for index in range(2)]
    sandbox = await Sandbox.of(read(*nodes("ab"), *gpu_class(), gpus("a", 3), gpus("b", 3), *users))
    waiting = make_pod("train", resource_claims=[{"name": "gpu", "resourceClaimName": "three"}])
    plan = await defragment([*sandbox.world.cluster.objects(), *read(claim, waiting)])
    assert (len(plan.moves), plan.pending) == (1, [])


async def test_no_plan_counts_on_a_gang_winning_a_race_for_its_room():
    """Nodes are uncordoned one by one, and the lone pod would take the first."""
    plan = await defragment([*nodes("abc"), *small("abc"), *members(2), BIG])
    assert ([each.pod for each in plan.placed], len(plan.moves)) == (["default/big"], 1)


async def test_the_sandbox_is_left_as_it_was():
    sandbox = await Sandbox.of([*nodes("ab"), *small("ab"), BIG])
    before = sandbox.world.cluster.objects(Pod)
    assert await defragment(sandbox) == await defragment(sandbox)
    assert sorted(sandbox.world.cluster.objects(Pod), key=lambda pod: pod.key) == before


def random_case(seed):
    """Sizes are CPUs and GPUs, of nodes that have 8 of each. No waiting pod fits yet."""
    random = Random(seed)
    while True:
        count, where, sizes = random.randint(3, 5), [], []
        for _ in range(random.randint(4, 9)):
            size, node = (random.randint(1, 5), random.randint(0, 4)), random.randrange(count)
            if fits([*where, node], [*sizes, size]):
                where.append(node)
                sizes.append(size)
        wanted = [(random.randint(4, 8), random.randint(3, 8)) for _ in range(random.randint(1, 2))]
        if not any(holds(count, where, sizes, [size]) for size in wanted):
            return count, tuple(where), sizes, wanted


def fits(where, sizes):
    loads = ([size for at, size in zip(where, sizes, strict=True) if at == node] for node in set(where))
    return all(sum(amounts) <= 8 for load in loads for amounts in zip(*load, strict=True))


def holds(count, where, sizes, wanted):
    return any(fits((*where, *more), sizes + wanted) for more in product(range(count), repeat=len(wanted)))


def fewest_moves(count, where, sizes, wanted, most=4):
    """By trying every sequence in which each move has room and no pod moves twice."""
    states = {where}
    for moves in range(most + 1):
        if any(holds(count, state, sizes, wanted) for state in states):
            return moves
        states = {
            after
            for state, pod, node in product(states, range(len(where)), range(count))
            if state[pod] == where[pod] != node
            and fits(after := (*state[:pod], node, *state[pod + 1 :]), sizes)
        }
    return None


def objects_of(count, where, sizes, wanted):
    def asks(size):
        return {"cpu": size[0], "requests": {"nvidia.com/gpu": size[1]}}

    return [
        *nodes([f"n{node}" for node in range(count)], cpu=8, allocatable={"nvidia.com/gpu": 8}),
        *(replica(f"p{n}", f"n{where[n]}", app=f"p{n}", **asks(size)) for n, size in enumerate(sizes)),
        *(make_pod(f"w{n}", **asks(size)) for n, size in enumerate(wanted)),
    ]


@pytest.mark.parametrize("seed", range(8))
async def test_no_sequence_of_moves_is_shorter(seed):
    case = random_case(seed)
    plan, fewest = await defragment(objects := objects_of(*case)), fewest_moves(*case)
    carry_out(objects, moves=plan.moves)
    if fewest is None:
        assert plan.pending or len(plan.moves) > 4
    else:
        assert (len(plan.moves), plan.pending) == (fewest, [])
