import threading

import anyio
import pytest
import trio

from hostler import (
    CycleState,
    Depends,
    PluginError,
    PodInfo,
    Settings,
    SnapshotStore,
    Status,
    blocking,
    real_io,
)
from hostler.engine.deadlines import MAX_ABANDONED_THREADS
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engine
from hostler.testing import make_node, make_pod
from tests.framework.plugins import plugin, profile_with

POD = PodInfo(make_pod())


def engine_with(*plugins, **settings):
    store = SnapshotStore([make_node("a"), make_node("b")])
    return Engine(profile_with(*plugins), store, AsyncDriver(), Settings(**settings))


def slow(name, method, delay_s, answer=None, **members):
    async def answer_late(pod, nodes):
        await anyio.sleep(delay_s)
        return answer

    return plugin(name, **{method: answer_late}, **members)


@pytest.mark.parametrize("method", ["filter", "filter_nodes"])
async def test_five_async_filters_of_100_ms_cost_a_cycle_100_ms(method, autojump_clock):
    engine = engine_with(*(slow(f"Slow{number}", method, 0.1) for number in range(5)))
    assert (await engine.choose(POD, CycleState())).node_name in "ab"
    assert trio.current_time() == pytest.approx(0.1)


@pytest.mark.parametrize("delays_s", [(1, 2), (2, 1)])
async def test_answers_merge_in_profile_order(delays_s, autojump_clock):
    names = "First", "Second"
    filters = (slow(n, "filter", s, Status.unschedulable(n)) for n, s in zip(names, delays_s, strict=True))
    outcome = await engine_with(*filters).choose(POD, CycleState())
    assert outcome.message == "0/2 nodes are available: 2 First."


async def test_a_cached_answer_waits_for_nothing(autojump_clock):
    engine = engine_with(slow("Slow", "filter", 1, depends=Depends(), signature=lambda pod: ()))
    await engine.choose(POD, CycleState())
    with trio.testing.assert_no_checkpoints():
        await engine.choose(POD, CycleState())


@pytest.mark.parametrize("method", ["filter", "filter_nodes"])
async def test_a_hung_thread_has_a_copy_and_such_threads_are_capped(method):
    go_on, seen, entered = threading.Event(), [], threading.Semaphore(0)
    ended = threading.Semaphore(0)

    def hang(pod, given):
        node = given if method == "filter" else given[0]
        if node.name == "a":
            entered.release()
            go_on.wait(10)
            seen.append(node.free("cpu") if method == "filter" else given.free("cpu")[0])
            ended.release()

    engine = engine_with(plugin(**{method: blocking(hang)}, timeout_s=0.05))
    try:
        for _ in range(MAX_ABANDONED_THREADS):
            with pytest.raises(PluginError, match=f"Mine failed in {method}: no answer"):
                await engine.choose(POD, CycleState())
            assert entered.acquire(timeout=10)
        with pytest.raises(PluginError, match="earlier calls have still not returned"):
            await engine.choose(POD, CycleState())
        engine.store.force_add_pod(make_pod("newcomer", cpu=1), "a")
    finally:
        go_on.set()
    assert all(ended.acquire(timeout=10) for _ in range(MAX_ABANDONED_THREADS))
    assert seen == [4000] * MAX_ABANDONED_THREADS


async def threads_used(wrap, **settings):
    threads = set()
    note = wrap(lambda pod, nodes: threads.add(threading.current_thread()))
    engine = engine_with(plugin(filter_nodes=note, depends=Depends(), signature=lambda pod: ()), **settings)
    await engine.choose(POD, CycleState())
    return threads


async def test_array_filters_go_to_a_thread_only_on_enough_rows():
    assert await threads_used(lambda f: f) == {threading.current_thread()}
    assert threading.current_thread() not in await threads_used(lambda f: f, thread_rows=2)


async def test_on_virtual_time_blocking_filters_run_inline(autojump_clock):
    assert await threads_used(blocking) == {threading.current_thread()}


async def test_the_virtual_clock_does_not_jump_during_real_work(autojump_clock):
    async def ask_elsewhere(pod, node):
        with real_io():
            await anyio.to_thread.run_sync(threading.Event().wait, 0.02, abandon_on_cancel=True)

    assert (await engine_with(plugin(filter=ask_elsewhere)).choose(POD, CycleState())).node_name
    await trio.sleep(3600)  # it jumps again
