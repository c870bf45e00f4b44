import socket
import ssl
import threading

import pytest
import trustme
from msgspec.structs import replace

from hostler import EmbeddedCluster, Profile, Scheduler
from hostler.framework.profile import PluginUse
from hostler.objects import Pod
from hostler.testing import make_node, make_pod, schedule
from hostler_plugins.extender.endpoint import Endpoint, ExtenderError, NotSent, Tls
from tests.plugins.extender.server import Extender

NODES = [*map(make_node, "abc"), make_node("tainted", taints=["x"])]


def profile_of(*extenders, **args):
    """The default profile after these extenders, each with the verbs that it has answers for."""
    uses = []
    for position, extender in enumerate(extenders):
        verbs = {f"{verb}_verb": verb for verb in extender.answers}
        use = PluginUse.of("HTTPExtender", {"url_prefix": extender.url, **verbs, **args})
        uses.append(replace(use, name=f"Extender{position}"))
    return Profile(plugins=(*uses, *Profile.default().plugins))


def decide(*extenders, objects=NODES, pod=None, **args):
    return schedule([*objects, pod or make_pod()], profile_of(*extenders, **args))["default/pod"]


PASSING_B = {
    "objects": (False, {"Nodes": {"items": [{"metadata": {"name": "b"}}]}, "NodeNames": ["a"]}),
    "names": (True, {"NodeNames": ["b"], "Nodes": None, "FailedNodes": None, "Error": ""}),
    "lower case": (True, {"nodenames": ["b"], "failedNodes": {"a": "no"}}),
    "objects though it has a cache": (True, {"nodes": {"items": [{"metadata": {"name": "b"}}]}}),
}


@pytest.mark.parametrize(("cache", "answer"), PASSING_B.values(), ids=PASSING_B)
def test_it_filters_the_nodes_that_are_left(cache, answer):
    with Extender(filter=answer) as extender:
        assert decide(extender, node_cache_capable=cache).node_name == "b"
    ((_, request),) = extender.requests
    asked = (
        request["NodeNames"] if cache else [node["metadata"]["name"] for node in request["Nodes"]["items"]]
    )
    assert (asked, request["Pod"]["metadata"]["name"]) == (["a", "b", "c"], "pod")


def test_its_reasons_reach_the_message():
    answer = {"FailedNodes": {"a": "busy", "b": "busy"}, "FailedAndUnresolvableNodes": {"b": "never"}}
    with Extender(filter=answer) as extender:
        assert decide(extender, objects=NODES[:3]).message.startswith(
            "0/3 nodes are available: 1 busy, 1 never, 1 node(s) were rejected by an extender."
        )


def test_wordings_are_bounded():
    nodes = [make_node(f"n{i}") for i in range(100)]
    with Extender(filter={"FailedNodes": {node.name: f"not {node.name}" for node in nodes}}) as extender:
        assert "70 node(s) were rejected by an extender" in decide(extender, objects=nodes).message


def test_extenders_run_side_by_side():
    both_asked = threading.Barrier(2, timeout=3)

    def passing(*names):
        return lambda request: {"NodeNames": names, "arrived": both_asked.wait()}

    with Extender(filter=passing("a", "b")) as first, Extender(filter=passing("b", "c")) as second:
        assert decide(first, second, node_cache_capable=True).node_name == "b"


@pytest.mark.parametrize("winner", "abc")
@pytest.mark.parametrize(("best", "others"), [(1, 0), (90, 80), (5, -5)])
def test_it_scores(winner, best, others):
    answer = [{"Host": name, "Score": best if name == winner else others} for name in "abc"]
    with Extender(prioritize=answer) as extender:
        assert decide(extender).node_name == winner


def test_a_failed_score_counts_as_zero():
    with Extender(prioritize=500) as extender:
        assert decide(extender).node_name


FAILURES = {
    "status": (503, "HTTP status 503"),
    "its own error": ({"Error": "out of order"}, "out of order"),
    "not JSON": (b"<html>", "JSON is malformed"),
    "wrong shape": ({"NodeNames": "a"}, "its answer is malformed"),
    "unknown node": ({"NodeNames": ["tainted"]}, "which it was not asked about"),
    "silence": (None, "no answer within 0.1 s"),
}


