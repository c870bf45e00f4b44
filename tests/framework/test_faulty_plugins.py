"""A plugin at fault fails one pod's attempt, by name. The pod is unreserved, and its room goes to the
next."""

import asyncio
from datetime import timedelta

import anyio
import numpy as np
import pytest

from hostler import (
    ClusterSnapshot,
    Depends,
    EmbeddedCluster,
    Event,
    InputError,
    Nomination,
    Scheduler,
    StateKey,
    Status,
    blocking,
)
from hostler.objects import Namespace
from hostler.testing import make_node, make_pod, schedule
from tests.framework.plugins import plugin, profile_with

NO = Status.unschedulable("no")
SOUND = {"score": 0, "score_nodes": 0, "sort_key": 0, "applies": True, "signature": (), "bind": Status.SKIP}
BEFORE_RESERVING = ["pre_filter", "filter", "filter_nodes", "pre_score", "score", "score_nodes"]
MAY_WAIT = [*BEFORE_RESERVING, "reserve", "permit", "pre_bind", "bind"]


def is_bad(pod):
    return "bad" in pod.labels


def raising(method):
    return lambda pod, *rest: 1 / 0 if is_bad(pod) else SOUND.get(method)


def returning(method, answer):
    return lambda pod, *rest: answer if is_bad(pod) else SOUND.get(method)


def hanging(method):
    async def hang(pod, *rest):
        return await anyio.sleep_forever() if is_bad(pod) else SOUND.get(method)

    return hang


def attempt(method, function, **members):
    """The bad pod's message. The two good pods need all the room there is."""
    reserved = []
    books = plugin(
        "Books",
        reserve=lambda pod, node_name: reserved.append(pod.name),
        unreserve=lambda pod, node_name: reserved.remove(pod.name),
    )
    profile = profile_with(books, plugin(**{method: function}, **members), without=["DefaultBinder"])
    pods = [make_pod("bad", cpu=4, labels={"bad": ""}), make_pod("one", cpu=4), make_pod("two", cpu=4)]
    decisions = schedule([make_node("a"), make_node("b"), *pods], profile.with_plugin("DefaultBinder"))
    bad, *good = (decisions[pod.key] for pod in pods)
    assert sorted(decision.node_name for decision in good) == ["a", "b"]
    assert (sorted(reserved), bad.node_name, bad.error) == (["one", "two"], "", True)
    return bad.message


@pytest.mark.parametrize("method", [*MAY_WAIT, "pre_enqueue", "sort_key", "applies", "hold"])
def test_raising(method):
    assert (
        attempt(method, raising(method))
        == f"plugin Mine failed in {method}: ZeroDivisionError: division by zero"
    )


def test_raising_in_a_signature():
    message = attempt("signature", raising("signature"), depends=Depends(), filter=lambda pod, node: None)
    assert message.startswith("plugin Mine failed in signature")


@pytest.mark.parametrize("method", MAY_WAIT[:-1])  # a late binding may yet land, and so keeps its room
def test_missing_the_deadline(method):
    assert (
        attempt(method, hanging(method), timeout_s=2)
        == f"plugin Mine failed in {method}: no answer within 2 s"
    )


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        *((method, "yes") for method in [*MAY_WAIT, "pre_enqueue", "hold"]),
        ("filter", False),
        ("filter", Status.SKIP),
        ("filter", Status.error("the database is down")),
        ("filter_nodes", np.ones(2, bool)),
        ("filter_nodes", {NO: np.ones(3, bool)}),
        ("filter_nodes", {NO: np.ones(2, int)}),
        ("filter_nodes", {"no": np.ones(2, bool)}),
        ("filter_nodes", {Status.OK: np.ones(2, bool)}),
        ("score", 0.5),
        ("score", 101),
        ("score", None),
        ("score_nodes", np.ones(2)),
        ("score_nodes", np.ones((2, 1), int)),
        ("score_nodes", np.array([0, -1])),
        ("score_nodes", 2**70),
        ("reserve", Status.wait(1)),
    ],
    ids=repr,
)
def test_returning_the_wrong_shape(method, answer):
    assert attempt(method, returning(method, answer)).startswith(f"plugin Mine failed in {method}: ")


