from collections import Counter

import anyio
import numpy as np
import pytest

from hostler import Depends, InputError, Nomination, Plugin, Profile, StateKey, Status, blocking
from hostler.objects import LimitRange, ObjectMeta
from hostler.testing import make_node, make_pod, schedule
from tests.framework.plugins import nodes_of, plugin, profile_with

NODES = [make_node(name) for name in "abc"]
NO = Status.unschedulable("no")
NOTE = StateKey("note")


def decide(*plugins, without=()):
    return schedule([*NODES, make_pod()], profile_with(*plugins, without=without))["default/pod"]


def test_a_pod_passes_every_point_in_order():
    calls = []

    def noting(method, answer=None):
        return lambda *arguments: calls.append(method) or answer

    way = ["pre_enqueue", "sort_key", "pre_filter", "filter_nodes", "pre_score", "score_nodes"]
    way += ["normalize_score", "hold", "reserve", "permit", "pre_bind", "bind", "post_bind"]
    answers = {"sort_key": 0, "score_nodes": np.arange(3), "normalize_score": np.array([0, 100, 0])}
    answers["bind"] = Status.SKIP
    methods = {name: noting(name, answers.get(name)) for name in [*way, "unreserve", "post_filter"]}
    assert decide(plugin(**methods)).node_name == "b"
    assert calls == way


def as_async(function):
    async def waits(pod, nodes):
        await anyio.sleep(1)
        return function(pod, nodes)

    return waits


FORMS = {"plain": lambda f: f, "async": as_async, "blocking": lambda f: blocking(lambda pod, n: f(pod, n))}
ONLY_B = {
    "filter": lambda pod, node: None if node.name == "b" else NO,
    "filter_nodes": lambda pod, nodes: {NO: ~nodes.names().is_in(["b"])},
    "score": lambda pod, node: 100 * (node.name == "b"),
    "score_nodes": lambda pod, nodes: 100 * nodes.names().is_in(["b"]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", ONLY_B)
def test_each_form_of_a_filter_or_score_decides(method, form):
    pods = [make_pod(f"p{number}") for number in range(4)]
    decisions = schedule([*NODES, *pods], plugin(**{method: FORMS[form](ONLY_B[method])}))
    assert Counter(nodes_of(decisions).values()) == {"b": 4}


def test_a_per_node_filter_sees_only_what_the_array_filters_left():
    seen = []
    decide(
        plugin(filter=lambda pod, node: seen.append(node.name)),
        plugin("B", filter_nodes=ONLY_B["filter_nodes"]),
    )
    assert seen == ["b"]


@pytest.mark.parametrize("wrap", [lambda function: function, blocking], ids=["plain", "blocking"])
@pytest.mark.parametrize("method", ["pre_filter", "pre_score"])
def test_state_reaches_later_points(method, wrap):
    write = {
        "pre_filter": wrap(lambda pod, state: state.write(NOTE, "c")),
        "pre_score": wrap(lambda pod, nodes, state: state.write(NOTE, "c")),
    }[method]
    mine = plugin(**{method: write}, score=lambda pod, node, state: 100 * (node.name == state.read(NOTE)))
    assert decide(mine).node_name == "c"


def test_skip_from_pre_filter_skips_the_filter():
    assert decide(plugin(pre_filter=lambda pod: Status.SKIP, filter=lambda pod, node: NO)).node_name


def test_when_every_scorer_skips_a_feasible_node_is_still_chosen():
    others = [use.name for use in profile_with().at("score")]
    mine = plugin(
        filter=lambda pod, node: NO if node.name == "a" else None,
        pre_score=lambda pod, nodes: Status.SKIP,
        score=lambda pod, node: 1 / 0,
    )
    assert decide(mine, without=others).node_name in ("b", "c")


def test_a_plugin_that_does_not_apply_is_left_out_everywhere():
    assert decide(
        plugin(applies=lambda pod: False, filter=lambda pod, node: NO, permit=lambda *_: NO)
    ).node_name


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"pre_enqueue": lambda pod: NO}, "no"),
        ({"pre_filter": lambda pod: NO}, "0/3 nodes are available: no."),
        ({"filter": lambda pod, node: NO}, "0/3 nodes are available: 3 no."),
        (
            {"pre_filter": lambda pod: {"a"}, "filter": lambda pod, node: NO},
            "0/3 nodes are available: 1 no, 2 node(s) didn't satisfy plugin(s) [Mine].",
        ),
        ({"reserve": lambda pod, node_name: NO}, "Mine did not reserve: no"),
        ({"permit": lambda pod, node_name: NO}, "Mine did not permit it: no"),
        (
            {"permit": lambda pod, node_name: Status.wait(60)},
            "rejected due to timeout while waiting at plugin Mine",
        ),
        ({"pre_bind": lambda pod, node_name: NO}, 'running PreBind plugin "Mine": no'),
    ],
)
def test_each_point_can_refuse(members, message):
    decision = decide(plugin(**members))
    assert (decision.node_name, decision.message[: len(message)]) == ("", message)


