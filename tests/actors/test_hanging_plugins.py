"""A plugin that hangs holds up other pods for one deadline, and its own go on once it answers."""

import threading

import anyio
import pytest

from hostler import Depends, Settings, Status, blocking
from hostler.actors.background import BackgroundActor
from hostler.actors.messages import Mailboxes
from hostler.testing import make_node, schedule
from tests.actors.services import Remote, always, never, running
from tests.actors.stage import Stage, pod
from tests.framework.plugins import plugin, profile_with

DEADLINE_S, SOON_S = 5, 0.1
NODES = [make_node(name, cpu=1000, pods=1000) for name in "abc"]
DECLARED = {"depends": Depends(pods=False), "signature": lambda pod: dict(pod.labels)}
CHOOSING = ["pre_filter", "filter", "filter_nodes", "pre_score", "score", "score_nodes"]


def pods(count, name="own"):
    return [pod(f"{name}-{number}", labels={"id": f"{name}-{number}"}) for number in range(count)]


def plain(name="plain"):
    return pod(name, labels={"plain": ""})


@pytest.mark.parametrize(
    ("methods", "members"),
    [
        *(([method], {}) for method in [*CHOOSING, "permit", "pre_bind", "bind"]),
        (["reserve", "unreserve"], {}),
        (["pre_filter", "filter", "score", "reserve"], {}),
        (["filter"], DECLARED),
        (["filter_nodes", "score_nodes"], DECLARED),
    ],
    ids=str,
)
async def test_others_wait_for_one_deadline_and_its_own_pods_recover(autojump_clock, methods, members):
    remote, cluster = Remote(hangs=always), Stage(*NODES, *pods(60), plain())
    async with running(cluster, remote.profile(*methods, **members)) as scheduler:
        await anyio.sleep(DEADLINE_S + SOON_S)
        assert list(scheduler.bound_at) == ["plain"]
        for number in range(20):
            cluster.add([*pods(1, f"later-{number}"), plain(f"plain-{number}")])
            await anyio.sleep(0.6)
            assert f"plain-{number}" in scheduler.bound_at
            await anyio.sleep(1.7)
        remote.hangs = never
        await anyio.sleep(60)
        assert len(scheduler.bound_at) == 101


@pytest.mark.parametrize("method", ["pre_filter", "filter", "reserve"])
async def test_where_it_hangs_for_some_pods_its_other_pods_go_on(autojump_clock, method):
    remote = Remote(hangs=lambda pod, *_: pod.name.startswith("bad"))
    cluster = Stage(*NODES, *pods(30, "bad"), *pods(3, "good"))
    async with running(cluster, remote.profile(method)) as scheduler:
        await anyio.sleep(DEADLINE_S + 2 * SOON_S)
        assert len(scheduler.bound_at) == 3
        for number in range(10):
            await anyio.sleep(3.3)
            cluster.add(pods(1, f"later-{number}"))
            await anyio.sleep(SOON_S)
            assert f"later-{number}-0" in scheduler.bound_at


@pytest.mark.parametrize("method", ["pre_filter", "filter", "reserve"])
async def test_pods_that_it_answers_for_do_not_let_the_next_bad_one_hang(autojump_clock, method):
    remote = Remote(hangs=lambda pod, *_: pod.name.startswith("bad"))
    turns = [[*pods(1, f"bad-{n}"), *pods(1, f"good-{n}"), plain(f"plain-{n}")] for n in range(40)]
    async with running(cluster := Stage(*NODES), remote.profile(method), Settings(batch_size=3)) as scheduler:
        for turn in turns:
            cluster.add(turn)
        await anyio.sleep(1.5 * DEADLINE_S)
        assert len(scheduler.bound_at) == 80


async def test_where_it_hangs_for_one_node_only_that_is_rejected(autojump_clock):
    remote, cluster = Remote(hangs=lambda pod, node: node.name == "a"), Stage(*NODES, *pods(30))
    async with running(cluster, remote.profile("filter", options={"on_error": "reject"})) as scheduler:
        await anyio.sleep(DEADLINE_S + 1)
        assert (len(cluster.bound()), set(cluster.bound().values())) == (30, {"b", "c"})
        remote.hangs = never
        cluster.add([pod("picky", node_selector={"kubernetes.io/hostname": "a"})])
        await anyio.sleep(2 * DEADLINE_S)
        assert "picky" in scheduler.bound_at


async def test_many_nodes_that_hang_cost_one_deadline(autojump_clock):
    cluster = Stage(*(make_node(f"n{number}") for number in range(50)), *pods(2), plain())
    async with running(
        cluster, Remote(hangs=always).profile("filter", options={"concurrency": 4})
    ) as scheduler:
        await anyio.sleep(DEADLINE_S + SOON_S)
        assert "plain" in scheduler.bound_at


