import gc
import warnings

import anyio
import pytest

from hostler import DecisionsLost, Depends, InputError, Profile, Scheduler, SchedulerStopped, Settings, Status
from hostler.cluster.errors import Refused
from hostler.objects import LimitRange, Pod
from hostler.scheduling.modeler import Modeler
from hostler.scheduling.placer import Placer
from hostler.scheduling.queue import SchedulingQueue
from hostler.scheduling.updates import Updates
from hostler.testing import make_node
from tests.actors.stage import Stage, hang, pod
from tests.framework.plugins import plugin, profile_with


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_it_runs_on_both_event_loops(backend):
    async def not_a(pod, node):
        await anyio.lowlevel.checkpoint()
        return Status.unschedulable("no") if node.name == "a" else None

    async def main():
        cluster = Stage(make_node("a"), make_node("b"))
        async with Scheduler(
            cluster, [profile_with(plugin(filter=not_a))], Settings(mailbox_size=1)
        ) as scheduler:
            decisions = scheduler.decisions()
            cluster.add([pod(f"p{number}") for number in range(5)])
            made = [(await anext(decisions)).node_name for _ in range(5)]
        return sorted(made), [decision async for decision in decisions]

    assert anyio.run(main, backend=backend) == (["", "b", "b", "b", "b"], [])


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_shutdown_is_clean_after_any_number_of_steps(backend):
    async def yields(*arguments):
        await anyio.lowlevel.checkpoint()

    async def serve(cluster):
        profile = profile_with(plugin(filter=yields, reserve=yields, permit=yields, post_bind=yields))
        async with Scheduler(cluster, [profile], Settings(mailbox_size=1)):
            await anyio.sleep_forever()

    async def main():
        alone = len(anyio.get_running_tasks())
        for steps in range(300):
            cluster = Stage(make_node(cpu=2), *map(pod, "abc"), bind=yields)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(serve, cluster)
                for _ in range(steps):
                    await anyio.lowlevel.checkpoint()
                tasks.cancel_scope.cancel()
            assert len(anyio.get_running_tasks()) == alone
            if len(cluster.bound()) == 2:
                return steps
        return None

    gc.collect()
    with warnings.catch_warnings(record=True, action="always") as leaks:
        assert anyio.run(main, backend=backend) > 10
        gc.collect()
    assert [str(leak.message) for leak in leaks] == []


@pytest.mark.parametrize("method", ["filter", "reserve", "permit", "pre_bind", "post_bind"])
async def test_shutdown_does_not_wait_for_a_plugin(method, autojump_clock):
    async with Scheduler(Stage(make_node(), pod("a")), [profile_with(plugin(**{method: hang}))]) as scheduler:
        await anyio.sleep(1)
    assert anyio.current_time() == 1
    with pytest.raises(SchedulerStopped):
        await scheduler.with_modeler(Modeler.list)


@pytest.mark.parametrize(
    ("owner", "method"),
    [(SchedulingQueue, "put"), (Modeler, "track"), (Updates, "apply"), (Placer, "place"), (Stage, "notify")],
)
async def test_a_crash_in_an_actor_surfaces(owner, method, monkeypatch, autojump_clock):
    monkeypatch.setattr(owner, method, lambda *arguments: 1 / 0)
    scheduler = Scheduler(Stage(make_node(), pod("a")))
    decisions = scheduler.decisions()
    with pytest.raises(ZeroDivisionError):
        async with scheduler:
            await anyio.sleep(1)
    assert ([decision async for decision in decisions], anyio.current_time()) == ([], 0)


async def test_a_reader_that_falls_behind_is_told(autojump_clock):
    scheduler = Scheduler(Stage(make_node(), *map(pod, "abc")))
    decisions = scheduler.decisions(limit=1)
    async with scheduler:
        await anyio.sleep(1)
    with pytest.raises(DecisionsLost, match="2 decisions"):
        await anext(decisions)
    assert [decision.pod.name async for decision in decisions] == ["c"]


