"""When the room of a pod that is being bound is given to another. The node has room for one."""

import anyio
import pytest

from hostler import Conflict, EmbeddedCluster, OutcomeUnknown, Scheduler, Settings
from hostler.cluster.errors import Unavailable
from hostler.objects import Pod
from hostler.testing import make_node
from tests.actors.stage import Stage, failing, hang, pod
from tests.framework.plugins import plugin, profile_with


def rivals(**options):
    return Stage(make_node("n", cpu=1), pod("first"), pod("second"), **options)


@pytest.mark.parametrize("assumption_s", [30, 5])
async def test_a_timer_checks_a_due_assumption_and_a_bound_pod_keeps_its_room(assumption_s, autojump_clock):
    checks = []

    async def note(key):
        checks.append((key, anyio.current_time()))

    cluster = rivals(watch_lag_s=1000, get=note)
    async with Scheduler(cluster, settings=Settings(assumption_s=assumption_s)) as scheduler:
        await anyio.sleep(850)
        assert (cluster.bound(), scheduler.statistics().assumed_pods) == ({"first": "n"}, 0)
        assert checks == [("default/first", assumption_s)]


@pytest.mark.parametrize(
    "trouble",
    [{"watch_lag_s": 1000, "get": failing(Unavailable("down"), 10**4)}, {"bind": hang}],
    ids=["the cluster cannot be reached", "the binding is in flight"],
)
async def test_the_room_stays_taken_while_nobody_knows(trouble, autojump_clock):
    async with Scheduler(cluster := rivals(**trouble)) as scheduler:
        await anyio.sleep(850)
        statistics = scheduler.statistics()
        assert (statistics.assumed_pods, statistics.queue.unschedulable) == (1, 1)
        assert "second" not in cluster.bound()


async def test_a_binding_that_timed_out_may_still_land(autojump_clock):
    cluster, decisions = rivals(bind=failing(OutcomeUnknown("timeout"))), []
    scheduler = Scheduler(cluster)
    scheduler.observe(decisions.extend)
    async with scheduler:
        await anyio.sleep(25)
        assert cluster.bound() == {}
        await cluster.bind(cluster.objects(Pod)[0], "n")
        await anyio.sleep(850)
    assert cluster.bound() == {"first": "n"}
    assert [d.node_name for d in decisions if d.pod.name == "first"] == ["", "n"]


@pytest.mark.parametrize(
    ("error", "free_at_s"), [(Unavailable("429"), 0), (Conflict("409"), 0), (OutcomeUnknown("timeout"), 30)]
)
async def test_a_failed_binding_is_unreserved_and_frees_its_room(error, free_at_s, autojump_clock):
    undone = []
    books = plugin(unreserve=lambda pod, node_name: undone.append((pod.name, anyio.current_time())))
    async with Scheduler(cluster := rivals(bind=failing(error)), [profile_with(books)]) as scheduler:
        await anyio.sleep(free_at_s + 2)
        assert (undone, len(cluster.bound())) == ([("first", free_at_s)], 1)
        assert (scheduler.statistics().placed_pods, scheduler.statistics().assumed_pods) == (1, 0)


async def test_a_bind_plugin_that_misses_its_deadline_is_named_and_unreserved(autojump_clock):
    undone = []
    mine = plugin(
        bind=hang, timeout_s=2, unreserve=lambda pod, node_name: undone.append(anyio.current_time())
    )
    scheduler = Scheduler(Stage(make_node(), pod("a")), [profile_with(mine, without=["DefaultBinder"])])
    decisions = scheduler.decisions()
    async with scheduler:
        assert (await anext(decisions)).message == "plugin Mine failed in bind: no answer within 2 s"
        await anyio.sleep(31)
    assert undone == [32]


async def test_a_pod_that_is_made_again_while_being_bound_is_a_new_pod(autojump_clock):
    async def recreate(old, node_name):
        del cluster.before["bind"]
        cluster.add([pod("a", cpu=3)])

    cluster = Stage(make_node("small", cpu=2), pod("a"), bind=recreate)
    async with Scheduler(cluster) as scheduler:
        await anyio.sleep(60)
        assert (cluster.bound(), scheduler.statistics().placed_pods) == ({}, 0)


async def test_a_pod_that_another_scheduler_binds_first_counts_where_it_is(autojump_clock):
    async def get_in_first(wanted, node_name):
        del cluster.before["bind"]
        await EmbeddedCluster.bind(cluster, wanted, "far")

    far = make_node("far", cpu=1, taints=["far"])
    cluster = Stage(make_node("n", cpu=1), far, pod("first"), pod("second"), bind=get_in_first)
    async with Scheduler(cluster):
        await anyio.sleep(2)
        assert cluster.bound() == {"first": "far", "second": "n"}


async def test_operations_in_one_message_have_nothing_in_between(autojump_clock):
    squatters = [pod(name, node_name="n") for name in ("one", "two")]

    def swap(modeler):
        modeler.forget_by_key("default/one")
        modeler.assume(squatters[1])
        return [each.name for each in modeler.list()]

    async with Scheduler(cluster := Stage(make_node("n", cpu=1))) as scheduler:
        await scheduler.with_modeler(lambda modeler: modeler.assume(squatters[0]))
        cluster.add([pod("waiting")])
        await anyio.sleep(5)
        assert await scheduler.with_modeler(swap) == ["two"]
        with pytest.raises(ZeroDivisionError):
            await scheduler.with_modeler(lambda modeler: 1 / 0)
        await anyio.sleep(29)
        assert cluster.bound() == {}
        await anyio.sleep(2)  # the cluster knows no pod "two"
        assert cluster.bound() == {"waiting": "n"}


@pytest.mark.parametrize("count", range(1, 5))
async def test_the_room_follows_the_last_of_the_operations_in_a_message(count, autojump_clock):
    def assume_and_forget_by_turns(modeler):
        for operation in ([modeler.assume, modeler.forget] * 2)[:count]:
            operation(pod("a", node_name="n"))

    async with Scheduler(Stage(make_node("n"))) as scheduler:
        await scheduler.with_modeler(assume_and_forget_by_turns)
        await anyio.sleep(1)
        assert scheduler.statistics().placed_pods == count % 2
