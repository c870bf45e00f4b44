"""A profile chooses whether a plugin's error fails the pod, rejects the node or is ignored."""

import anyio
import numpy as np
import pytest
from structlog.testing import capture_logs

from hostler import ClusterSnapshot, Depends, InputError, PluginError, Profile, Status, blocking, load_config
from hostler.framework.config.writing import to_toml
from hostler.testing import make_node, make_pod, schedule
from tests.actors.services import Remote, always, never, running
from tests.actors.stage import Stage, pod
from tests.framework.plugins import plugin

NODES = [make_node("best", cpu=64), make_node("other")]
UNCHECKED = "0/2 nodes are available: 2 node(s) could not be checked by plugin Mine."


def waiting(function):
    async def call(*arguments):
        return function(*arguments)

    return call


def decide(on_error, **members):
    profile = Profile.default().with_plugin(plugin(**members), on_error=on_error)
    return schedule([*NODES, make_pod(cpu=1)], profile)["default/pod"]


FORMS = pytest.mark.parametrize(
    "form", [lambda f: f, waiting, lambda f: blocking(lambda *a: f(*a))], ids=["plain", "async", "blocking"]
)
FAULTS = pytest.mark.parametrize(
    "fault", [lambda: 1 / 0, lambda: Status.error("down"), lambda: "yes"], ids=["raises", "error", "wrong"]
)


@FORMS
@FAULTS
@pytest.mark.parametrize(("on_error", "node_name"), [(None, ""), ("reject", "other"), ("ignore", "best")])
def test_an_error_about_one_node(form, fault, on_error, node_name):
    decision = decide(on_error, filter=form(lambda pod, node: fault() if node.name == "best" else None))
    assert (decision.node_name, decision.error) == (node_name, not node_name)


@FAULTS
@pytest.mark.parametrize(
    ("method", "if_rejecting"),
    [
        ("pre_filter", "0/2 nodes are available: node(s) could not be checked by plugin Mine."),
        ("filter_nodes", UNCHECKED),
        *((method, "") for method in ("pre_score", "score", "score_nodes")),
        *((method, "plugin Mine failed") for method in ("reserve", "permit", "pre_bind")),
    ],
)
def test_an_error_about_the_whole_pod(fault, method, if_rejecting):
    members = {method: waiting(lambda *_: fault())}
    assert decide("ignore", **members).node_name == "best"
    decision = decide("reject", **members)
    assert decision.message.startswith(if_rejecting)
    assert bool(decision.node_name) == (not if_rejecting)


@pytest.mark.parametrize("method", ["pre_enqueue", "hold", "bind"])
def test_some_errors_are_never_ignored(method):
    assert decide("ignore", **{method: lambda *_: 1 / 0}).error


def test_a_node_that_could_not_be_scored_gets_0_and_normalising_cannot_turn_that_into_100():
    def fails_at(name):
        return lambda pod, node: 1 / 0 if node.name == name else 100

    assert decide("ignore", score=fails_at("best")).node_name == "other"
    reverse = {"normalize_score": lambda pod, scores: 100 - np.asarray(scores)}
    assert decide("ignore", score=fails_at("other"), **reverse).node_name == "best"


@pytest.mark.parametrize("method", ["filter", "filter_nodes"])
async def test_errors_are_counted_logged_once_and_not_cached(autojump_clock, method):
    remote, cluster = Remote(fails=always), Stage(*NODES, *(pod(f"web-{n}") for n in range(5)))
    declared = {"depends": Depends(pods=False), "signature": lambda pod: ()}
    with capture_logs() as logs:
        async with running(
            cluster, remote.profile(method, options={"on_error": "reject"}, **declared)
        ) as scheduler:
            await anyio.sleep(20)
            assert all(each.message.startswith(UNCHECKED) for each in scheduler.heard)
            (mine,) = (each for each in scheduler.statistics().plugins if each.plugin == "Mine")
            assert mine.error_count == mine.calls >= 5
            remote.fails = never
            await anyio.sleep(11)
    assert len(cluster.bound()) == 5
    assert [each["error"] for each in logs] == [f"plugin Mine failed in {method}: ConnectionError: down"]


@pytest.mark.parametrize("method", ["pre_filter", "filter", "filter_nodes"])
def test_a_snapshot_still_refuses_an_async_plugin(method):
    profile = Profile.default().with_plugin(plugin(**{method: waiting(never)}), on_error="ignore")
    with pytest.raises(PluginError, match="it is async"):
        ClusterSnapshot(NODES, [profile]).schedule_pod(make_pod(), "best")


def loaded(tmp_path, text):
    (path := tmp_path / "profile.toml").write_text(text)
    return load_config(path)


HEAD = "version = 1\n[[profiles]]\nplugin_concurrency = 9\n[profiles.plugins.CheapestNode]\n"


@pytest.mark.parametrize("whole", [False, True])
def test_the_options_are_read_written_and_kept(tmp_path, whole):
    config = loaded(tmp_path, HEAD + 'on_error = "reject"\nconcurrency = 3')
    assert loaded(tmp_path, to_toml(config, whole=whole)).profiles == config.profiles
    profile = config.profiles[0].with_plugin("CheapestNode", {"per": "cpu"})
    use = profile.plugins[-1]
    assert (profile.plugin_concurrency, use.on_error, use.concurrency) == (9, "reject", 3)


@pytest.mark.parametrize(("key", "value"), [("on_error", "skip"), ("concurrency", 0), ("concurrency", 1.5)])
def test_a_wrong_option_is_named(tmp_path, key, value):
    with pytest.raises(InputError, match=rf"profile\.toml.*CheapestNode\.{key}"):
        loaded(tmp_path, f"{HEAD}{key} = {value!r}")
    with pytest.raises(InputError, match=f"{key} of CheapestNode must be"):
        Profile.default().with_plugin("CheapestNode", **{key: value})
