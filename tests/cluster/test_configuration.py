"""A KubeSchedulerConfiguration means to Hostler what it means to the real kube-scheduler."""

import json
import random
import re
import ssl
import tempfile
from base64 import b64encode

import anyio
import pytest

from hostler import CycleState, PodInfo, Profile, Scheduler, Settings, SnapshotStore, load_config
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.testing import make_node, make_pod
from tests.cluster.control_plane import binary, wait_until
from tests.plugins.extender.server import Extender

HEAD = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
FILTERS = ["NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodeResourcesFit"]
SCORERS = [*FILTERS[1:], "NodeResourcesBalancedAllocation", "ImageLocality"]
IMAGES = {"app:1": 900 << 20}


def loaded(plane, config):
    path = plane.directory / "for-hostler.json"
    path.write_text(json.dumps(HEAD | config))
    return load_config(path)


def random_plugins(chance):
    def plugin_set(names, always=()):
        enabled = [*chance.sample(names, chance.randint(0, 3)), *always]
        disabled = chance.sample([*names, "*"], chance.randint(0, 2))
        return {
            "enabled": [{"name": name, "weight": chance.choice([0, 2, 7])} for name in enabled],
            "disabled": [{"name": name} for name in disabled],
        }

    return {
        "multiPoint": plugin_set([FILTERS[0], *SCORERS], ["PrioritySort", "DefaultBinder"]),
        "preFilter": {"enabled": [{"name": name} for name in FILTERS[2:]]},
        "preScore": {"enabled": [{"name": name} for name in SCORERS[:-1]]},
        "filter": plugin_set(FILTERS),
        "score": plugin_set(SCORERS),
    }


async def test_random_merges_give_the_same_first_filter_and_scores(fresh_control_plane):
    plane, chance = fresh_control_plane, random.Random(1)
    config = {"profiles": [{"schedulerName": f"s{i}", "plugins": random_plugins(chance)} for i in range(60)]}
    nodes = [make_node(name, cpu=9000, memory="9000Gi", pods=999, zone="z", images=IMAGES) for name in "ab"]
    nodes.append(make_node("all-wrong", cpu=0, taints=["x"], unschedulable=True))
    preference = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": "no", "operator": "DoesNotExist"}]},
    }
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}
    engines = Engines(loaded(plane, config).profiles, SnapshotStore(nodes), AsyncDriver(), Settings())
    plane.create(nodes)
    log = plane.start_scheduler(config, verbosity=10).log
    for engine in engines:
        name = engine.profile.name
        fitting = make_pod(name, cpu="1m", memory="1Mi", affinity=affinity, scheduler_name=name)
        # Some profiles bind it. It must then change no score, as the scheduler may hear late that it went.
        unscored = {"ephemeral-storage": "1Gi"}
        hopeless = make_pod(f"{name}-x", requests=unscored, node_selector={"no": "node"}, scheduler_name=name)
        plane.create([fitting, hopeless])
        wait_until(lambda: state_of(plane, fitting))  # noqa: B023
        scored = re.findall(rf'pod="default/{name}" plugin="(\w+)" node="a" score=(\d+)', log.read_text())
        _, scores, _ = await engine.examine(PodInfo(fitting), CycleState())
        assert [(p, int(s[0])) for p, s in scores.items() if s[0]] == [
            (p, int(s)) for p, s in scored if s != "0"
        ]
        outcome, _, _ = await engine.examine(PodInfo(hopeless), CycleState())
        theirs = wait_until(lambda: state_of(plane, hopeless))  # noqa: B023
        assert theirs.startswith("bound" if len(outcome.passed()) else outcome.message)
        plane.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})


def state_of(plane, pod):
    """``bound``, why not, or None before the first attempt."""
    found = plane.request("GET", f"/api/v1/namespaces/default/pods/{pod.name}")
    conditions = found["status"].get("conditions", [{}])
    return "bound" if found["spec"].get("nodeName") else conditions[0].get("message")


def without_versions(data):
    """What two runs can share: they differ in when they saw each object."""
    if isinstance(data, dict):
        return {k: without_versions(v) for k, v in data.items() if k not in ("resourceVersion", "conditions")}
    return [without_versions(item) for item in data] if isinstance(data, list) else data


def is_part_of(ours, theirs):
    if isinstance(ours, dict):
        return isinstance(theirs, dict) and all(
            k in theirs and is_part_of(v, theirs[k]) for k, v in ours.items()
        )
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(any(is_part_of(a, b) for b in theirs) for a in ours)
    return ours == theirs


@pytest.mark.parametrize("cache", [False, True])
async def test_an_extender_gets_the_same_requests(fresh_control_plane, cache, monkeypatch):
    """It demands a client certificate, no temporary file can be made, and its verbs have moved."""
    plane, seen = fresh_control_plane, []
    tls, ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), plane.ca.issue_cert("scheduler.test")
    plane.ca.issue_cert("127.0.0.1").configure_cert(tls)
    plane.ca.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    pems = {"caData": plane.ca.cert_pem, "certData": ours.cert_chain_pems[0], "keyData": ours.private_key_pem}
    tls_config = {field: b64encode(pem.bytes()).decode() for field, pem in pems.items()}
    monkeypatch.setattr(tempfile, "tempdir", str(plane.directory / "missing"))
    plane.request(
        "POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": "high"}, "value": 9}
    )
    plane.create([make_node("a"), make_node("b"), make_pod("low", cpu=3, node_name="a")])
    plane.create([make_pod("small", cpu=1), make_pod("low-too", cpu=3, node_name="b")])
    plane.create([make_pod("large", cpu=4, priority_class_name="high")])
    answers = {
        "filter": lambda request: request,
        "prioritize": [{"Host": "b", "Score": 10}],
        "preempt": {},
        "bind": {"Error": "not now"},
    }
    for real in True, False:
        with Extender(tls, **answers, **{f"old-{verb}": (307, verb) for verb in answers}) as extender:
            entry = {"urlPrefix": extender.url, "weight": 1, "nodeCacheCapable": cache}
            entry |= {"enableHTTPS": True, "tlsConfig": tls_config}
            config = {"extenders": [entry | {f"{verb}Verb": f"old-{verb}" for verb in answers}]}

            def has_all(extender=extender):
                return dict(extender.requests).keys() >= answers.keys()

            if real:
                program = plane.start_scheduler(config)
                wait_until(has_all)
                program.stop()
            else:
                async with (
                    KubernetesCluster.connect(plane.kubeconfig) as cluster,
                    Scheduler(cluster, loaded(plane, config).profiles),
                ):
                    await anyio.to_thread.run_sync(wait_until, has_all)
            seen.append(without_versions(dict(extender.requests)))
    theirs, ours = seen
    for verb in answers:
        assert ours[verb].keys() == theirs[verb].keys()
        assert is_part_of(ours[verb], theirs[verb]), (ours[verb], theirs[verb])


def test_kube_schedulers_own_defaults_are_the_default_profile(control_plane):
    path = control_plane.directory / "written.yaml"
    flags = [f"--kubeconfig={control_plane.kubeconfig}", "--secure-port=0", f"--write-config-to={path}"]
    assert control_plane.run([binary("kube-scheduler"), *flags]).wait(60) == 0
    (profile,) = load_config(path).profiles
    # Hostler's limit on the search for devices covers all nodes, and has a default of its own.
    # The plugin does not score in this version, so the file gives it no weight.
    default = Profile.default(profile.name)
    assert profile == default.with_plugin("DynamicResources", {"filter_timeout_s": 10}, weight=1)
