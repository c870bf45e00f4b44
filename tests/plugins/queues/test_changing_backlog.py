"""Reservations, reclaim and messages stay right while jobs, nominations and nodes come and go."""

import anyio
import pytest

from hostler import Plugin
from hostler.objects import HOSTNAME_LABEL, Node, Pod
from hostler.testing import make_node
from tests.plugins.queues.teams import GPU, Live, flavor, gang, kueue, nodes, pods
from tests.plugins.queues.test_reclaim import outcome
from tests.plugins.queues.test_reservations import free, half_full
from tests.snapshot.samples import claim

RESERVED = "It has reserved"
MODELS = [flavor("a", model="a"), flavor("b", model="b")]


def of_model(name):
    return nodes(1, name, labels={"model": name})


def made_at(second, **metadata):
    return {"creationTimestamp": f"2025-01-01T00:00:{second:02}Z", **metadata}


def slow_to_stop(live):
    """Deleted pods stay, as no kubelet runs."""
    live.cluster.storage.instant_pods = False
    return live


def reserved_nodes(live):
    (uses,) = live.scheduler.inspection.queue_use().values()
    return [name for use in uses for name in use.reserved_nodes]


def nominated_to(node_name):
    return {"status": {"nominatedNodeName": node_name}}


async def test_a_job_with_a_claim_is_forecast(autojump_clock):
    wanting = free("device", resource_claims=[{"name": "c", "resourceClaimName": "c"}])
    objects = [*nodes(1), *free("old", 1, 8, node_name="n0", limit_h=5), claim("c"), *wanting]
    async with Live(objects, reserve_after_s=0).scheduling() as live:
        assert "It is job 1 of 1" in live.message("device/p0")


async def test_a_job_reserves_as_soon_as_the_nominee_in_its_way_has_started(autojump_clock):
    leaving = free("old", 1, 8, node_name="n0")
    objects = [*nodes(1), *leaving, *free("urgent", 1, 8, priority=9, limit_h=5)]
    async with slow_to_stop(Live(objects, reserve_after_s=0)).scheduling() as live:
        await live.add(free("big", 1, 8))
        live.cluster.remove(await live.cluster.get(Pod, "old/p0"))
        await live.wait(0)
        assert live.running().keys() == {"urgent/p0"}
        assert RESERVED in live.message("big/p0")


async def test_a_job_that_can_never_start_takes_no_turn_from_a_lower_priority(autojump_clock):
    async with Live(half_full()).scheduling() as live:
        await live.wait(2)
        await live.add([*free("short", 1, 8, limit_h=4), *free("lost", priority=9, node_selector={"a": "b"})])
        await live.wait(1.1)
        assert RESERVED in live.message("big/g0")
        assert live.running().keys() == {"old/p0"}


async def test_a_job_hears_at_once_that_a_higher_priority_has_put_off_its_start(autojump_clock):
    async with Live(half_full()).scheduling() as live:
        await live.wait(2)
        await live.add(free("urgent", priority=9))
        assert "Its start is unknown" in live.message("big/g0")


async def test_jobs_that_are_too_large_do_not_put_off_a_reservation(autojump_clock):
    async with Live([*free("huge", 40, 9, limit_h=1), *half_full()]).scheduling() as live:
        await live.wait(1.02)
        assert RESERVED in live.message("big/g0")


async def test_in_a_strict_queue_no_shorter_job_gets_ahead_of_a_reservation(autojump_clock):
    async with Live(half_full(), strict=True).scheduling() as live:
        await live.wait(2)
        await live.add(free("short", limit_h=10))
        await live.end("old/p0")
        assert live.running().keys() == {"big/g0", "big/g1"}


async def test_a_job_that_is_blocked_in_a_strict_queue_holds_no_nodes(autojump_clock):
    objects = [*nodes(2), flavor(), *kueue("a", 16, queueingStrategy="StrictFIFO"), *gang("a", 2)]
    async with Live([*objects, *free("old", 1, 8, node_name="n0", limit_h=5)]).scheduling() as live:
        await live.wait(2)
        await live.add([*pods("a", 1, 9, priority=9), *free("other")])
        assert "other/p0" in live.running()


