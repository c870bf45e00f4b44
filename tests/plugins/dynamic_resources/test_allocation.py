import itertools
import random
import sys

import pytest

from hostler import ClusterSnapshot, FilterFailed, NoNodePassed, Plugin, PluginError, Profile
from hostler.objects import ResourceClaim, to_data
from hostler.testing import make_node
from hostler_plugins.dynamic_resources import selectors
from tests.plugins.dynamic_resources.builders import (
    allocated_on,
    asks,
    counters,
    device,
    devices,
    given,
    make_claim,
    make_class,
    make_slice,
    make_taint_rule,
    user,
    want,
)
from tests.plugins.dynamic_resources.cases import CASES, NUMA, TAINT_RULES, opaque, share

NOTHING = "cannot allocate all claims"


def cluster(*objects, profile=None):
    nodes = [make_node("a", zone="east"), make_node("b", zone="west")]
    return ClusterSnapshot([*nodes, make_class(), *objects], profile and [profile])


def attempt(snapshot, spec, name="c", node="a"):
    """The devices that a new claim gets on the node, or why it gets none."""
    snapshot.put(make_claim(name, spec))
    try:
        snapshot.schedule_pod(user(name), node)
    except FilterFailed as error:
        return ", ".join(error.reasons)
    return given(snapshot.get(ResourceClaim, f"default/{name}"))


def allocation(snapshot, name="c"):
    return to_data(snapshot.get(ResourceClaim, f"default/{name}").status.allocation)


@pytest.mark.parametrize("name", CASES)
def test_claims_in_turn(name):
    listed, fields, claims = CASES[name]
    snapshot = cluster(make_slice("a", listed, **fields))
    got = [attempt(snapshot, spec, f"c{number}") for number, (spec, _) in enumerate(claims)]
    assert got == [expected or NOTHING for _, expected in claims]


