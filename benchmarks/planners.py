"""How good and how fast the planners are: ``python benchmarks/planners.py [gaps|timings|growth] [--cases
N]``.

The optima and the first-fit baselines are worked out here on plain numbers, with none of the planners' code.
Times are CPU seconds.
"""

import argparse
import gc
import json
import math
import random
import statistics
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import combinations, product
from time import process_time

import trio

from hostler import PodInfo, SnapshotStore
from hostler.cli.inputs import calm_collector
from hostler.manifests import dump, loads
from hostler.objects import ZONE_LABEL, Node, Object, Pod
from hostler.planning import Sandbox, consolidate, drain, scale_up, simulate
from hostler.testing import make_node, make_pod

Size = tuple[int, int]
"""Milli-CPUs and MiB."""
Offer = tuple[Size, float, int]
"""A group's node, price and maximum."""

_SHAPES = [(cpus * 1000, cpus * ratio * 1024) for cpus in (2, 4, 8, 16) for ratio in (2, 4, 8)]


def _pod(name: str, size: Size, node: str = "", *, spreads: bool = False) -> Pod:
    app = f"app-{size[0]}-{size[1]}"
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": app, "controller": True}]}
    rule = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
    return make_pod(
        name,
        cpu=f"{size[0]}m",
        memory=f"{size[1]}Mi",
        labels={"app": app},
        metadata=owner,
        node_name=node,
        topology_spread_constraints=[{**rule, "labelSelector": {"matchLabels": {"app": app}}}]
        if spreads
        else [],
    )


def _node(name: str, size: Size, zone: str = "a", **annotations: object) -> Node:
    notes = {f"hostler/{key.replace('_', '-')}": str(value) for key, value in annotations.items()}
    return make_node(name, cpu=f"{size[0]}m", memory=f"{size[1]}Mi", zone=zone, annotations=notes)


def _price(size: Size) -> float:
    return size[0] * 0.03 + size[1] * 0.004


def _fits(size: Size, room: Size) -> bool:
    return size[0] <= room[0] and size[1] <= room[1]


def _less(room: Size, size: Size) -> Size:
    return room[0] - size[0], room[1] - size[1]


def _packs(pods: Sequence[Size], rooms: Sequence[Size]) -> bool:
    """By trying every assignment."""
    pods = sorted(pods, reverse=True)

    @cache
    def rest_fits(index: int, rooms: tuple[Size, ...]) -> bool:
        if index == len(pods):
            return True
        if any(sum(pod[r] for pod in pods[index:]) > sum(room[r] for room in rooms) for r in (0, 1)):
            return False
        return any(
            rest_fits(index + 1, tuple(sorted((*rooms[:at], _less(room, pods[index]), *rooms[at + 1 :]))))
            for at, room in enumerate(rooms)
            if _fits(pods[index], room)
        )

    return rest_fits(0, tuple(sorted(rooms)))


def _first_fit(
    pods: Sequence[Size], rooms: list[Size], scale: Size, fresh: Size | None = None
) -> list[Size] | None:
    """First-fit decreasing: the rooms afterwards, with as many `fresh` ones as it took."""
    for pod in sorted(pods, key=lambda pod: -(pod[0] / scale[0] + pod[1] / scale[1])):
        if fresh and not any(_fits(pod, room) for room in rooms):
            rooms.append(fresh)
        at = next((at for at, room in enumerate(rooms) if _fits(pod, room)), None)
        if at is None:
            return None
        rooms[at] = _less(rooms[at], pod)
    return rooms


async def scale_up_case(seed: int, *, tight: bool = False) -> tuple[float, float, float]:
    """The costs of the planner, of the optimum and of first-fit with the best single group.

    The last two pack as no scheduler need. With `tight`, so does the planner's, which is its first proposal.
    """
    rng = random.Random(seed)
    shapes = [*rng.sample(_SHAPES[:9], rng.randint(2, 3)), rng.choice(_SHAPES[9:])]
    offers: list[Offer] = [
        (size, round(_price(size) * rng.uniform(0.85, 1.15), 2), rng.choice((2, 3, 5, 5))) for size in shapes
    ]
    pods = [(rng.randint(2, 36) * 100, rng.randint(1, 40) * 256) for _ in range(rng.randint(8, 13))]
    offers[-1] = *offers[-1][:2], 5

    def cost(counts: Sequence[int]) -> float:
        return sum(count * offer[1] for count, offer in zip(counts, offers, strict=True))

    mixes = sorted(product(*(range(offer[2] + 1) for offer in offers)), key=cost)
    optimum = next(
        cost(mix)
        for mix in mixes
        if _packs(pods, [o[0] for o, n in zip(offers, mix, strict=True) for _ in range(n)])
    )
    singles = [(_first_fit(pods, [], size, size), price, most) for size, price, most in offers]
    baseline = min(len(rooms) * price for rooms, price, most in singles if rooms and len(rooms) <= most)
    groups = [
        _node(f"g{i}", size, price=price, max_count=most) for i, (size, price, most) in enumerate(offers)
    ]
    plan = await scale_up([_pod(f"p{index}", size) for index, size in enumerate(pods)], groups)
    return (plan.tight_cost if tight else not plan.pending and plan.cost) or math.inf, optimum, baseline