async def test_a_gang_passes_a_reservation_only_if_all_of_it_is_within_its_guarantee(autojump_clock):
    teams = [flavor(), *kueue("a", 0), *kueue("b", 4), *kueue("c", 99)]
    reserving = [*pods("a", 1, 8), *free("old", 1, 4, node_name="n0", limit_h=5)]
    small = make_node("small", allocatable={GPU: 4})
    async with Live([*nodes(1), small, *teams, *reserving]).scheduling() as live:
        await live.wait(2)
        await live.add(gang("b", 2, 3))
        assert live.running().keys() == {"old/p0"}


async def test_a_pod_reserves_a_node_of_a_flavor_that_it_may_have(autojump_clock):
    holding = free("old", 1, 8, node_name="b0", limit_h=5)
    teams = [*MODELS, *kueue("t", {"a": 0, "b": 8})]
    async with Live(
        [*of_model("a"), *of_model("b"), *teams, *holding, *pods("t", 1, 8)]
    ).scheduling() as live:
        await live.wait(2)
        assert reserved_nodes(live) == ["b0"]


async def test_a_nomination_on_one_flavor_gives_no_right_to_reclaim_another():
    teams = [*MODELS, *kueue("t", {"a": 8, "b": 0}, reclaim="Any"), *kueue("u", {"a": 8, "b": 0})]
    running = [*pods("u", 1, 8, name="a", node_name="a0"), *pods("u", 1, 8, name="b", node_name="b0")]
    lender, nominee = kueue("v", {"a": 0, "b": 16}), pods("t", 1, 8, **nominated_to("a0"))
    assert await outcome([*of_model("a"), *of_model("b"), *teams, *lender, *running, *nominee]) == ({}, {})


async def test_a_gang_is_as_old_as_its_oldest_member():
    team = kueue("t", 8, within="LowerOrNewerEqualPriority")
    old, _ = gang("t", 2, 4, node_name="n0", metadata=made_at(1))
    _, new = gang(
        "t", 2, 4, node_name="n0", metadata=made_at(3), status={"startTime": "2025-01-01T00:00:03Z"}
    )
    assert await outcome([*nodes(1), flavor(), *team, old, new, *pods("t", metadata=made_at(2))]) == ({}, {})


async def test_a_nomination_for_a_node_that_has_gone_leaves_the_status(autojump_clock):
    leaving = free("old", 1, 8, node_name="n0")
    async with slow_to_stop(
        Live([*nodes(1), *leaving, *free("urgent", 1, 8, priority=9)])
    ).scheduling() as live:
        assert (await live.cluster.get(Pod, "urgent/p0")).status.nominated_node_name == "n0"
        await live.cluster.delete(Node, "n0")
        await live.wait(0)
        assert not (await live.cluster.get(Pod, "urgent/p0")).status.nominated_node_name


async def test_an_error_leaves_the_message_of_a_job_that_could_not_start_anyway(autojump_clock):
    failures = [RuntimeError("once")]

    class Flaky(Plugin):
        def pre_filter(self, pod):
            if failures:
                raise failures.pop()

    live = Live([*nodes(1), *free("huge", 1, 9)])
    live.profile = live.profile.with_plugin(Flaky)
    async with live.scheduling():
        assert not failures
        assert "Insufficient" in live.message("huge/p0")


async def test_a_job_does_not_reclaim_on_the_strength_of_own_pods_that_it_spares():
    teams = [flavor(), *kueue("t", 3, reclaim="Any", within="LowerPriority"), *kueue("u", 1), *kueue("v", 9)]
    running = [*pods("t", 1, 1, name="own", node_name="n0"), *gang("u", 3, 1, node_name="n0")]
    node = make_node("n0", allocatable={GPU: 4})
    assert await outcome([node, *teams, *running, *gang("t", 3, 1, priority=9)]) == ({}, {})


async def test_a_gang_does_not_go_whole_because_one_member_is_a_victim_already(autojump_clock):
    teams = [flavor(), *kueue("t", 2, reclaim="Any"), *kueue("u", 3), *kueue("v", 99, reclaim="Any")]
    _, stays, ends = gang("u", 3, 2, size=2, node_name="n0")
    small = [make_node(name, allocatable={GPU: gpus}) for name, gpus in (("n0", 4), ("n1", 2))]
    on_n1 = {"node_selector": {HOSTNAME_LABEL: "n1"}}
    elastic = [*gang("u", 1, 2, size=2, node_name="n1"), stays, ends]
    live = Live([*small, *teams, *elastic, *pods("t", 1, 2, **on_n1)])
    live.cluster.delete = lambda *_, **__: anyio.sleep_forever()
    async with live.scheduling():
        live.cluster.remove(await live.cluster.get(Pod, ends.key))
        await live.add(pods("v", 1, 2, priority=9, **on_n1))
        assert not (await live.cluster.get(Pod, stays.key)).status.condition("DisruptionTarget")


