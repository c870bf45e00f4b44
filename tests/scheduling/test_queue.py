import pytest

from hostler import Change, Decision, Event, PodInfo, Profile, Settings, SnapshotStore
from hostler.engine.drivers import SyncDriver
from hostler.engine.engine import Engines
from hostler.scheduling.outcomes import Rejection
from hostler.scheduling.queue import SchedulingQueue
from hostler.scheduling.rules import QueueRules
from hostler.scheduling.waiting import Stage
from hostler.testing import make_node, make_pod

ROOM = Change(Event.POD_REMOVED, make_pod(), None, make_node())


def pod(name="a", **fields):
    return PodInfo(make_pod(name, cpu=1, **fields))


@pytest.fixture
def queue():
    engines = Engines([Profile.default()], SnapshotStore(), SyncDriver(), Settings())
    opened = SchedulingQueue(QueueRules(engines), Settings())
    opened.admit(0)
    return opened


def rejection(info, *, error=False):
    return Rejection(
        info, Decision(info.pod, "hostler", plugins=frozenset(["NodeResourcesFit"]), error=error)
    )


def fail_next(queue, now, *, error=False):
    queue.finish(0, [rejection(*queue.take(1), error=error)], [], now)


def stages(queue):
    return [waiting.stage for waiting in queue.pods()]


def names(queue):
    return [each.name for each in queue.take(100)]


def test_pods_go_by_priority_and_then_by_when_they_were_last_queued(queue):
    queue.put(pod("again"), 0)
    fail_next(queue, 0)
    for each in pod("z"), pod("y"), pod("urgent", priority=1):
        queue.put(each, 1)
    queue.wake(1, [ROOM], 2)
    assert names(queue) == ["urgent", "z", "y", "again"]


def test_untried_pods_keep_their_turn(queue):
    queue.put(pod("first"), 0)
    batch = queue.take(1)
    queue.put(pod("second"), 0)
    queue.finish(0, [], batch, 0)
    assert names(queue) == ["first", "second"]


def test_backoff_doubles_from_1_s_to_10_s(queue):
    queue.put(pod(), now := 0)
    for delay_s in 1, 2, 4, 8, 10, 10:
        fail_next(queue, now, error=True)
        assert (queue.next_timer(), names(queue)) == (now + delay_s, [])
        queue.tick(now := now + delay_s)


def test_an_unschedulable_pod_leaves_its_backoff_early_only_when_nothing_else_waits(queue):
    queue.put(pod("urgent", priority=1), 0)
    fail_next(queue, 0)
    queue.wake(1, [ROOM], 0.5)
    queue.put(pod("other"), 0.5)
    assert (names(queue), names(queue)) == (["other"], ["urgent"])


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        pytest.param(ROOM, Stage.ACTIVE, id="a pod left"),
        pytest.param(
            Change(Event.NODE_ADDED, None, make_node(), make_node()), Stage.ACTIVE, id="a node came"
        ),
        pytest.param(Change(Event.NODE_ADDED, None, None, make_node(cpu="1m")), Stage.PARKED, id="too small"),
        pytest.param(
            Change(Event.NODE_TAINTS, None, None, make_node()), Stage.PARKED, id="another's concern"
        ),
    ],
)
def test_a_parked_pod_returns_on_what_its_plugin_cares_about(queue, change, stage):
    queue.put(pod(), 0)
    fail_next(queue, 0)
    queue.wake(1, [change], 5)
    assert stages(queue) == [stage]


def test_a_parked_pod_returns_after_5_minutes(queue):
    queue.put(pod(), 0)
    fail_next(queue, 0)
    queue.tick(299.9)
    assert names(queue) == []
    queue.tick(300)
    assert names(queue) == ["a"]


@pytest.mark.parametrize(("seen", "stage"), [(6, Stage.BACKOFF), (7, Stage.PARKED)])
def test_an_event_during_the_attempt_counts_unless_the_attempt_saw_it(queue, seen, stage):
    queue.put(pod(), 0)
    (tried,) = queue.take(1)
    queue.wake(7, [ROOM], 0)
    queue.finish(seen, [rejection(tried)], [], 0)
    assert stages(queue) == [stage]


def test_an_update_never_requeues_a_pod_in_flight_but_is_not_lost(queue):
    queue.put(pod(), 0)
    (tried,) = queue.take(1)
    queue.put(pod(labels={"new": "label"}), 0)
    assert stages(queue) == [Stage.IN_FLIGHT]
    queue.finish(0, [rejection(tried)], [], 0)
    assert [each.labels for each in queue.take(1)] == [{"new": "label"}]


def test_a_change_of_status_wakes_no_pod(queue):
    queue.put(pod(), 0)
    fail_next(queue, 0)
    queue.put(pod(status={"conditions": [{"type": "PodScheduled", "status": "False"}]}), 5)
    assert stages(queue) == [Stage.PARKED]


def test_a_gated_pod_waits_until_its_gates_are_removed(queue):
    queue.put(pod(scheduling_gates=[{"name": "quota"}]), 0)
    queue.wake(1, [ROOM, Change(Event.NODE_ADDED, None, make_node(), make_node())], 1)
    queue.tick(1000)
    assert (names(queue), queue.statistics().gated) == ([], 1)
    queue.put(pod(), 1001)
    assert (names(queue), queue.statistics().gated) == (["a"], 0)


@pytest.mark.parametrize("rejected", [False, True])
def test_a_pod_that_is_removed_in_flight_stays_removed(queue, rejected):
    queue.put(pod(), 0)
    (tried,) = queue.take(1)
    queue.remove(tried.uid)
    queue.finish(0, [rejection(tried)] * rejected, [tried] * (not rejected), 0)
    assert (stages(queue), queue.next_timer()) == ([], None)


@pytest.mark.parametrize("rejected", [False, True])
def test_a_pod_that_is_removed_and_put_back_in_flight_waits_once(queue, rejected):
    """A reload can disown a pod, and the next take it back."""
    queue.put(pod(), 0)
    (tried,) = queue.take(1)
    queue.remove(tried.uid)
    queue.put(tried, 0)
    queue.finish(0, [rejection(tried)] * rejected, [tried] * (not rejected), 0)
    queue.tick(1000)
    assert names(queue) == ["a"]


def test_an_update_does_not_cost_a_pod_its_turn(queue):
    for each in pod("first"), pod("second"), pod("first", labels={"new": "label"}):
        queue.put(each, 0)
    assert names(queue) == ["first", "second"]
