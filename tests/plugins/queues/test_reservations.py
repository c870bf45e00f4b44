import pytest

from hostler import Scheduler
from hostler.objects import Pod, seconds_of
from hostler.planning.explain import explain
from tests.plugins.queues.teams import HOUR_S, Live, flavor, gang, kueue, message, nodes, pods


def free(team, count=1, gpus=1, **fields):
    return pods(team, count, gpus, queue=None, **fields)


def half_full(limit_h=5):
    """A gang waits for both nodes, one of which is empty."""
    return [*nodes(2), *free("old", 1, 8, node_name="n0", limit_h=limit_h), *gang("big", 2, queue=None)]


async def with_start(live):
    (old,) = (pod for pod in live.cluster.objects(Pod) if pod.key == "old/p0")
    await live.cluster.patch(Pod, old.key, {"status": {"startTime": live.cluster.clock.now}}, status=True)
    return live.cluster.clock.now_s


async def test_a_job_that_has_not_waited_long_reserves_nothing(autojump_clock):
    async with Live(half_full()).scheduling() as live:
        await live.add(free("small"))
        assert "small/p0" in live.running()


async def test_only_jobs_that_end_first_may_use_reserved_nodes(autojump_clock):
    async with Live(half_full()).scheduling() as live:
        began_s = await with_start(live)
        await live.wait(2)
        await live.add([*free("short", limit_h=2.9), *free("long", limit_h=3.1), *free("endless")])
        assert live.running().keys() == {"old/p0", "short/p0"}
        promise = live.message("big/g0").partition("It has reserved 2 nodes, and is expected to start by ")[2]
        assert seconds_of(promise.rstrip(".")) == pytest.approx(began_s + 5 * HOUR_S, abs=5)
        assert "waits for room that is reserved for gang big/g; only a job with" in live.message("long/p0")
        await live.end("short/p0", "old/p0")
        assert live.running().keys() == {"big/g0", "big/g1"}


async def test_with_no_limit_in_the_way_the_start_is_unknown_and_the_nodes_drain(autojump_clock):
    async with Live(half_full(None)).scheduling() as live:
        await live.wait(2)
        await live.add([*free("limited", limit_h=1), *free("endless")])
        assert live.running().keys() == {"old/p0", "limited/p0"}
        assert "Its start is unknown" in live.message("big/g0")


async def test_a_higher_priority_and_a_daemon_pass_a_reservation(autojump_clock):
    owner = {"ownerReferences": [{"kind": "DaemonSet", "name": "d", "controller": True}]}
    async with Live(half_full()).scheduling() as live:
        await live.wait(2)
        await live.add([*free("urgent", priority=10), *free("daemon", metadata=owner)])
        assert live.running().keys() == {"old/p0", "urgent/p0", "daemon/p0"}


@pytest.mark.parametrize(
    "hopeless",
    [
        pytest.param(gang("big", 3, queue=None), id="too large"),
        pytest.param(gang("big", 2, size=3, queue=None), id="incomplete"),
        pytest.param(gang("big", 2, queue=None, node_selector={"no": "such"}), id="no node suits"),
        pytest.param(
            gang("big", 2, queue=None, annotations={"hostler/gang-topology-key": "kubernetes.io/hostname"}),
            id="no domain holds it",
        ),
    ],
)
async def test_a_job_that_could_never_start_reserves_nothing(hopeless, autojump_clock):
    async with Live([*nodes(2), *free("old", 1, 8, limit_h=9), *hopeless]).scheduling() as live:
        await live.wait(2)
        await live.add(free("small"))
        assert "small/p0" in live.running()


async def test_nothing_is_reserved_behind_a_service(autojump_clock):
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "controller": True}]}
    objects = [*nodes(2), *free("web", metadata=owner, node_name="n0"), *gang("big", 2, queue=None)]
    async with Live(objects).scheduling() as live:
        await live.wait(2)
        await live.add(free("small", 8, 1))
        assert len(live.running()) == 9


