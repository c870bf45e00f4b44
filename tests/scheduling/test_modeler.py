import pytest

from hostler import Modeler
from hostler.objects import Selector
from hostler.scheduling.updates import Released
from hostler.testing import FakeModeler, make_pod


def pod(name="a", node_name="n", uid="", **fields):
    return make_pod(name, node_name=node_name, metadata={"uid": uid or name}, **fields)


def listed(modeler, selector=""):
    return sorted((each.name, each.spec.node_name) for each in modeler.list(selector))


@pytest.mark.parametrize(
    ("event", "assumed", "left"),
    [
        pytest.param(lambda m: m.forget(pod()), 0, [], id="forgotten"),
        pytest.param(lambda m: m.forget_by_key("default/a"), 0, [], id="forgotten by key"),
        pytest.param(lambda m: m.delete(pod()), 0, [], id="deleted"),
        pytest.param(lambda m: m.observe(pod(status={"phase": "Failed"})), 0, [], id="finished"),
        pytest.param(lambda m: m.observe(pod()), 0, [("a", "n")], id="scheduled"),
        pytest.param(lambda m: m.observe(pod(node_name="m")), 0, [("a", "m")], id="scheduled elsewhere"),
        pytest.param(
            lambda m: m.observe(pod(node_name="", labels={"x": "y"})), 1, [("a", "n")], id="updated"
        ),
        pytest.param(lambda m: m.forget(pod("z")), 1, [("a", "n")], id="an unknown pod"),
        pytest.param(lambda m: m.forget_by_key("other/a"), 1, [("a", "n")], id="an unknown key"),
        pytest.param(lambda m: m.delete(pod(uid="older")), 1, [("a", "n")], id="a namesake is deleted"),
    ],
)
def test_what_ends_an_assumption(event, assumed, left):
    modeler = Modeler()
    modeler.assume(pod(), now=0)
    event(modeler)
    assert (modeler.assumed_count, listed(modeler), len(modeler.due(30))) == (assumed, left, assumed)


@pytest.mark.parametrize("selector", ["app=web", {"app": "web"}, Selector.parse("app in (web)")])
def test_listing_gives_scheduled_and_assumed_pods_that_match_once_each(selector):
    modeler, web = Modeler(), {"app": "web"}
    for each in pod("both", labels=web), pod("scheduled", labels=web), pod("other"):
        modeler.observe(each)
    for each in pod("both", labels=web), pod("assumed", labels=web), pod("another"):
        modeler.assume(each)
    assert [name for name, _ in listed(modeler, selector)] == ["assumed", "both", "scheduled"]


def test_forgetting_leaves_a_scheduled_pod():
    modeler = Modeler()
    modeler.observe(pod())
    modeler.forget(pod())
    assert listed(modeler) == [("a", "n")]


def test_a_pod_without_a_node_cannot_be_assumed():
    with pytest.raises(ValueError, match="nodeName"):
        Modeler().assume(pod(node_name=""))


@pytest.mark.parametrize(("modeler", "due_at"), [(Modeler(), 130), (Modeler(assumption_s=5), 105)])
def test_time_makes_an_assumption_due_but_never_ends_it(modeler, due_at):
    modeler.assume(pod(), now=100)
    assert (modeler.next_timer(), modeler.due(due_at - 0.1)) == (due_at, [])
    assert [placement.pod.name for placement in modeler.due(due_at)] == ["a"]
    assert (modeler.due(1e9), listed(modeler)) == ([], [("a", "n")])


def test_releasing_an_earlier_placement_leaves_the_later_one():
    updates = []
    modeler = Modeler(on_update=updates.append)
    modeler.assume(pod(), now=0)
    modeler.assume(pod(node_name="m"), now=1)
    modeler.release(updates[0])
    assert (listed(modeler), modeler.next_timer()) == ([("a", "m")], 31)
    assert not any(isinstance(update, Released) for update in updates)


def test_the_fake_calls_the_callbacks_that_it_has():
    calls = []
    silent = FakeModeler()
    heard = FakeModeler(
        on_assume=calls.append,
        on_forget=calls.append,
        on_forget_by_key=calls.append,
        on_list=lambda selector: [pod(selector)],
    )
    for fake in silent, heard:
        fake.assume(pod("a"))
        fake.forget(pod("b"))
        fake.forget_by_key("default/c")
    assert (calls, silent.list("d"), heard.list("d")) == ([pod("a"), pod("b"), "default/c"], [], [pod("d")])


@pytest.mark.parametrize("operation", ["observe", "delete"])
def test_the_fake_hears_the_clusters_news_too(operation):
    heard = []
    for fake in FakeModeler(), FakeModeler(**{f"on_{operation}": heard.append}):
        getattr(fake, operation)(pod())
    assert heard == [pod()]