@pytest.mark.parametrize(("answer", "message"), FAILURES.values(), ids=FAILURES)
def test_a_failure_stops_the_pod_unless_ignorable(answer, message):
    args = {"node_cache_capable": True, "timeout_s": 5 if answer else 0.1}
    with Extender(filter=answer or (lambda request: extender.closing.wait())) as extender:
        failed = decide(extender, **args)
        assert decide(extender, ignorable=True, **args).node_name
    assert not failed.node_name
    assert message in failed.message


def test_an_extender_that_is_down():
    with Extender(filter={}) as extender, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert (
            "cannot connect"
            in decide(extender, url_prefix=f"http://127.0.0.1:{deaf.getsockname()[1]}").message
        )


@pytest.mark.parametrize(("requests", "asked"), [({}, False), ({"a.io/x": 1}, True)])
def test_only_pods_with_a_managed_resource_are_sent(requests, asked):
    nodes, pod = [make_node(allocatable={"a.io/x": 1})], make_pod(requests=requests)
    with Extender(filter={}) as extender:
        decision = decide(extender, objects=nodes, pod=pod, managed_resources=["a.io/x"])
    assert bool(extender.requests) == (not decision.node_name) == asked


FULL = [
    *map(make_node, "ab"),
    make_pod("cheap", cpu=4, node_name="a", priority=1, metadata={"uid": "cheap"}),
    make_pod("dear", cpu=4, node_name="b", priority=2, metadata={"uid": "dear"}),
]
VETTING = {
    "another node": ({"b": {"Pods": [{"UID": "dear"}]}}, False, "b"),
    "no node": (None, False, ""),
    "a pod that is elsewhere": ({"b": {"Pods": [{"UID": "cheap"}]}}, False, ""),
    "the same, ignorable": ({"b": {"Pods": [{"UID": "cheap"}]}}, True, "a"),
}


@pytest.mark.parametrize(("kept", "ignorable", "node"), VETTING.values(), ids=VETTING)
def test_it_vets_preemption_and_is_not_asked_to_filter_trials(kept, ignorable, node):
    answers = {"preempt": {"NodeNameToMetaVictims": kept}, "filter": lambda request: request}
    with Extender(**answers) as extender:
        pod = make_pod(cpu=4, priority=9)
        decision = decide(extender, objects=FULL, pod=pod, node_cache_capable=True, ignorable=ignorable)
    verb, request = extender.requests[0]
    assert (decision.node_name, verb) == (node, "preempt")
    assert request["NodeNameToMetaVictims"]["a"] == {"Pods": [{"UID": "cheap"}], "NumPDBViolations": 0}


def test_it_never_binds_for_a_simulated_cluster():
    with Extender(bind={}) as extender:
        assert decide(extender).node_name
    assert extender.requests == []


class Remote:
    """The embedded cluster, passing for a real one."""

    def __init__(self, cluster):
        self._cluster = cluster

    def __getattr__(self, name):
        return getattr(self._cluster, name)


@pytest.mark.parametrize(
    ("error", "binds", "node", "message"),
    [("", True, "a", ""), ("no GPU", False, "", "no GPU"), ("", False, "", "returned without binding")],
)
async def test_it_binds_in_place_of_the_default_binder(error, binds, node, message):
    cluster, decisions = EmbeddedCluster([NODES[0], make_pod(metadata={"uid": "u"})]), []
    remote = Remote(cluster)

    async def get(kind, key):
        if binds and extender.requests:
            await cluster.bind(await cluster.get(kind, key), "a")
        return await cluster.get(kind, key)

    remote.get = get
    with Extender(bind={"Error": error}) as extender:
        scheduler = Scheduler(remote, [profile_of(extender)], every_pod=True)
        async with scheduler:
            async for decision in scheduler.decisions():
                decisions.append(decision)
                break
    binding = {"PodName": "pod", "PodNamespace": "default", "PodUID": "u", "Node": "a"}
    assert extender.requests[0] == ("bind", binding)
    assert decisions[0].node_name == cluster.objects(Pod)[0].spec.node_name == node
    assert message in decisions[0].message


