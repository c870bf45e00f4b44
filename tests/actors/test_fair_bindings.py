"""Bindings that hang in some namespaces leave room for those of the others."""

from collections import Counter

import anyio
import pytest

from hostler import Scheduler, Settings
from hostler.testing import make_node
from tests.actors.stage import Stage, pod

ROOMY = make_node("n", cpu=9999, pods=9999)


def pods(namespace, count, **fields):
    return [pod(f"{namespace}-{number}", namespace=namespace, **fields) for number in range(count)]


@pytest.mark.parametrize("namespaces", [1, 4])
@pytest.mark.parametrize("priority", [0, 10])
async def test_healthy_pods_are_bound_beside_bindings_that_hang(namespaces, priority, autojump_clock):
    async def webhook(each, node_name):
        await anyio.sleep(0.01 if each.metadata.namespace == "healthy" else 1000)

    async with Scheduler(cluster := Stage(ROOMY, bind=webhook)):
        for number in range(namespaces):
            cluster.add(pods(f"stuck{number}", 120, priority=priority))
            await anyio.sleep(1)
        cluster.add(pods("healthy", 50))
        await anyio.sleep(1)
        assert len(cluster.bound()) == 50


@pytest.mark.parametrize(
    ("limit", "namespaces", "most"), [(1, 3, 1), (16, 1, 12), (16, 40, 16), (512, 1, 384)]
)
async def test_how_many_are_in_flight(limit, namespaces, most, autojump_clock):
    started = Counter()

    async def slowly(*arguments):
        started[anyio.current_time()] += 1
        await anyio.sleep(1)

    crowd = [each for number in range(namespaces) for each in pods(f"ns{number}", 480 // namespaces)]
    async with Scheduler(cluster := Stage(ROOMY, *crowd, bind=slowly), None, Settings(max_bindings=limit)):
        await anyio.sleep(500)
    assert (max(started.values()), len(cluster.bound())) == (most, 480)
