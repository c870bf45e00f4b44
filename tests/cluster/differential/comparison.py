"""What Hostler makes of the same probes, and where the two differ."""

import json
from collections import Counter
from dataclasses import asdict, replace

from hostler import CycleState, PodInfo, Settings, SnapshotStore
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines, Fit
from hostler.framework.config import load_config
from hostler.manifests import load
from hostler.objects import Pod
from hostler.snapshot.placement import Placement
from tests.cluster.differential.known import excuse, reworded
from tests.cluster.differential.oracle import Verdict


def save(folder, dump, profiles):
    """Write the files that ``hostler explain -f cluster.json --config config.json`` reads."""
    for item in dump:
        item.get("spec", {}).pop("schedulingGates", None)
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": dump}))
    (folder / "config.json").write_text(json.dumps({**config, "profiles": profiles}))


async def differences(folder, expected):
    """A line for each field of a probe's verdict that is not kube-scheduler's, and the known differences
    met."""
    objects = load([folder / "cluster.json"]).objects
    store, pods = SnapshotStore(objects), {obj.key: PodInfo(obj) for obj in objects if isinstance(obj, Pod)}
    engines = Engines(load_config(folder / "config.json").profiles, store, AsyncDriver(), Settings())
    for key in sorted(pods.keys() - expected.keys()):
        _nominate(store, pods[key])
    found, excused = [], Counter()
    for key, theirs in expected.items():
        _nominate(store, pod := pods[key])
        ours = await _verdict(engines.of(pod), pod)
        theirs = replace(theirs, message=reworded(theirs.message, ours.message, pod))
        if ours != theirs and (fault := excuse(pod, store, ours, theirs)):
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