async def test_a_deposed_leader_does_not_bind_through_it():
    cluster = Remote(EmbeddedCluster([NODES[0], make_pod()]))
    cluster.may_write = lambda: False
    with Extender(bind={}) as extender:
        scheduler = Scheduler(cluster, [profile_of(extender)], every_pod=True)
        decisions = scheduler.decisions()
        async with scheduler:
            decision = await anext(aiter(decisions))
    assert "writing to the cluster is not allowed" in decision.message
    assert extender.requests == []


async def test_its_connections_end_with_its_profile():
    cluster = EmbeddedCluster([*NODES, make_pod()])
    with Extender(keep_alive=True, filter=lambda request: request) as extender:
        scheduler = Scheduler(cluster, [profile_of(extender)], every_pod=True)
        decisions = aiter(scheduler.decisions())
        async with scheduler:
            await anext(decisions)
            assert not extender.hung_up.acquire(blocking=False)
            await scheduler.reload([profile_of(extender)])
            assert extender.hung_up.acquire(timeout=5)
            cluster.add([make_pod("next")])
            await anext(decisions)
        assert extender.hung_up.acquire(timeout=5)


def test_it_is_sent_what_gpu_extenders_read():
    marked = {"annotations": {"a.io/devices": "GPU-0,10,32768"}, "labels": {"a.io/pool": "x"}}
    resources = {"limits": {"a.io/mem": "3k", "cpu": "1"}, "requests": {"a.io/mem": "3k", "cpu": "500m"}}
    main = {"name": "main", "resources": resources}
    node = make_node(allocatable={"a.io/mem": 4000})
    node = replace(node, metadata=replace(node.metadata, **marked))
    pod = make_pod(containers=[main], init_containers=[main | {"name": "first"}], metadata=marked)
    with Extender(filter=lambda request: request) as extender:
        assert decide(extender, objects=[node], pod=pod).node_name
    ((_, request),) = extender.requests
    sent_pod, (sent_node,) = request["Pod"], request["Nodes"]["items"]
    assert marked.items() <= sent_pod["metadata"].items()
    assert sent_pod["metadata"]["uid"]
    assert sent_pod["spec"]["containers"][0]["resources"] == resources
    assert sent_pod["spec"]["initContainers"][0]["resources"] == resources
    assert sent_node["metadata"]["annotations"] == marked["annotations"]
    assert sent_node["status"]["allocatable"]["a.io/mem"] == "4000"


def test_tls():
    authority, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("extender.test").configure_cert(server)
    authority.configure_trust(server)
    server.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("scheduler.test")
    identity = {"cert_data": client.cert_chain_pems[0].bytes(), "key_data": client.private_key_pem.bytes()}
    trust = {"ca_data": authority.cert_pem.bytes(), "server_name": "extender.test"}
    with Extender(server, filter=lambda request: request) as extender:
        assert decide(extender, tls=trust | identity).node_name
        assert decide(extender, tls={"insecure": True} | identity).node_name
        assert "CERTIFICATE_VERIFY_FAILED" in decide(extender, tls=identity).message
        assert not decide(extender, tls=trust).node_name


@pytest.mark.parametrize(("status", "keeps_body"), [(307, True), (308, True), (302, False)])
def test_it_follows_a_redirect(status, keeps_body):
    with (
        Extender(filter={"NodeNames": ["b"]}) as moved,
        Extender(filter=(status, f"{moved.url}filter")) as old,
    ):
        assert decide(old, node_cache_capable=True).node_name == "b"
    assert moved.requests == (old.requests if keeps_body else [("filter", None)])


def test_redirects_come_to_an_end():
    with Extender(filter=(307, "filter")) as extender:
        assert "stopped after 10 redirects" in decide(extender).message


async def test_a_request_that_was_redirected_counts_as_sent():
    with Extender(bind=(303, "done")) as extender, pytest.raises(ExtenderError) as raised:
        await Endpoint(extender.url, Tls(), 30).post("bind", {}, may_send=lambda: not extender.requests)
    assert not isinstance(raised.value, NotSent)
