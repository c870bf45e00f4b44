"""What a host program can get wrong without breaking the scheduler."""

from functools import partial

import anyio
import pytest
from structlog.testing import capture_logs

from hostler import EmbeddedCluster, Plugin, Profile, Scheduler, Status
from hostler.objects import Pod
from hostler.testing import make_node, make_pod


async def hear(decisions):
    raise AssertionError("it is never awaited")


class AsyncCallable:
    async def __call__(self, decisions):
        raise AssertionError("it is never awaited")


@pytest.mark.parametrize("observer", [hear, partial(hear), AsyncCallable()])
def test_an_async_observer_is_refused(observer):
    with pytest.raises(TypeError, match="must not be async"):
        Scheduler(EmbeddedCluster()).observe(observer)


@pytest.mark.parametrize(
    ("observer", "logged"),
    [
        (lambda batch: batch.clear() or 1 / 0, "ZeroDivisionError"),
        (lambda batch: hear(batch), "not be async"),
    ],
)
async def test_a_failing_observer_is_logged_ever_more_rarely_and_others_hear_all(
    autojump_clock, observer, logged
):
    cluster, heard = EmbeddedCluster([make_node("a")]), []
    scheduler = Scheduler(cluster, every_pod=True)
    scheduler.observe(observer)
    scheduler.observe(heard.extend)
    with capture_logs() as logs:
        async with scheduler:
            for number in range(10):
                await cluster.create(make_pod(f"web-{number}"))
                await anyio.sleep(1)
    assert [decision.node_name for decision in heard] == ["a"] * 10
    assert [entry["count"] for entry in logs if logged in entry.get("exception", "")] == [1, 2, 4, 8]


async def test_a_bind_plugin_that_does_not_bind_is_told_and_launches_once(autojump_clock):
    launched = []

    class Launch(Plugin):
        def bind(self, pod, node_name):
            launched.append(pod.key)
            return None if pod.key == "default/job" else Status.SKIP

    cluster, heard = EmbeddedCluster([make_node("a", cpu=1), make_pod("job", cpu=1)]), []
    scheduler = Scheduler(cluster, [Profile.default().with_plugin(Launch)], every_pod=True)
    scheduler.observe(heard.extend)
    async with scheduler:
        await anyio.sleep(1)
        [decision] = heard
        assert decision.error
        assert "the bind method of Launch returned without binding the pod" in decision.message
        assert (await cluster.get(Pod, "default/job")).status.condition("PodScheduled").message == (
            decision.message
        )
        await cluster.create(make_pod("next", cpu=1))
        await anyio.sleep(1000)
        assert launched == ["default/job"]
        await cluster.delete(Pod, "default/job")
        await anyio.sleep(20)
        assert (await cluster.get(Pod, "default/next")).spec.node_name == "a"


async def test_a_binding_that_a_plugin_leaves_to_someone_else_counts_when_it_lands(autojump_clock):
    class Later(Plugin):
        def bind(self, pod, node_name):
            pass

    cluster = EmbeddedCluster([make_node("a"), make_pod("job")])
    async with Scheduler(cluster, [Profile.default().with_plugin(Later)], every_pod=True) as scheduler:
        await anyio.sleep(5)
        decisions = scheduler.decisions()
        await cluster.bind(await cluster.get(Pod, "default/job"), "a")
        assert (await anext(decisions)).node_name == "a"


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_the_scheduler_refuses_other_threads(backend):
    async def main():
        async with Scheduler(EmbeddedCluster()) as scheduler:
            for call in scheduler.statistics, scheduler.decisions, partial(anyio.run, scheduler.pause):
                with pytest.raises(RuntimeError, match="another thread's event loop, so nothing was done"):
                    await anyio.to_thread.run_sync(call)
        assert (await anyio.to_thread.run_sync(scheduler.statistics)).nodes == 0

    anyio.run(main, backend=backend)
