import pytest

from hostler import ClusterSnapshot, NoNodePassed, PodInfo, Profile
from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL, Namespace, ObjectMeta
from hostler.snapshot.placement import Placement
from hostler.testing import make_node, make_pod, schedule
from tests.plugins.test_topology_spread import feasible

NODES = [make_node("a", zone="1"), make_node("b", zone="1"), make_node("c", zone="2"), make_node("d")]
RED = Namespace(ObjectMeta("red", labels={"team": "x"}))
NO_TEAM = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
REQUIRED, PREFERRED = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))


def term(app, key=ZONE_LABEL, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def named(namespace):
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def prefer(kind, app):
    return {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": term(app, HOSTNAME_LABEL)}]}}


def on(node, app, **fields):
    return make_pod(f"{app}-{node}", node_name=node, labels={"app": app}, **fields)


@pytest.mark.parametrize(
    ("residents", "affinity", "expected"),
    [
        pytest.param([on("a", "db")], near(term("db")), "ab", id="the same zone"),
        pytest.param([on("a", "db")], near(term("db", HOSTNAME_LABEL)), "a", id="the same node"),
        pytest.param([], near(term("db")), "", id="nobody to be near"),
        pytest.param([], near(term("web")), "abc", id="the first of a group that wants itself"),
        pytest.param([on("c", "web")], near(term("web")), "c", id="the second"),
        pytest.param([on("d", "web")], near(term("web")), "abc", id="a member in no zone does not count"),
        pytest.param(
            [on("a", "db"), on("a", "x")], near(term("db"), term("x")), "", id="one pod must meet all terms"
        ),
        pytest.param([on("a", "db")], away(term("db")), "cd", id="another zone, or none"),
        pytest.param(
            [on("a", "db", namespace="red")],
            away(term("db", namespaceSelector=NO_TEAM)),
            "cd",
            id="avoiding by a missing label covers every namespace",
        ),
        pytest.param(
            [on("a", "db", namespace="red")],
            near(term("db", namespaceSelector=NO_TEAM)),
            "",
            id="needing by a missing label does not",
        ),
        pytest.param(
            [on("a", "db", namespace="blue"), on("c", "db")],
            near(term("db", namespaceSelector=named("blue"))),
            "ab",
            id="a namespace that is left out has its name label",
        ),
        pytest.param(
            [], near(term("web", namespaceSelector=named("default"))), "abc", id="the pod's own too"
        ),
        pytest.param(
            [on("a", "db", affinity=away(term("web", namespaceSelector=named("default"))))],
            None,
            "cd",
            id="also for a placed pod's term",
        ),
        pytest.param([on("d", "db")], away(term("db")), "abcd", id="nodes in no zone are not one zone"),
        pytest.param([on("a", "db", affinity=away(term("web")))], None, "cd", id="a placed pod's term"),
        pytest.param([on("a", "db", namespace="red")], away(term("db")), "abcd", id="only its own namespace"),
        pytest.param(
            [on("a", "db", namespace="red")], away(term("db", namespaces=["red"])), "cd", id="a listed one"
        ),
        pytest.param(
            [on("a", "db", namespace="red")], away(term("db", namespaceSelector={})), "cd", id="every one"
        ),
        pytest.param(
            [on("a", "db", namespace="red"), on("c", "db")],
            away(term("db", namespaceSelector={"matchLabels": {"team": "x"}})),
            "cd",
            id="selected ones instead of its own",
        ),
    ],
)
def test_required_terms(residents, affinity, expected):
    assert feasible([RED, *NODES, *residents], make_pod(labels={"app": "web"}, affinity=affinity)) == expected


@pytest.mark.parametrize(
    ("theirs", "own", "args", "joins"),
    [
        pytest.param(None, None, {}, False, id="the emptier node otherwise"),
        pytest.param(None, prefer("podAffinity", "db"), {}, True, id="its own preference"),
        pytest.param(prefer("podAffinity", "web"), None, {}, True, id="a placed pod's"),
        pytest.param(
            prefer("podAffinity", "web"),
            None,
            {"ignore_preferred_terms_of_existing_pods": True},
            False,
            id="ignored",
        ),
        pytest.param(near(term("web", HOSTNAME_LABEL)), None, {}, True, id="a placed pod's need"),
        pytest.param(
            near(term("web", HOSTNAME_LABEL)), None, {"hard_pod_affinity_weight": 0}, False, id="at weight 0"
        ),
        pytest.param(
            prefer("podAntiAffinity", "web"), prefer("podAffinity", "db"), {}, False, id="they cancel"
        ),
    ],
)
def test_preferences(theirs, own, args, joins):
    objects = [*NODES, on("a", "db", affinity=theirs, cpu=1), make_pod(labels={"app": "web"}, affinity=own)]
    decision = schedule(objects, Profile.default().with_plugin("InterPodAffinity", args))["default/pod"]
    assert (decision.node_name == "a") == joins


def test_a_pod_that_came_before_its_partner_follows_it():
    follower = make_pod("follower", affinity=near(term("db", HOSTNAME_LABEL)))
    decisions = schedule([*NODES, follower, make_pod("db", labels={"app": "db"})])
    assert decisions["default/follower"].node_name == decisions["default/db"].node_name != ""


def test_a_nominated_pod_repels_only_pods_for_which_the_filter_runs_anyway():
    snapshot = ClusterSnapshot(NODES[:1])
    nominated = make_pod("nominated", affinity=away(term("web")))
    snapshot.place(Placement(PodInfo(nominated), "a", nominated=True))
    snapshot.check_predicates(make_pod(labels={"app": "web"}), "a")
    with pytest.raises(NoNodePassed, match="existing pods anti-affinity"):
        snapshot.schedule_pod_on_any_node_matching(make_pod(labels={"app": "web"}, affinity=away(term("db"))))
