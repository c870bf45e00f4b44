"""Scorers that work in floats or narrow integers, against their formulas in Python's own integers."""

import math
from random import Random

import pytest

from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL
from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import examine

SIZES = [2**20, 2**46 - 1, 2**46, 2**47, 2**50, 2**53 + 1, 2**55, 2**70]


def crowded_nodes(random, size):
    """With one more byte, each node is full to a whole percentage, or to a byte either side of that."""
    rooms = [size - random.randrange(1000) for _ in range(60)]
    used = [room * random.randrange(1, 100) // 100 + random.choice((-1, 0, 1)) for room in rooms]
    nodes = [make_node(f"n{row}", memory=room) for row, room in enumerate(rooms)]
    pods = [make_pod(f"p{row}", memory=each - 1, node_name=f"n{row}") for row, each in enumerate(used)]
    return nodes + pods, list(zip(used, rooms, strict=True))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("strategy", ["LeastAllocated", "MostAllocated"])
def test_fit(strategy, size):
    objects, amounts = crowded_nodes(Random(size), size)
    args = {"scoring_strategy": {"type": strategy, "resources": [{"name": "memory"}]}}
    expected = [
        (used if strategy == "MostAllocated" else room - used) * 100 // room for used, room in amounts
    ]
    assert examine("NodeResourcesFit", make_pod(memory=1), objects, args)[1] == expected


@pytest.mark.parametrize("size", SIZES)
def test_balance(size):
    objects, amounts = crowded_nodes(Random(size), size)
    expected = [int((1 - abs(1 / 4 - float(used) / float(room)) / 2) * 100) for used, room in amounts]
    assert examine("NodeResourcesBalancedAllocation", make_pod(cpu=1, memory=1), objects)[1] == expected


@pytest.mark.parametrize("max_skew", [1, 7, 2**22 - 20, 2**22, 2**24, 2**31 - 1])
def test_spreading(max_skew):
    random, zones = Random(max_skew), {f"n{number}": "xxxyyz"[number % 6] for number in range(20)}
    homes = random.choices(list(zones), k=70)
    objects = [make_node(name, zone=zone) for name, zone in zones.items()]
    objects += [make_pod(f"p{n}", labels={"app": "web"}, node_name=home) for n, home in enumerate(homes)]
    soft = {"maxSkew": max_skew, "whenUnsatisfiable": "ScheduleAnyway"}
    soft["labelSelector"] = {"matchLabels": {"app": "web"}}
    pod = make_pod(
        topology_spread_constraints=[soft | {"topologyKey": k} for k in (HOSTNAME_LABEL, ZONE_LABEL)]
    )

    def crowding(name):
        on_node, in_zone = homes.count(name), sum(zones[home] == zones[name] for home in homes)
        return round(on_node * math.log(20 + 2) + in_zone * math.log(3 + 2) + 2 * (max_skew - 1))

    raw = [crowding(name) for name in zones]
    expected = [100 * (max(raw) + min(raw) - each) // max(raw) for each in raw]
    assert examine("PodTopologySpread", pod, objects)[1] == expected