REFUSALS = {
    "no class": ([], asks(want(deviceClassName="x")), "request r0: device class x does not exist"),
    "no kind of request": ([], asks([]), "claim default/c, request r0: needs exactly or firstAvailable"),
    "unknown mode": ([], asks(want(allocationMode="Some")), "request r0: unsupported count mode Some"),
    "no count": ([], asks(want(0)), "the count must be greater than zero"),
    "too many": ([make_slice("a", devices(40))], asks(want(33)), "33 exceeds the claim limit of 32"),
    "all of half a pool": ([make_slice("a", devices(1), slices=2)], asks(want("All")), "being updated"),
    "all, with a constraint": ([make_slice("a", NUMA)], asks(want("All"), match="numa"), "claim constraint"),
    "a name twice": (
        [make_slice("a", devices(1), name=name, pool="p", slices=2) for name in "xy"],
        asks(want()),
        "pool p is invalid: duplicate device name d0",
    ),
    "binding conditions": (
        [make_slice("a", devices(1, fields={"bindingConditions": ["ready"]}))],
        asks(want()),
        "bindingConditions, which this scheduler does not support",
    ),
    "counters that nobody declares": ([make_slice("a", devices(1, draws={"x": 1}))], asks(want()), NOTHING),
    "a bad class": (
        [make_slice("a", NUMA), make_class("gpu", "device.nope")],
        asks(want()),
        "class gpu: selector #0: CEL runtime error: no such key: nope",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal(name):
    objects, spec, reason = REFUSALS[name]
    assert reason in attempt(cluster(*objects), spec)


def test_only_the_newest_generation_counts():
    snapshot = cluster(make_slice("a", [device("old")], name="x", pool="p"))
    snapshot.put(make_claim("c"))
    snapshot.check_predicates(user("c"), "a")
    newer = make_slice("b", [device("new")], name="y", pool="p", generation=1)
    snapshot.put(newer)
    assert attempt(snapshot, asks(want())) == NOTHING
    snapshot.delete(newer)
    assert attempt(snapshot, asks(want())) == "old"


def in_zone(zone):
    requirement = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}
    return {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}


ONLY_A = allocated_on("a")["allocation"]["nodeSelector"]
SCOPES = {
    "every node": ({"allNodes": True}, {}, None, "d1"),
    "a zone": ({"nodeSelector": in_zone("east")}, {}, in_zone("east"), NOTHING),
    "bound to its node": ({"allNodes": True}, {"bindsToNode": True}, ONLY_A, "d1"),
    "a node for each device": ({"perDeviceNodeSelection": True}, {"nodeName": "a"}, ONLY_A, NOTHING),
}


@pytest.mark.parametrize("name", SCOPES)
def test_devices_beyond_one_node(name):
    of_slice, of_device, selector, on_b = SCOPES[name]
    snapshot = cluster(make_slice(None, devices(2, fields=of_device), name="net", **of_slice))
    assert attempt(snapshot, asks(want())) == "d0"
    assert allocation(snapshot).get("nodeSelector") == selector
    assert attempt(snapshot, asks(want()), "second", "b") == on_b


def test_a_relabelled_node_reaches_other_devices():
    snapshot = cluster(make_slice(None, devices(1), name="net", nodeSelector=in_zone("east")))
    assert attempt(snapshot, asks(want()), node="b") == NOTHING
    snapshot.put(make_node("b", zone="east"))
    assert attempt(snapshot, asks(want()), node="b") == "d0"


def test_counters_are_drawn_on_from_other_nodes():
    listed = [device(node, draws={"x": 1}, fields={"nodeName": node}) for node in "ab"]
    fields = {"perDeviceNodeSelection": True, "sharedCounters": counters({"x": 1})}
    snapshot = cluster(make_slice(None, listed, name="rack", **fields))
    assert [attempt(snapshot, asks(want()), node, node) for node in "ab"] == ["a", NOTHING]


def test_a_shared_partition_draws_its_counters_once():
    listed = devices(2, {"memory": 10}, shared=True, draws={"x": 1})
    snapshot = cluster(make_slice("a", listed, sharedCounters=counters({"x": 1})))
    assert [attempt(snapshot, share(5), name) for name in "xyz"] == ["d0=5", "d0=5", NOTHING]


def test_a_changed_class_is_obeyed():
    snapshot = cluster(make_slice("a", NUMA))
    assert attempt(snapshot, asks(want())) == "d0"
    snapshot.put(make_class("gpu", "false"))
    assert attempt(snapshot, asks(want()), "second") == NOTHING


def test_configuration_is_passed_on():
    of_class = {"opaque": opaque("class")["opaque"]}
    snapshot = cluster(make_slice("a", devices(1)), make_class(config=[of_class]))
    attempt(snapshot, CASES["configuration follows the chosen option"][2][0][0])
    config = allocation(snapshot)["devices"]["config"]
    assert [(each["source"], each["opaque"]["parameters"]["text"]) for each in config] == [
        ("FromClass", "class"),
        ("FromClaim", "a"),
        ("FromClaim", "c"),
    ]
    assert config[0]["requests"] == ["r0/s1"]


def test_results_carry_the_tolerations_that_eviction_reads():
    snapshot = cluster(make_slice("a", devices(1, taint="ecc")))
    attempt(snapshot, asks(want(tolerate="ecc")))
    assert allocation(snapshot)["devices"]["results"][0]["tolerations"] == [
        {"key": "ecc", "operator": "Exists"}
    ]


def limited(timeout_s):
    return Profile.default().with_plugin("DynamicResources", {"filter_timeout_s": timeout_s})


@pytest.mark.parametrize(
    "spec",
    [asks(want(32)), asks(want(16), want(16)), asks(want(16), match="side"), asks(*[want()] * 32)],
    ids=["one request", "two", "matching", "many"],
)
def test_symmetric_choices_are_skipped(spec):
    listed = [device(f"d{n}", uuid=str(n), side=n % 3) for n in range(31)]
    assert attempt(cluster(make_slice("a", listed), profile=limited(20)), spec) == NOTHING


def test_a_hard_node_times_out_and_an_easy_one_is_still_found():
    hard = [device(f"d{n}", {"memory": n + 1}) for n in range(31)]
    snapshot = cluster(make_slice("a", hard), make_slice("b", devices(32)), profile=limited(0.01))
    assert attempt(snapshot, asks(want(16), want(16))) == "timed out trying to allocate devices"
    assert snapshot.schedule_pod_on_any_node_matching(user("c")) == "b"


def first_by_brute_force(listed, used, requests, match, total):
    """Every sequence of devices in order, judged only when whole."""
    slots = [(kind, amount) for count, kind, amount in requests for _ in range(count)]
    for choice in itertools.product(range(len(listed)), repeat=len(slots)):
        taken = [*used, *((index, amount) for index, (_, amount) in zip(choice, slots, strict=True))]
        amounts = {index: [a for i, a in taken if i == index] for index, _ in taken}
        if (
            all(kind in (None, listed[index]["kind"]) for index, (kind, _) in zip(choice, slots, strict=True))
            and all(sum(a) <= 4 and (listed[i]["shared"] or len(a) == 1) for i, a in amounts.items())
            and sum(listed[index]["draws"] for index in amounts) <= total
            and not (match and len({listed[index]["side"] for index in choice}) > 1)
        ):
            return taken[len(used) :]
    return None


@pytest.mark.parametrize("seed", range(120))
def test_the_first_solution_is_that_of_a_plain_search(seed):
    pick = random.Random(seed).choice
    draws = pick([[0], [0, 1, 2]])
    rows = [
        {"kind": pick([0, 1]), "side": pick([0, 1]), "shared": pick([False, True]), "draws": pick(draws)}
        for _ in range(5)
    ]
    listed = [
        device(f"d{n}", {"memory": 4}, **{**row, "draws": {"x": row["draws"]} if row["draws"] else None})
        for n, row in enumerate(rows)
    ]
    snapshot, used = cluster(make_slice("a", listed, sharedCounters=counters({"x": 3}))), []
    for turn in range(4):
        requests = [(pick([1, 2]), pick([None, 0, 1]), pick([1, 2, 3])) for _ in range(pick([1, 2]))]
        match = pick([None, None, "side"])
        wants = [
            want(n, None if k is None else f"gpu.kind == {k}", share={"memory": a}) for n, k, a in requests
        ]
        found = first_by_brute_force(rows, used, requests, match, 3) or []
        expected = " ".join(f"d{index}" + f"={amount}" * rows[index]["shared"] for index, amount in found)
        assert attempt(snapshot, asks(*wants, match=match), f"c{turn}") == (expected or NOTHING)
        used += found


def test_answers_stay_right_when_old_sites_are_dropped(monkeypatch):
    monkeypatch.setattr("hostler_plugins.dynamic_resources.inventory._SPARE_SITES", 0)
    snapshot = cluster(*(make_slice(node, devices(1, {"memory": 20}, shared=True)) for node in "ab"))
    for number in range(41):
        snapshot.put(make_claim(f"c{number}", share(1)))
    for number in range(40):
        snapshot.schedule_pod_on_any_node_matching(user(f"c{number}"))
    with pytest.raises(NoNodePassed, match=f"2 {NOTHING}"):
        snapshot.schedule_pod_on_any_node_matching(user("c40"))


def advised(order):
    class Adviser(Plugin):
        def order_devices(self, pod, node, request, candidates):
            return order(candidates)

    listed = devices(3, {"memory": 100}, shared=True)
    used = allocated_on("a", "d1", shareID="x", consumedCapacity={"memory": 70})
    objects = make_slice("a", listed), make_claim("old", status=used)
    return cluster(*objects, profile=Profile.default().with_plugin(Adviser))


def test_a_plugin_orders_the_devices_that_have_room():
    seen = []

    def fullest_first(candidates):
        seen.append([(c.device.name, c.left["memory"].value, c.takes["memory"].value) for c in candidates])
        return sorted(candidates, key=lambda candidate: candidate.left["memory"])

    snapshot = advised(fullest_first)
    assert [attempt(snapshot, share(20), name) for name in "xy"] == ["d1=20", "d0=20"]
    assert seen == [[("d0", 100, 20), ("d1", 30, 20), ("d2", 100, 20)], [("d0", 100, 20), ("d2", 100, 20)]]


def test_devices_that_a_plugin_leaves_out_come_last():
    assert attempt(advised(lambda candidates: candidates[-1:]), share(90, 2)) == "d2=90 d0=90"


@pytest.mark.parametrize("order", [lambda _: None, lambda _: ["d0"], lambda candidates: candidates * 2])
def test_a_plugin_that_returns_something_else_is_named(order):
    with pytest.raises(PluginError, match=r"Adviser\.order_devices must return its candidates"):
        attempt(advised(order), share(1))


@pytest.mark.parametrize("name", TAINT_RULES)
def test_a_taint_rule_comes_and_goes(name):
    selector, first = TAINT_RULES[name]
    rule, snapshot = make_taint_rule("rule", pool="a", **selector), cluster(make_slice("a", NUMA))

    def probe(**fields):
        with snapshot.forked():
            return attempt(snapshot, asks(want(**fields)))

    assert probe() == "d0"
    snapshot.put(rule)
    assert (probe(), probe(tolerate="repair")) == (first or NOTHING, "d0")
    snapshot.delete(rule)
    assert probe() == "d0"


def test_without_the_cel_library_no_selector_is_ignored(monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    selectors._environment.cache_clear()
    selectors.compiled.cache_clear()
    snapshot = cluster(make_slice("a", devices(2)), make_class("any", expression=""))
    assert "need the package cel-expr-python" in attempt(snapshot, asks(want()), "selective")
    assert attempt(snapshot, asks(want(deviceClassName="any")), "first") == "d0"
    snapshot.put(make_taint_rule("rule", deviceClassName="gpu"))
    assert attempt(snapshot, asks(want(deviceClassName="any")), "second") == NOTHING