async def consolidate_case(seed: int) -> tuple[float, float, float]:
    """The savings of the planner, of the optimum and of first-fit from the emptiest node on.

    Every other case has prices; the rest count nodes.
    """
    rng = random.Random(seed)
    shapes = [rng.choice(_SHAPES[3:9]) for _ in range(rng.randint(6, 9))]
    prices = [round(_price(size), 2) if seed % 2 else 1.0 for size in shapes]
    rooms, tenants = list(shapes), [list[Size]() for _ in shapes]
    for at in range(len(shapes)):
        for size in [(rng.randint(2, 22) * 100, rng.randint(1, 24) * 256) for _ in range(rng.randint(1, 5))]:
            if _fits(size, rooms[at]):
                rooms[at] = _less(rooms[at], size)
                tenants[at].append(size)
    everyone = range(len(shapes))
    sets = (each for count in everyone for each in combinations(everyone, count))
    optimum = next(
        sum(prices[at] for at in each)
        for each in sorted(sets, key=lambda each: -sum(prices[at] for at in each))
        if _packs(
            [pod for at in each for pod in tenants[at]], [rooms[at] for at in everyone if at not in each]
        )
    )
    objects: list[Object] = [
        _node(f"n{at}", size, **({"price": prices[at]} if seed % 2 else {})) for at, size in enumerate(shapes)
    ]
    objects += [_pod(f"p{at}-{i}", size, f"n{at}") for at in everyone for i, size in enumerate(tenants[at])]
    plan = await consolidate(objects)
    saved = sum(prices[int(name[1:])] for name in plan.remove)
    return saved, optimum, sum(prices[at] for at in _emptiest_first(shapes, rooms, tenants))


def _emptiest_first(shapes: list[Size], rooms: list[Size], tenants: list[list[Size]]) -> Iterator[int]:
    free, receivers = dict(enumerate(rooms)), set[int]()
    for at in sorted(free, key=lambda at: max(1 - rooms[at][r] / shapes[at][r] for r in (0, 1))):
        others = {other: room for other, room in free.items() if other != at}
        after = None if at in receivers else _first_fit(tenants[at], list(others.values()), shapes[at])
        if after is not None:
            free = dict(zip(others, after, strict=True))
            receivers |= {other for other in others if free[other] != others[other]}
            yield at


def _gap(value: float, optimum: float) -> float:
    return abs(value - optimum) / (optimum or 1)


async def gaps(cases: int) -> None:
    print("planner      cases  optimal  mean gap  worst gap  first-fit's gap  worse than it  s a case")
    tight = partial(scale_up_case, tight=True)
    for name, case in ("proposal", tight), ("scale-up", scale_up_case), ("consolidate", consolidate_case):
        started = process_time()
        results = [await case(seed) for seed in range(cases)]
        ours, theirs = ([_gap(row[at], row[1]) for row in results] for at in (0, 2))
        worse = sum(a > b + 1e-9 for a, b in zip(ours, theirs, strict=True))
        print(
            f"{name:12} {cases:5} {sum(gap < 1e-9 for gap in ours):8} {statistics.mean(ours):9.2%}"
            f" {max(ours):10.1%} {statistics.mean(theirs):16.1%} {worse:14}"
            f" {(process_time() - started) / cases:9.2f}"
        )


def _large_cluster(node_count: int, pods_a_node: int) -> list[Object]:
    """Nodes of 32 CPUs and 128Gi, about half full with the replicas of 200 apps."""
    rng = random.Random(0)
    apps = [(rng.randint(1, 10) * 100, rng.randint(1, 32) * 128) for _ in range(200)]
    nodes = [_node(f"n{at}", (32_000, 131_072)) for at in range(node_count)]
    return [
        *nodes,
        *(_pod(f"{n.name}-{i}", rng.choice(apps), n.name) for n in nodes for i in range(pods_a_node)),
    ]