def test_normalising_out_of_range():
    message = attempt(
        "normalize_score",
        lambda pod, scores: scores + 500 * is_bad(pod),
        score_nodes=lambda pod, nodes: np.arange(len(nodes)),
    )
    assert message == "plugin Mine failed in normalize_score: the score 501 is not between 0 and 100"


def test_raising_in_post_filter():
    decisions = schedule([make_node(), make_pod(cpu=9)], plugin(post_filter=lambda pod, diagnosis: 1 / 0))
    assert decisions["default/pod"].message.startswith("plugin Mine failed in post_filter")


def test_a_failed_unreserve_stops_no_other_and_a_failed_post_bind_unbinds_nothing():
    undone = []
    first = plugin("First", unreserve=lambda pod, node_name: undone.append(pod.name))
    last = plugin(permit=returning("permit", NO), unreserve=lambda *_: 1 / 0, post_bind=lambda *_: 1 / 0)
    pods = make_pod("bad", labels={"bad": ""}), make_pod("good")
    decisions = schedule([make_node("a"), *pods], profile_with(first, last))
    assert (undone, decisions["default/good"].node_name) == (["bad"], "a")


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("permit", lambda: Status.unschedulable(ValueError("no"))),
        ("permit", lambda: Status.wait(timedelta(seconds=1))),
        ("filter", lambda: Status.unresolvable(["no"])),
        ("pre_bind", lambda: Status.error(503)),
    ],
)
def test_a_status_made_of_the_wrong_things(method, answer):
    message = attempt(method, lambda pod, *rest: answer() if is_bad(pod) else None)
    assert message.startswith(f"plugin Mine failed in {method}: TypeError")


@pytest.mark.parametrize("fields", [("node", (make_pod(),)), (make_node(),), ("", (), None)])
def test_a_nomination_made_of_the_wrong_things(fields):
    decisions = schedule([make_node(), make_pod(cpu=9)], plugin(post_filter=lambda *_: Nomination(*fields)))
    assert decisions["default/pod"].message.startswith("plugin Mine failed in post_filter: TypeError")


def test_a_value_in_the_state_that_fails_to_clone():
    class Brittle:
        def clone(self):
            raise ValueError

    def remember(pod, state):
        state.write(StateKey("mine"), Brittle() if is_bad(pod) else pod.labels)

    assert "'mine' failed to clone" in attempt(
        "pre_filter", remember, filter=blocking(lambda pod, node: None)
    )


@pytest.mark.parametrize("method", ["filter", "pre_bind"])
@pytest.mark.parametrize("problem", ["what it awaited was cancelled", "no answer within 0.01 s"])
def test_on_asyncio_a_cancelled_future_is_told_from_a_missed_deadline(method, problem):
    async def wait(*arguments):
        future = asyncio.Future()
        if "cancelled" in problem:
            future.cancel()
        await future

    profile = profile_with(plugin(**{method: wait}, timeout_s=30 if "cancelled" in problem else 0.01))

    async def main():
        cluster = EmbeddedCluster([make_node("a"), make_node("b")])
        async with Scheduler(cluster, [profile], every_pod=True) as scheduler:
            decisions = scheduler.decisions()
            cluster.add([make_pod()])
            return await asyncio.wait_for(anext(decisions), 30)

    assert asyncio.run(main()).message == f"plugin Mine failed in {method}: {problem}"


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"wakes_on": Event.NODE_LABELS}, "wakes_on must be"),
        ({"watches": ("Namespace",)}, "watches must be"),
        ({"depends": True}, "depends must be"),
        ({"depends": Depends(kinds=Namespace)}, "depends.kinds must be"),
        ({"timeout_s": "5"}, "timeout_s must be"),
        ({"applies": hanging("applies")}, "applies cannot be async"),
        ({"preFilter": lambda pod: NO}, "preFilter would never be called; did you mean 'pre_filter'"),
    ],
)
def test_a_slip_in_a_declaration_stops_the_start(members, problem):
    with pytest.raises(InputError, match=f"plugin Mine cannot start: {problem}"):
        ClusterSnapshot([], [profile_with(plugin(**members))])
