"""`handle.wake`, for a plugin whose facts come from outside the cluster."""

import threading

import anyio
import pytest

from hostler import ClusterSnapshot, Depends, NoNodePassed, Plugin, Profile, Scheduler, Status
from hostler.testing import make_node
from tests.actors.services import running
from tests.actors.stage import Stage, pod
from tests.framework.plugins import plugin


class Door:
    """A fact outside the cluster, and a profile whose plugin rejects pods while it is shut."""

    is_open = False

    def __init__(self, method="filter", delay_s=0, **members):
        def look(*arguments):
            return None if self.is_open else Status.unresolvable("shut")

        async def look_slowly(*arguments):
            answer = look()
            await anyio.sleep(delay_s)
            return answer

        def start(mine, args, handle):
            Plugin.__init__(mine, args, handle)
            self.handle = handle
            handle.wake()

        base = plugin(**{method: look_slowly if delay_s else look}, wakes_on=(), **members)
        self.profile = Profile.default().with_plugin(type("Mine", (base,), {"__init__": start}))

    def open(self):
        self.is_open = True
        self.handle.wake()


CACHED = {"depends": Depends(pods=False), "signature": lambda pod: ()}


@pytest.mark.parametrize(
    ("method", "members"),
    [("pre_enqueue", {}), ("pre_filter", {}), ("filter", CACHED), ("reserve", {})],
    ids=str,
)
async def test_it_retries_the_pods_that_the_plugin_holds_back(autojump_clock, method, members):
    door, cluster = Door(method, **members), Stage(make_node(), pod("one"), pod("two"))
    async with running(cluster, door.profile) as scheduler:
        await anyio.sleep(10)
        assert not cluster.bound()
        door.open()
        await scheduler.settle()
        assert len(cluster.bound()) == 2
    door.open()  # too late, and no error


async def test_it_leaves_other_plugins_pods_parked(autojump_clock):
    door = Door()
    async with running(Stage(make_node(), pod("huge", cpu=99)), door.profile) as scheduler:
        await anyio.sleep(10)
        tries = len(scheduler.heard)
        door.open()
        await anyio.sleep(10)
        assert len(scheduler.heard) == tries


@pytest.mark.parametrize("members", [{}, CACHED], ids=["under the lease", "ahead"])
async def test_a_pod_that_is_being_rejected_does_not_miss_it(autojump_clock, members):
    door, cluster = Door(delay_s=2, **members), Stage(make_node(), pod("web"))
    async with running(cluster, door.profile):
        await anyio.sleep(1)
        door.open()
        await anyio.sleep(5)
        assert cluster.bound()


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_another_thread_may_call_it_even_while_the_loop_waits_for_that_thread(backend):
    door = Door(**CACHED)

    def open_from_a_thread():
        (thread := threading.Thread(target=door.open)).start()
        thread.join()

    async def main():
        cluster = Stage(make_node())
        async with Scheduler(cluster, [door.profile]) as scheduler:
            await scheduler.settle()
            decisions = scheduler.decisions()
            cluster.add([pod("web")])
            with anyio.fail_after(30):
                assert "shut" in (await anext(decisions)).message
                open_from_a_thread()
                assert (await anext(decisions)).node_name

    anyio.run(main, backend=backend)
    open_from_a_thread()


def test_with_no_scheduler_it_drops_the_cached_answers():
    door = Door(**CACHED)
    snapshot = ClusterSnapshot([make_node()], [door.profile])
    with pytest.raises(NoNodePassed):
        snapshot.schedule_pod_on_any_node_matching(pod("web"))
    door.open()
    assert snapshot.schedule_pod_on_any_node_matching(pod("web")) == "node"