async def time_drain_and_consolidate() -> None:
    objects = loads(dump(_large_cluster(1000, 30)), "cluster").objects
    calm_collector()
    started = process_time()
    sandbox = await Sandbox.of(objects)
    print(f"1,000 nodes and 30,000 pods into a sandbox: {process_time() - started:.2f} s")
    for name in "n0", "n1":
        started = process_time()
        drained = await drain(sandbox, [name])
        print(f"drain {name}: {process_time() - started:.3f} s, {len(drained.moves)} moves")
    started = process_time()
    plan = await consolidate(sandbox)
    elapsed_s, nodes = process_time() - started, sandbox.store.nodes
    bound = min(nodes.free(name).sum() // nodes.allocatable(name)[0] for name in ("cpu", "memory", "pods"))
    print(
        f"consolidate: {elapsed_s:.1f} s, {len(plan.remove)} of at most {bound} go, {len(plan.moves):,} moves"
    )


async def time_scale_up(pod_count: int, zones: str) -> None:
    """With several zones, each has its own groups and a full node, and every app must spread over them."""
    sizes, spreads = _pending_sizes(pod_count), len(zones) > 1
    full = [_node(f"full-{zone}", (0, 0), zone) for zone in zones]
    pending = [_pod(f"p{i}", size, spreads=spreads) for i, size in enumerate(sizes)]
    groups = [
        _node(f"g{i}{zone}", size, zone, price=_price(size))
        for i, size in enumerate(_SHAPES[6:])
        for zone in zones
    ]
    started = process_time()
    plan = await scale_up([*full, *pending], groups)
    elapsed_s, over = process_time() - started, (plan.cost or 0) / sum(map(_price, sizes)) - 1
    case = f"{pod_count:,} pods, {len(groups)} groups{', spread' if spreads else ''}"
    print(f"scale-up, {case}: {elapsed_s:.1f} s, {over:.1%} over the bound, {len(plan.pending)} pending")


def _workload(kind: str, name: str, replicas: int, **spec: object) -> dict[str, object]:
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "main", "image": "app"}]},
    }
    spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _ordered_set(replicas: int) -> list[dict[str, object]]:
    return [_workload("StatefulSet", "db", replicas)]


def _budgets(count: int) -> Iterator[dict[str, object]]:
    for name in map("app-{}".format, range(count)):
        spec = {"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 1}
        yield _workload("Deployment", name, 3)
        yield {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": name},
            "spec": spec,
        }


async def growth() -> None:
    """Loading and `simulate` at two sizes. A time is the least of three."""
    calm_collector()
    nodes = [make_node(f"n{at}", pods=1000) for at in range(50)]
    for what, documents in ("replicas of a StatefulSet", _ordered_set), ("budgets", _budgets):
        times_s = {300: math.inf, 3000: math.inf}
        for count in [*times_s] * 3:
            text, started = "\n".join(map(json.dumps, documents(count))), process_time()
            result = await simulate([*nodes, *loads(text, "input", expand_stateful_sets=False).objects])
            times_s[count] = min(times_s[count], process_time() - started)
            assert len(result.placed) >= count
        few_s, many_s = times_s.values()
        print(f"300 and 3,000 {what}: {few_s:.2f} and {many_s:.2f} s, {many_s / few_s:.1f} times")


def time_forks() -> None:
    for node_count in 500, 50_000:
        store, pod = SnapshotStore(_large_cluster(node_count, 0)), PodInfo(_pod("p", (100, 100)))
        gc.freeze()
        store.nodes.free("cpu")
        started = process_time()
        for _ in range(50_000):
            store.fork()
            store.force_add_pod(pod, "n7")
            store.revert()
        print(f"fork, add a pod and revert at {node_count:,} nodes: {(process_time() - started) * 20:.1f} µs")


def _pending_sizes(count: int) -> list[Size]:
    rng = random.Random(1)
    return rng.choices([(rng.randint(1, 20) * 100, rng.randint(1, 32) * 256) for _ in range(50)], k=count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["gaps", "timings", "growth"])
    parser.add_argument("--cases", type=int, default=200)
    arguments = parser.parse_args()
    if arguments.part in (None, "gaps"):
        trio.run(gaps, arguments.cases)
    if arguments.part in (None, "growth"):
        trio.run(growth)
    if arguments.part in (None, "timings"):
        trio.run(time_drain_and_consolidate)
        trio.run(time_scale_up, 2000, "a")
        trio.run(time_scale_up, 10_000, "a")
        trio.run(time_scale_up, 2000, "abc")
        time_forks()
