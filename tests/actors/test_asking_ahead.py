"""Plugins that wait get a limited number of calls at once, and declared ones are asked ahead."""

from random import Random
from zlib import crc32

import anyio
import numpy as np
import pytest
from msgspec.structs import replace

from hostler import Depends, Settings, Status
from hostler.objects import Node
from hostler.testing import make_node, random_objects, schedule
from tests.actors.services import Remote, running
from tests.actors.stage import Stage, pod

NO = Status.unresolvable("node(s) were not licensed")
DECLARED = {"depends": Depends(pods=False), "signature": lambda pod: dict(pod.labels)}


def draw(pod, node):
    return crc32(f"{dict(pod.labels)} {node.name}".encode()) % 101


ANSWERS = {
    "filter": lambda pod, node: NO if draw(pod, node) < 50 else None,
    "filter_nodes": lambda pod, nodes: {NO: np.array([draw(pod, node) < 50 for node in nodes])},
    "score": draw,
}


def nodes(count):
    return [make_node(f"node-{number}", cpu=32) for number in range(count)]


def unlike(count):
    return [pod(f"pod-{n}", cpu=f"{100 + n}m", labels={"id": str(n)}) for n in range(count)]


async def placed(objects, methods, settings=None, options=None):
    """Where the pods went, how long that took, and the service."""
    remote, cluster, started = Remote(), Stage(*objects), anyio.current_time()
    profile = remote.profile(answers={each: ANSWERS[each] for each in methods}, options=options, **DECLARED)
    async with running(cluster, profile, settings) as scheduler:
        await anyio.sleep(60)
    return cluster.bound(), max(scheduler.bound_at.values()) - started, remote


@pytest.mark.parametrize(
    ("methods", "node_count"), [(["filter"], 25), (["filter_nodes"], 300), (["filter", "score"], 12)], ids=str
)
async def test_200_unlike_pods_behind_a_filter_of_20_ms_take_under_1_s(autojump_clock, methods, node_count):
    objects = [*nodes(node_count), *unlike(200)]
    where, took_s, remote = await placed(objects, methods)
    one_by_one, slow_s, _ = await placed(objects, methods, Settings(cache=False))
    assert (len(where), where) == (200, one_by_one)
    assert took_s < 1 < 3.9 < slow_s
    assert remote.peak == 128


@pytest.mark.parametrize(
    ("options", "peak"), [(None, 128), ({"concurrency": 7}, 7), ({"concurrency": 999}, 400)]
)
async def test_calls_at_once_are_limited_and_the_wait_for_a_slot_is_no_part_of_the_deadline(
    autojump_clock, options, peak
):
    remote = Remote(delay_s=4)
    async with running(cluster := Stage(*nodes(400), pod("web")), remote.profile("filter", options=options)):
        await anyio.sleep(300)
    assert (remote.peak, remote.calls, len(cluster.bound())) == (peak, 400, 1)


@pytest.mark.parametrize(("options", "peak"), [(None, 150), ({"concurrency": 7}, 7)])
async def test_calls_for_bindings_are_limited_only_by_name(autojump_clock, options, peak):
    remote = Remote()
    async with running(
        cluster := Stage(*nodes(3), *unlike(150)), remote.profile("pre_bind", options=options)
    ):
        await anyio.sleep(5)
    assert (remote.peak, len(cluster.bound())) == (peak, 150)


async def test_replicas_share_a_question_and_nodes_that_cannot_fit_are_left_out(autojump_clock):
    objects = [*nodes(10), make_node("tainted", taints=["x"]), *(pod(f"web-{n}") for n in range(20))]
    where, _, remote = await placed(objects, ["filter"])
    assert (len(where), remote.calls) == (20, 10)


async def test_the_lease_is_free_meanwhile_and_an_answer_about_a_node_that_changed_is_dropped(autojump_clock):
    cluster = Stage(make_node("a", labels={"licensed": ""}), pod("web"))
    answers = {"filter": lambda pod, node: None if "licensed" in node.labels else NO}
    async with running(cluster, Remote(delay_s=1).profile(answers=answers, **DECLARED)) as scheduler:
        await anyio.sleep(0.5)
        assert scheduler.statistics().lease_age_s == 0
        await cluster.patch(Node, "a", {"metadata": {"labels": {"licensed": None}}})
        await anyio.sleep(5)
    assert "not licensed" in scheduler.heard[0].message


@pytest.mark.parametrize("seed", range(4))
def test_decisions_are_those_of_asking_one_by_one(seed):
    objects = random_objects(Random(seed), 9, 60)
    objects[9::3] = [replace(p, metadata=replace(p.metadata, labels={"app": p.name})) for p in objects[9::3]]
    remote = Remote(fails=lambda pod, node: draw(pod, node) > 95)
    answers = {method: ANSWERS[method] for method in ("filter", "score")}
    options = {"concurrency": 5, "on_error": ("fail", "reject", "ignore")[seed % 3]}
    profile = remote.profile(answers=answers, options=options, **DECLARED)
    ahead, in_turn = (
        [
            (key, each.node_name, each.message)
            for key, each in schedule(objects, profile, Settings(cache=on)).items()
        ]
        for on in (True, False)
    )
    assert ahead == in_turn