async def test_a_reservation_keeps_to_the_gangs_topology(autojump_clock):
    racks = [*nodes(2, "a", labels={"rack": "a"}), *nodes(2, "b", labels={"rack": "b"})]
    running = [
        *free("x", 1, 8, node_name="a0", limit_h=9),
        *free("y", 1, 8, node_name="b0", limit_h=5),
    ]
    waiting = gang("big", 2, queue=None, annotations={"hostler/gang-topology-key": "rack"})
    async with Live([*racks, *running, *waiting]).scheduling() as live:
        await live.wait(2)
        await live.add(free("endless", 2, 8))
        assert live.running() == {"x/p0": "a0", "y/p0": "b0", "endless/p0": "a1"}


async def test_the_reservation_ends_with_its_job(autojump_clock):
    async with Live(half_full()).scheduling() as live:
        await live.wait(2)
        await live.add(free("endless"))
        await live.end("big/g0", "big/g1")
        assert "endless/p0" in live.running()


async def test_a_large_job_is_not_starved_of_quota_and_holds_no_nodes_meanwhile(autojump_clock):
    objects = [*nodes(2), flavor(), *kueue("a", 8, borrow=0), *kueue("b", 8), *pods("a", 1, 4, name="old")]
    async with Live(objects).scheduling() as live:
        await live.add(pods("a", 1, 8, name="big"))
        await live.wait(2)
        await live.add([*pods("a"), *pods("b", 1, 8)])
        assert live.running().keys() == {"a/old0", "b/p0"}
        await live.end("a/old0")
        assert live.running().keys() == {"a/big0", "b/p0"}


async def test_a_new_leader_keeps_the_reservation_of_the_old_one(autojump_clock):
    live = Live(half_full(50))
    async with live.scheduling():
        await live.wait(2)
        await live.add(gang("later", 2, queue=None, limit_h=0.5))  # It is ahead in the order.
        await live.wait(2)
    live.cluster.add(free("endless"))
    async with Scheduler(live.cluster, [live.profile], every_pod=True):
        await live.wait(0)
        assert live.running().keys() == {"old/p0"}
        assert "It has reserved" in live.message("big/g0")
        assert "It has reserved" not in live.message("later/g0")


async def test_explain_finds_the_reservation_in_a_dump(autojump_clock):
    async with Live(half_full()).scheduling() as live:
        await live.wait(2)
        await live.add(free("endless"))
    (found,) = await explain(live.cluster.objects(), [live.profile], pods=["endless/p0"])
    assert found.node is None
    assert "waits for room that is reserved for gang big/g" in found.message


async def test_a_job_that_no_node_suits_keeps_no_quota(autojump_clock):
    lost = pods("a", 1, 4, name="lost", node_selector={"no": "such"})
    async with Live(
        [*nodes(1), flavor(), *kueue("a", 4), *pods("a", name="old"), *lost]
    ).scheduling() as live:
        await live.wait(2)
        await live.add(pods("a"))
        assert "a/p0" in live.running()


def test_a_job_is_told_of_its_reservation_though_other_nodes_have_room():
    old = {"creationTimestamp": "2026-01-01T00:00:00Z"}
    running = free("on", 1, 8, node_name="a0", metadata={"creationTimestamp": "2026-01-02T00:00:00Z"})
    big = free("big", 1, 8, node_selector={"rack": "a"}, metadata=old)
    assert "It has reserved 1 node" in message(
        [*nodes(1, "a", labels={"rack": "a"}), *nodes(1), *running, *big], "big/p0"
    )


async def test_the_start_waits_for_a_pod_that_repels_the_job_from_another_node(autojump_clock):
    term = {"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": "rack"}
    repelled = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    running = free("a", 1, 8, name="on", node_name="n1", limit_h=5, labels={"app": "x"})
    objects = [
        *nodes(2, labels={"rack": "r"}),
        *running,
        *free("a", node_selector={"rack": "r"}, affinity=repelled),
    ]
    async with Live(objects).scheduling() as live:
        await live.wait(2)
        promise = live.message("a/p0").partition("is expected to start by ")[2]
        assert seconds_of(promise.rstrip(".")) >= live.cluster.clock.now_s + 2.9 * HOUR_S
