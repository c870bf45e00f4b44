"""Clusters that teams share, in a line each."""

from collections import Counter
from contextlib import asynccontextmanager

import anyio

from hostler import EmbeddedCluster, Scheduler, load_config
from hostler.objects import ClusterQueue, Cohort, LocalQueue, Pod, ResourceFlavor, from_data
from hostler.testing import make_node, make_pod, schedule

GPU = "nvidia.com/gpu"
HOUR_S = 3600


def batch(**args):
    return load_config("batch").profiles[0].with_plugin("Queues", {"reserve_after_s": HOUR_S, **args})


def nodes(count, prefix="n", **fields):
    return [make_node(f"{prefix}{i}", cpu=64, allocatable={GPU: 8}, **fields) for i in range(count)]


def pods(team, count=1, gpus=1, *, name="p", limit_h=None, queue="main", labels=None, **fields):
    labels = {**({"kueue.x-k8s.io/queue-name": queue} if queue else {}), **(labels or {})}
    fields |= {"active_deadline_seconds": round(limit_h * HOUR_S)} if limit_h else {}
    return [
        make_pod(f"{name}{i}", namespace=team, requests={GPU: gpus}, labels=labels, **fields)
        for i in range(count)
    ]


def gang(team, count, gpus=8, *, name="g", size=None, annotations=None, **fields):
    declared = {"hostler/gang": name, "hostler/gang-min-member": str(size or count), **(annotations or {})}
    return pods(team, count, gpus, name=name, annotations=declared, **fields)


def made(kind, name, namespace=None, status=None, **spec):
    return from_data(
        kind, {"metadata": {"name": name, "namespace": namespace}, "spec": spec, "status": status}
    )


def flavor(name="any", **labels):
    return made(ResourceFlavor, name, nodeLabels=labels)


def _groups(quotas, limits):
    by_flavor = quotas if isinstance(quotas, dict) else {"any": quotas}
    flavors = [
        {"name": name, "resources": [{"name": GPU, "nominalQuota": quota, **limits}]}
        for name, quota in by_flavor.items()
    ]
    return [{"coveredResources": [GPU], "flavors": flavors}]


def kueue(team, quotas, cohort="all", *, borrow=None, lend=None, reclaim=None, within=None, **spec):
    """A ClusterQueue, and a LocalQueue for it in the namespace of the same name."""
    spec = {
        "namespaceSelector": {},
        "cohortName": cohort,
        "resourceGroups": _groups(quotas, {"borrowingLimit": borrow, "lendingLimit": lend}),
        "preemption": {"reclaimWithinCohort": reclaim, "withinClusterQueue": within},
        **spec,
    }
    return [made(ClusterQueue, team, **spec), made(LocalQueue, "main", team, clusterQueue=team)]


def cohort(name, parent=None, quota=0, *, borrow=None, lend=None, weight=1):
    groups = _groups(quota, {"borrowingLimit": borrow, "lendingLimit": lend})
    return made(Cohort, name, parentName=parent, resourceGroups=groups, fairSharing={"weight": weight})


def started(objects, **args):
    """How many pods of each team get a node."""
    decisions = schedule(objects, batch(**args))
    return dict(Counter(key.partition("/")[0] for key, each in decisions.items() if each.node_name))


def message(objects, key, **args):
    return schedule(objects, batch(**args))[key].message


class Live:
    """A cluster whose clock is the test's."""

    def __init__(self, objects, **args):
        self.cluster, self.profile = EmbeddedCluster(objects), batch(**args)

    @asynccontextmanager
    async def scheduling(self):
        async with Scheduler(self.cluster, [self.profile], every_pod=True) as self.scheduler:
            await self.wait(0)
            yield self

    async def wait(self, hours):
        await anyio.sleep(hours * HOUR_S + 2)

    async def add(self, objects):
        self.cluster.add(objects)
        await self.wait(0)

    async def end(self, *keys):
        for key in keys:
            await self.cluster.delete(Pod, key)
        await self.wait(0)

    def running(self):
        return {pod.key: pod.spec.node_name for pod in self.cluster.objects(Pod) if pod.spec.node_name}

    def message(self, key):
        return (
            next(pod for pod in self.cluster.objects(Pod) if pod.key == key)
            .status.condition("PodScheduled")
            .message
        )
