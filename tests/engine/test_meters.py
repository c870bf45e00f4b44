"""Calls, time and errors by plugin, as `Scheduler.statistics` gives them."""

import itertools

import anyio
import anyio.lowlevel
import pytest
from msgspec.structs import replace

from hostler import CycleState, Scheduler, Status, blocking
from hostler.engine import hooks
from hostler.engine.meters import Meters
from hostler.framework.profile import PluginUse
from hostler.testing import make_node
from tests.actors.stage import Stage, hang, pod
from tests.framework.plugins import plugin, profile_with

NODES = [make_node(name) for name in "abc"]


def mine(scheduler):
    return {each.point: each for each in scheduler.statistics().plugins if each.plugin == "Mine"}


async def after_one_pod(**members):
    async with Scheduler(Stage(*NODES, pod("web")), [profile_with(plugin(**members))]) as scheduler:
        await scheduler.settle()
    return mine(scheduler)


async def nothing(*arguments):
    await anyio.lowlevel.checkpoint()


async def test_every_kind_of_call_is_counted_and_timed(autojump_clock, monkeypatch):
    monkeypatch.setattr(hooks, "perf_counter", itertools.count().__next__)
    found = await after_one_pod(
        pre_enqueue=lambda pod: None,
        pre_filter=blocking(lambda pod: None),
        filter=lambda pod, node: None,
        score_nodes=lambda pod, nodes: 1,
        reserve=lambda pod, node_name, state: None,
        permit=nothing,
        pre_bind=nothing,
        bind=lambda pod, node_name: Status.SKIP,
        post_bind=nothing,
    )
    once = ["pre_enqueue", "pre_filter", "score", "reserve", "permit", "pre_bind", "bind", "post_bind"]
    assert {point: each.calls for point, each in found.items()} == {"filter": 3, **dict.fromkeys(once, 1)}
    assert all(each.total_s >= 1 and not each.error_count for each in found.values())


@pytest.mark.parametrize(
    ("members", "point", "errors"),
    [
        ({"filter": lambda pod, node: 1 / 0}, "filter", 1),
        ({"filter": lambda pod, node: Status.unschedulable("no")}, "filter", 0),
        ({"filter_nodes": lambda pod, nodes: 7}, "filter", 1),
        ({"pre_filter": lambda pod: Status.error("down")}, "pre_filter", 1),
        ({"pre_filter": hang}, "pre_filter", 1),
        ({"score": lambda pod, node: 101}, "score", 1),
        ({"pre_bind": lambda pod, node_name: 1 / 0}, "pre_bind", 1),
        ({"applies": lambda pod: 1 / 0}, "applies", 1),
    ],
)
async def test_errors_are_counted_and_rejections_are_not(autojump_clock, members, point, errors):
    assert (await after_one_pod(**members))[point].error_count == errors


def test_quick_calls_are_all_counted_and_a_sample_stands_for_their_time(monkeypatch):
    readings = itertools.count()
    monkeypatch.setattr(hooks, "perf_counter", lambda: next(readings) * 1e-6)
    use, meters = PluginUse.of(plugin(pre_filter=lambda pod: None)), Meters()
    hook = hooks.Hook(use, use.plugin(None, None), "pre_filter", 5, meters.of("Mine", "pre_filter"))
    for _ in range(5000):
        hook.ask(None, None, CycleState())
    (found,) = meters.statistics()
    assert (found.calls, found.total_s) == (5000, pytest.approx(5000e-6, rel=0.01))
    assert next(readings) < 600


async def test_counts_add_up_over_profiles_and_reloads(autojump_clock):
    first = profile_with(plugin(pre_filter=lambda pod: None))
    cluster = Stage(*NODES, pod("one"), pod("two", scheduler_name="other"))
    async with Scheduler(cluster, [first, replace(first, name="other")]) as scheduler:
        await scheduler.settle()
        await scheduler.reload([first])
        await cluster.create(pod("three"))
        await scheduler.settle()
        assert mine(scheduler)["pre_filter"].calls == 3