async def test_pausing_lets_bindings_end_and_starts_none(autojump_clock):
    cluster = Stage(make_node("n"), pod("a"), bind=lambda *_: anyio.sleep(5))
    async with Scheduler(cluster, paused=True) as scheduler:
        await anyio.sleep(100)
        assert cluster.bound() == {}
        await scheduler.resume()
        await anyio.sleep(1)
        await scheduler.pause()
        assert cluster.bound() == {"a": "n"}
        cluster.add([pod("b")])
        await anyio.sleep(100)
        assert cluster.bound() == {"a": "n"}
        await scheduler.resume()
        await anyio.sleep(6)
        assert cluster.bound() == {"a": "n", "b": "n"}


async def test_a_standby_catches_up_before_it_binds(autojump_clock):
    cluster = Stage(make_node("n", cpu=1), pod("waiting"), watch_lag_s=60)
    async with Scheduler(cluster, paused=True) as standby:
        cluster.add([pod("bound-by-the-old-leader", node_name="n")])
        await standby.resume({Pod: (await cluster.list(Pod)).resource_version})
        await anyio.sleep(100)
        assert "waiting" not in cluster.bound()


async def test_a_reload_clears_the_caches_and_gives_parked_pods_a_try(autojump_clock):
    def profile(answer):
        return profile_with(plugin(depends=Depends(), signature=lambda pod: (), filter=lambda *_: answer))

    async with Scheduler(
        cluster := Stage(make_node("n"), pod("a")), [profile(Status.unschedulable("no"))]
    ) as scheduler:
        await anyio.sleep(1)
        assert cluster.bound() == {}
        await scheduler.reload([profile(None)])
        await anyio.sleep(1)
        assert cluster.bound() == {"a": "n"}


async def test_plugins_are_closed_on_reload_and_at_the_end_though_one_fails_or_hangs(autojump_clock):
    closed = []

    def profile(name):
        faulty = plugin("Failing", close=lambda: 1 / 0), plugin("Hanging", close=hang)
        return profile_with(*faulty, plugin("Closing", close=lambda: closed.append(name)))

    async with Scheduler(Stage(), [profile("old")]) as scheduler:
        await scheduler.reload([profile("new")])
        assert closed == ["old"]
    assert closed == ["old", "new"]


async def test_a_reload_changes_which_pods_are_ours_and_a_bad_one_changes_nothing(autojump_clock):
    cluster = Stage(make_node("n"), pod("theirs", scheduler_name="batch"))
    async with Scheduler(cluster) as scheduler:
        with pytest.raises(InputError):
            await scheduler.reload([Profile.default("batch")] * 2)
        await anyio.sleep(1)
        assert (cluster.bound(), scheduler.statistics().foreign_pods) == ({}, 1)
        await scheduler.reload([Profile.default("batch")])
        cluster.add([pod("disowned")])
        await anyio.sleep(1)
        assert cluster.bound() == {"theirs": "n"}


async def test_outside_its_block_a_scheduler_says_that_it_is_not_running(autojump_clock):
    scheduler = Scheduler(Stage())
    with pytest.raises(SchedulerStopped):
        scheduler.statistics()
    with pytest.raises(SchedulerStopped):
        await scheduler.pause()
    async with scheduler:
        pass
    with pytest.raises(SchedulerStopped):
        await scheduler.reload([Profile.default()])
    with anyio.fail_after(1):
        assert [decision async for decision in scheduler.decisions()] == []


async def test_plugins_of_a_reload_that_the_cluster_refuses_are_closed(autojump_clock):
    class Strict(Stage):
        async def list(self, kind):
            if kind is LimitRange:
                raise Refused("forbidden")
            return await super().list(kind)

    closed = []
    async with Scheduler(Strict()) as scheduler:
        with pytest.raises(Refused):
            await scheduler.reload(
                [profile_with(plugin(watches=(LimitRange,), close=lambda: closed.append(1)))]
            )
        assert closed == [1]
