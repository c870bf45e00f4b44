from functools import cache

import numpy as np
import pytest

from hostler.objects import DeviceCapacity, Quantity, RequestPolicy
from hostler_plugins.gpu_packing.fragmentation import Fragmentation, Sample
from hostler_plugins.gpu_packing.gpus import Room
from hostler_plugins.gpu_packing.mix import Mix
from hostler_plugins.gpu_packing.requests import GpuRequest, Model

A, B = (Model(name, (("compute", DeviceCapacity(Quantity(1000))),)) for name in "ab")


def ask(milli=1000, count=1, cpu=0, memory=0, constraints=b""):
    return GpuRequest(count, (("compute", milli * 10**9),), cpu, memory, constraints)


def node(whole=0, part=0, cpu=100, memory=100, model=0):
    return model, whole, part, cpu, memory


def room(*nodes):
    model, whole, part, cpu, memory = np.array(nodes).T
    return Room(
        (A, B), model, np.full(len(nodes), 16), whole, part[None], cpu.astype(float), memory.astype(float)
    )


def fragmentation(*kinds):
    weighted = [(each, 1, frozenset([B] if each.constraints else [A, B])) for each in kinds]
    return Fragmentation(Sample(weighted, {A: 8000, B: 8000}), (A, B))


CHOICES = {
    "a share fills its gap": ([ask(300), ask(700)], ask(300), node(part=300), node(part=700)),
    "a gap that the mix can fill beats a tighter one that it cannot": (
        [ask(400)],
        ask(200),
        node(part=600),
        node(part=450),
    ),
    "CPU is left to feed GPUs": ([ask(cpu=10)], ask(count=0, cpu=10), node(2, cpu=30), node(2, cpu=20)),
    "so is memory": ([ask(memory=10)], ask(count=0, memory=10), node(2, memory=30), node(2, memory=20)),
    "eight free GPUs stay together": ([ask(), ask(count=8)], ask(), node(3), node(8)),
    "a model that others need is spared": ([ask(), ask(constraints=b"b")], ask(), node(2), node(2, model=1)),
}


@pytest.mark.parametrize(("mix", "pod", "better", "worse"), CHOICES.values(), ids=CHOICES)
def test_costs(mix, pod, better, worse):
    low, high = fragmentation(*mix).costs(pod, room(better, worse))
    assert low + 1 < high


def test_leftovers_follow_their_definition():
    sizes = (70, 230, 470, 810)

    @cache
    def leftover(free):
        after = [leftover(free - size) for size in sizes if size <= free]
        return (0.01 * free + sum(after) / 4) / (0.01 + len(after) / 4)

    assert fragmentation(*map(ask, sizes)).leftovers[0] == pytest.approx(
        [leftover(free) for free in range(1001)]
    )


SIZES = {
    "the largest share counts": ({"memory": "20Gi", "compute": 10}, None, 250),
    "a capacity that is not asked for is taken whole": ({"memory": "20Gi"}, None, 1000),
    "unless it has a default": ({"memory": "20Gi"}, RequestPolicy(Quantity(50)), 500),
}


@pytest.mark.parametrize(("wanted", "policy", "size"), SIZES.values(), ids=SIZES)
def test_size(wanted, policy, size):
    capacities = (
        ("compute", DeviceCapacity(Quantity(100), policy)),
        ("memory", DeviceCapacity(Quantity("80Gi"))),
    )
    shares = tuple((name, Quantity(amount).nano) for name, amount in wanted.items())
    assert GpuRequest(1, shares, 0, 0, b"").size(Model("a", capacities)) == size
    assert GpuRequest(1, shares, 0, 0, b"").size(Model("not shared")) == 1000


def test_the_mix_stays_bounded_and_keeps_what_is_common():
    mix = Mix()
    for number in range(5000):
        mix.learn(ask(900, cpu=number, constraints=b"%d" % number), [A])
        mix.learn(ask(300), [A])
    mix.take_sample(room(node(8)))
    assert len(mix._weights) == len(mix._allowed) <= 2048
    assert mix.fragmentation((A, B)).leftovers[:, 300] == pytest.approx([0, 300], abs=20)