def test_bind_may_pass_the_pod_on():
    skips = plugin(bind=lambda pod, node_name: Status.SKIP)
    assert decide(skips, without=["DefaultBinder"]).message == "no bind plugin of the profile took the pod"
    profile = profile_with(skips, without=["DefaultBinder"]).with_plugin("DefaultBinder")
    assert schedule([*NODES, make_pod()], profile)["default/pod"].node_name


def test_a_sort_key_orders_the_queue():
    pods = [make_pod(name) for name in ("b", "c", "a")]
    decisions = schedule([*NODES, *pods], profile_with(plugin(sort_key=lambda pod: pod.name)))
    assert list(nodes_of(decisions)) == ["a", "b", "c"]


def test_permit_holds_a_pod_until_another_allows_it():
    class Pairs(Plugin):
        def permit(self, pod, node_name):
            partner = next((w for w in self.handle.waiting_pods.values() if w.pod.uid != pod.uid), None)
            return partner.allow("Pairs") if partner else Status.wait(60)

    decisions = schedule([*NODES, make_pod("one"), make_pod("two")], Pairs)
    assert [bool(decision.node_name) for decision in decisions.values()] == [True, True]


def test_post_filter_makes_room_and_trials_keep_incremental_state_current():
    class Solitary(Plugin):
        def pre_filter(self, pod, state):
            state.write(NOTE, Counter({node.name: len(node.pods) for node in self.handle.snapshot.nodes}))

        def add_pod(self, pod, other, node, state):
            state.read(NOTE)[node.name] += 1

        def remove_pod(self, pod, other, node, state):
            state.read(NOTE)[node.name] -= 1

        def filter(self, pod, node, state):
            return NO if state.read(NOTE)[node.name] else None

        async def post_filter(self, pod, diagnosis, state):
            (other,) = self.handle.snapshot.node("a").pods
            with self.handle.trial(pod, "a", state) as trial:
                for step in trial.remove, trial.add, trial.remove:
                    step(other)
                    verdicts.append(await trial.rejection())
            verdicts.append(diagnosis.rejection("a"))
            return Nomination("a", (other,))

    verdicts = []
    decisions = schedule([NODES[0], make_pod("old", node_name="a"), make_pod("new")], Solitary)
    assert (verdicts, nodes_of(decisions)) == ([None, NO, None, ("Solitary", NO)], {"new": "a"})


@pytest.mark.parametrize(("size", "placed"), [(3, 3), (4, 0)])
def test_a_group_is_placed_whole_or_not_at_all(size, placed):
    async def place_group(pods, trial):
        return NO if any([await trial.place(pod) for pod in pods]) else None

    together = plugin(group_of=lambda template: template.labels.get("team"), place_group=place_group)
    pods = [make_pod(f"p{number}", cpu=3, labels={"team": "x"}) for number in range(size)]
    decisions = nodes_of(schedule([*NODES, *pods, make_pod("loner", cpu=3)], together))
    assert (bool(decisions.pop("loner")), sum(map(bool, decisions.values()))) == (not placed, placed)


def test_a_point_that_must_not_wait_refuses_an_async_method():
    with pytest.raises(InputError, match="Mine: normalize_score cannot be async"):
        decide(plugin(score=ONLY_B["score"], normalize_score=as_async(lambda pod, scores: scores)))


def test_a_binder_added_in_python_goes_before_the_default_one():
    class OwnBinder(Plugin):
        def bind(self, pod, node_name):
            return Status.SKIP

    binders = Profile.default().with_plugin(OwnBinder).at("bind")
    assert [use.name for use in binders] == ["OwnBinder", "DefaultBinder"]


def test_timings_cover_per_node_and_blocking_methods():
    mine = plugin(filter=lambda pod, node: None, score=blocking(lambda pod, node: 1))
    timings = schedule([*NODES, make_pod()], mine)["default/pod"].timings
    assert [method for name, method, _ in timings if name == "Mine"] == ["filter", "score"]


def test_the_kinds_that_a_plugin_depends_on_are_watched():
    seen = []

    class Reader(Plugin):
        depends = Depends(kinds=(LimitRange,))

        def pre_filter(self, pod):
            seen.extend(self.handle.snapshot.all(LimitRange))

    schedule([*NODES, LimitRange(ObjectMeta("limits")), make_pod()], Reader)
    assert seen == ["default/limits"]