async def test_ignored_it_costs_one_deadline_and_counts_again_once_it_is_back(autojump_clock):
    remote, cluster = Remote(hangs=always), Stage(*NODES, *pods(30))
    answers = {"filter": lambda pod, node: None if node.name == "b" else Status.unresolvable("no")}
    async with running(cluster, remote.profile("score", answers=answers, options={"on_error": "ignore"})):
        await anyio.sleep(DEADLINE_S + SOON_S)
        assert len(cluster.bound()) == 30
        await anyio.sleep(600)
        remote.hangs = never
        cluster.add(pods(9, "later"))
        await anyio.sleep(1)
        assert [node for name, node in cluster.bound().items() if "later" in name] == ["b"] * 9


async def test_a_post_filter_that_hangs_rests_and_is_then_tried_again(autojump_clock):
    remote = Remote(hangs=always)
    cluster = Stage(*NODES, *(pod(f"huge-{number}", cpu=5000) for number in range(9)), plain())
    async with running(cluster, remote.profile("post_filter")) as scheduler:
        await anyio.sleep(9 * DEADLINE_S)
        assert (scheduler.bound_at["plain"], remote.calls) == (pytest.approx(DEADLINE_S), 1)
        remote.hangs = never
        await anyio.sleep(30)
        assert scheduler.statistics().queue.unschedulable == 9


async def test_every_probe_of_reserve_is_undone_before_the_pod_is_reserved_again(autojump_clock):
    held, is_down = [], True

    async def reserve(pod, node_name):
        assert pod.name not in held
        held.append(pod.name)
        await anyio.sleep(1e9 if is_down else 0.02)

    async def unreserve(pod, node_name):
        await anyio.sleep(3)
        held[:] = [name for name in held if name != pod.name]

    profile = profile_with(plugin(reserve=reserve, unreserve=unreserve))
    async with running(Stage(*NODES, *pods(10)), profile) as scheduler:
        await anyio.sleep(21)
        await scheduler.reload([profile])
        is_down = False
        await anyio.sleep(60)
    assert sorted(held) == sorted(scheduler.bound_at) == sorted(each.name for each in pods(10))
    assert not [each.message for each in scheduler.heard if "AssertionError" in each.message]


def test_offline_the_pods_that_it_answers_for_are_all_placed():
    profile = Remote(hangs=lambda pod, node: pod.name.startswith("bad")).profile("filter")
    decisions = schedule([*NODES, *pods(5, "bad"), *pods(300, "good"), *pods(5, "bad2")], profile)
    assert all(bool(each.node_name) == ("good" in key) for key, each in decisions.items())


async def test_a_thread_that_hangs_is_probed_by_one_more_at_a_time():
    go_on, entered = threading.Event(), []

    def hang(pod, nodes):
        entered.append(pod.name)
        go_on.wait(30)

    mine = plugin(filter_nodes=blocking(hang), applies=lambda pod: "plain" not in pod.labels, timeout_s=0.05)
    cluster, settings = (
        Stage(*NODES, *pods(20), plain()),
        Settings(initial_backoff_s=0.01, max_backoff_s=0.05),
    )
    with anyio.fail_after(30):
        async with running(cluster, profile_with(mine), settings) as scheduler:
            decisions = scheduler.decisions()
            while "plain" not in scheduler.bound_at:
                await anext(decisions)
            assert (
                sum("Mine failed in filter_nodes: no answer" in each.message for each in scheduler.heard) == 1
            )
            go_on.set()
            while len(scheduler.bound_at) < 21:
                await anext(decisions)


async def test_a_plugin_that_only_trials_ask_is_trusted_again(autojump_clock):
    remote = Remote(hangs=always)
    cluster = Stage(make_node("a"), pod("low", cpu=4, node_name="a"), pod("high", cpu=4, priority=9))
    async with running(cluster, remote.profile("filter")) as scheduler:
        await anyio.sleep(3 * DEADLINE_S)
        remote.hangs = never
        await anyio.sleep(60)
        assert list(scheduler.bound_at) == ["high"]


@pytest.mark.parametrize("method", ["filter", "pre_bind", "bind"])
async def test_a_task_that_fails_while_its_plugin_is_cancelled_crashes_nothing(method, autojump_clock):
    async def fail_to_clean_up():
        try:
            await anyio.sleep_forever()
        finally:
            raise ConnectionError("down")

    async def hang(*arguments):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(fail_to_clean_up)
            await anyio.sleep_forever()

    async with running(Stage(*NODES, *pods(1)), profile_with(plugin(**{method: hang}))) as scheduler:
        await anyio.sleep(DEADLINE_S + 1)
    assert "no answer within" in scheduler.heard[0].message


async def test_a_probe_that_is_asked_for_during_shutdown_is_dropped(autojump_clock):
    background = BackgroundActor(Mailboxes(1))
    with anyio.move_on_after(1):
        await background.run()
    background.start(anyio.sleep_forever)
    assert background.job_count == 0