async def test_a_nominee_starts_though_another_job_has_come_to_the_head_of_its_strict_queue(autojump_clock):
    objects = [*nodes(1), *free("old", 1, 8, node_name="n0"), *free("nominee", 1, 8, priority=5)]
    async with slow_to_stop(Live(objects, strict=True)).scheduling() as live:
        await live.add(free("huge", 1, 9, priority=9))
        live.cluster.remove(await live.cluster.get(Pod, "old/p0"))
        await live.wait(0)
        assert live.running().keys() == {"nominee/p0"}


async def test_an_expected_start_moves_when_a_higher_priority_takes_the_quota(autojump_clock):
    objects = [*nodes(2), flavor(), *kueue("t", 9), *free("old", 1, 8, node_name="n0", limit_h=5)]
    big = pods("t", 1, 8, name="big", node_selector={HOSTNAME_LABEL: "n0"})
    async with Live([*objects, *big]).scheduling() as live:
        await live.wait(2)
        await live.add(pods("t", 1, 2, priority=9))
        await live.wait(0.02)
        assert "Its start is unknown" in live.message("t/big0")


async def test_a_running_gangs_last_member_reserves_a_node_of_its_flavor(autojump_clock):
    there, _ = gang("t", 2, 4, node_name="b0")
    _, last = gang("t", 2, 4)
    running = [there, *free("old", 1, 4, node_name="b0", limit_h=5)]
    teams = [*MODELS, *kueue("t", {"a": 8, "b": 8})]
    async with Live([*of_model("a"), *of_model("b"), *teams, *running, last]).scheduling() as live:
        await live.wait(2)
        assert reserved_nodes(live) == ["b0"]


async def test_an_expected_start_moves_when_a_higher_priority_takes_the_room_of_a_second_member(
    autojump_clock,
):
    objects = [*nodes(1), *free("old", 1, 5, node_name="n0", limit_h=5), *gang("big", 2, 4, queue=None)]
    async with Live(objects).scheduling() as live:
        await live.wait(2)
        await live.add(free("urgent", priority=9))
        assert "Its start is unknown" in live.message("big/g0")


async def test_a_job_within_its_guarantee_leaves_the_quota_that_another_such_job_is_promised(autojump_clock):
    teams = [flavor(), *kueue("a", 8), *kueue("b", 4), *kueue("c", 0)]
    running = [*pods("c", 1, 4, node_name="n1", limit_h=9), *free("old", 1, 8, node_name="n0", limit_h=5)]
    async with Live([*nodes(2), *teams, *running, *pods("a", 1, 8)]).scheduling() as live:
        await live.wait(2)
        await live.add(pods("b", 1, 4))
        assert "b/p0" not in live.running()


@pytest.mark.parametrize("gpus", [4, 8])
async def test_a_job_counts_on_the_end_of_pods_in_no_queue_beside_what_is_not_lent(gpus, autojump_clock):
    queues = {"a": {"namespaces": ["a"]}, "b": {"quotas": [{"guarantee": 4, "lending_limit": 0}]}}
    objects = [*nodes(1), *free("old", 1, gpus, node_name="n0", limit_h=5), *free("a", 1, 4)]
    async with Live(objects, queues=queues).scheduling() as live:
        await live.wait(2)
        assert "is expected to start by" in live.message("a/p0")


async def test_a_pod_in_no_queue_leaves_reserved_quota_beside_what_is_not_lent(autojump_clock):
    queues = {"a": {"namespaces": ["a"]}, "b": {"quotas": [{"guarantee": 8, "lending_limit": 0}]}}
    objects = [*nodes(2), *free("old", 1, 1, node_name="n0", limit_h=5), *free("a", 1, 8)]
    async with Live(objects, queues=queues).scheduling() as live:
        await live.wait(2)
        await live.add(free("endless"))
        await live.end("old/p0")
        assert "a/p0" in live.running()
