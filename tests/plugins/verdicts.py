"""One plugin's answers for one pod, the same from its array form and its per-node form."""

from hostler import CycleState, PodInfo, Profile, Settings, SnapshotStore
from hostler.engine.drivers import SyncDriver, finish
from hostler.engine.engine import Engine


def _examine(plugin, pod, objects, args, settings):
    profile = Profile().with_plugin(plugin, args)
    engine = Engine(profile, SnapshotStore(objects), SyncDriver(), settings)
    outcome, by_plugin, _ = finish(engine.examine(PodInfo(pod), CycleState()))
    reasons = [
        list(found[1].reasons) if (found := outcome.rejection(n.name)) else [] for n in engine.store.nodes
    ]
    return reasons, by_plugin[plugin].tolist() if plugin in by_plugin else None


def examine(plugin, pod, objects, args=None, version=""):
    """Each node's reasons, and the scores of those that pass. Uncached, a few nodes get the per-node form."""
    answers = _examine(plugin, pod, objects, args, Settings(kubernetes_version=version))
    assert answers == _examine(plugin, pod, objects, args, Settings(kubernetes_version=version, cache=False))
    return answers


def container(name="main", ports=(), restart_policy="", image="", **requests):
    return {
        "name": name,
        "image": image,
        "ports": list(ports),
        "restartPolicy": restart_policy,
        "resources": {"requests": requests},
    }
