"""What Hostler makes of the same probes, and where the two differ."""

import json
from collections import Counter
from copy import deepcopy
from dataclasses import asdict, replace

from hostler import CycleState, Features, PodInfo, Settings, SnapshotStore
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines, Fit
from hostler.framework.config import load_config
from hostler.manifests import load
from hostler.objects import ObjectMeta, Pod
from hostler.snapshot.placement import Placement
from hostler.workloads.metadata import uid_for
from tests.cluster.differential.fixtures import LASTING
from tests.cluster.differential.known import excuse, reworded
from tests.cluster.differential.oracle import Verdict

FORMS = ["dump.json", "typed.json"]
"""The objects as the API server has completed them, and as it was sent them."""


def save(folder, dump, scenario, expected):
    """Write the files that ``hostler explain -f dump.json --config config.json`` reads."""
    for form, items in zip(FORMS, [dump, [*LASTING, *_typed(scenario.documents)]], strict=True):
        for item in items:
            item.get("spec", {}).pop("schedulingGates", None)
        (folder / form).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (folder / "config.json").write_text(json.dumps({**config, "profiles": scenario.profiles}))
    (folder / "expected.json").write_text(json.dumps({key: asdict(each) for key, each in expected.items()}))


def _typed(documents):
    """A claim names its owner by the UID that Hostler will give that pod."""
    for document in deepcopy(documents):
        metadata = document["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            owner.setdefault("uid", uid_for(Pod(ObjectMeta(owner["name"], namespace=metadata["namespace"]))))
        yield document


async def differences(path, expected, version):
    """A line for each field of a probe's verdict that is not kube-scheduler's, and the known differences
    met."""
    objects = load([path]).objects
    store, pods = (
        SnapshotStore(objects),
        {obj.key: PodInfo(obj).under(Features.of(version)) for obj in objects if isinstance(obj, Pod)},
    )
    settings = Settings(kubernetes_version=version)
    engines = Engines(load_config(path.with_name("config.json")).profiles, store, AsyncDriver(), settings)
    for key in sorted(pods.keys() - expected.keys()):
        _nominate(store, pods[key])
    found, excused = [], Counter()
    for key, theirs in expected.items():
        _nominate(store, pod := pods[key])
        ours = await _verdict(engines.of(pod), pod)
        theirs = replace(theirs, message=reworded(theirs.message, ours.message, pod))
        if ours != theirs and (fault := excuse(pod, engines.of(pod), ours, theirs)):
            excused[fault] += 1
        else:
            found += _differing(key, asdict(ours), asdict(theirs))
        store.release(pod.uid)
    return found, excused


def _nominate(store, pod):
    if node_name := pod.pod.status.nominated_node_name:
        store.place(Placement(pod, node_name, nominated=True))


def _differing(path, ours, theirs):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        keys = sorted(ours.keys() | theirs.keys())
        return [line for key in keys for line in _differing(f"{path} {key}", ours.get(key), theirs.get(key))]
    return [] if ours == theirs else [f"{path}:\n  hostler        {ours}\n  kube-scheduler {theirs}"]


async def _verdict(engine, pod):
    """It takes both ways through the engine: that of ``explain``, and that of scheduling."""
    outcome, scores, best = await engine.examine(pod, CycleState(dry_run=True))
    names = [node.name for node in outcome.passed()]
    fit = await engine.choose(pod, state := CycleState(dry_run=True))
    assert (fit.node_name if isinstance(fit, Fit) else None) == best, pod.key
    if not names:
        message, nomination = await engine.post_filter(pod, fit, state)
        message = message.removesuffix(fit.others[1].detail if fit.others else "").rstrip()
        if nomination and nomination.node_name:
            victims = sorted(victim.key for victim in nomination.victims)
            return Verdict(message=message, nominated=nomination.node_name, victims=victims)
        return Verdict(message=message)
    if len(names) == 1 or best == pod.pod.status.nominated_node_name:
        return Verdict([best])
    by_node = {
        name: {plugin: int(values[at]) for plugin, values in scores.items() if values[at]}
        for at, name in enumerate(names)
    }
    return Verdict(sorted(names), by_node)
