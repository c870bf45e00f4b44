"""A realistic mix: up to 1,000 Deployments of unlike sizes and constraints, on unlike nodes."""

import itertools
import random
from collections.abc import Iterator

from msgspec.structs import replace

from hostler.load import constraints
from hostler.load.stream import ZONES, Blueprint, Step, Stream, node, room
from hostler.objects import (
    HOSTNAME_LABEL,
    ZONE_LABEL,
    Document,
    LabelSelector,
    Node,
    Object,
    ObjectMeta,
    OwnerReference,
    Pod,
    PodSpec,
    PodTemplateSpec,
    ReplicaSet,
    ReplicasSpec,
    Taint,
)

_DEPLOYMENT_LIMIT = 1000
_MEAN_REPLICAS = 20
_GPU = "nvidia.com/gpu"
_POOLS = {  # share in 20 nodes, room, and the effect of the pool's taint
    "general": (8, room({"cpu": "16", "memory": "64Gi"}), ""),
    "large": (5, room({"cpu": "32", "memory": "128Gi"}), ""),
    "memory": (2, room({"cpu": "16", "memory": "128Gi"}), ""),
    "spot": (2, room({"cpu": "8", "memory": "32Gi"}), "PreferNoSchedule"),
    "batch": (2, room({"cpu": "64", "memory": "256Gi"}), "NoSchedule"),
    "gpu": (1, room({"cpu": "32", "memory": "256Gi", _GPU: "8"}), "NoSchedule"),
}
_SIZES = [("50m", "128Mi"), ("100m", "256Mi"), ("250m", "512Mi"), ("500m", "1Gi"), ("1", "4Gi"), ("2", "8Gi")]


def deployments(plan: Blueprint) -> Stream:
    """Each has a ReplicaSet, and most a Service. Their pods come shuffled, and a few have many."""
    rng = plan.random("deployments")
    count = min(max(1, plan.pod_count // _MEAN_REPLICAS), _DEPLOYMENT_LIMIT)
    apps = [f"app-{index}" for index in range(count)]
    sets = [_replica_set(plan, app, rng.choice(apps), rng) for app in apps]
    setup: list[Object] = [*sets, *(plan.service(app) for app in apps if rng.random() < 0.8)]
    first_pods = [_replica(each, index) for index, each in enumerate(sets)]
    popularity = list(itertools.accumulate(rank**-0.5 for rank in range(1, count + 1)))

    def steps() -> Iterator[Step]:
        order = plan.random("order")
        for index in range(plan.pod_count):
            (pod,) = order.choices(first_pods, cum_weights=popularity)
            yield Step(Pod(replace(pod.metadata, name=f"{pod.name}-{index}"), pod.spec))

    return Stream(_nodes(plan.node_count), setup, steps)


def _nodes(count: int) -> list[Node]:
    # A pool's first node comes before any pool's second, so a small cluster has them all.
    turns = [pool for turn in range(20) for pool, (share, _, _) in _POOLS.items() if turn < share]
    nodes = []
    for index, pool in zip(range(count), itertools.cycle(turns)):
        _, status, effect = _POOLS[pool]
        nodes.append(node(index, status, {"pool": pool}, (Taint("pool", effect, pool),) if effect else ()))
    return nodes


def _replica_set(plan: Blueprint, app: str, other_app: str, rng: random.Random) -> ReplicaSet:
    revision = f"{rng.getrandbits(32):08x}"
    labels = {"app": app, "pod-template-hash": revision}
    template = PodTemplateSpec(ObjectMeta(labels=labels), _spec(plan, app, other_app, rng))
    # It wants no replicas, so that nothing but the stream makes its pods.
    return ReplicaSet(
        plan.meta(f"{app}-{revision}", labels), ReplicasSpec(0, LabelSelector(labels), template)
    )


def _replica(owner: ReplicaSet, index: int) -> Pod:
    uid = f"00000000-0000-4000-8000-{index:012x}"
    reference = OwnerReference("ReplicaSet", owner.name, owner.api_version, uid, controller=True)
    return Pod(replace(owner.metadata, owner_references=(reference,)), owner.spec.template.spec)


def _spec(plan: Blueprint, app: str, other_app: str, rng: random.Random) -> PodSpec:
    def tolerating(pool: str) -> Document:
        return {"tolerations": [{"key": "pool", "value": pool}]}

    percent_and_fields: list[tuple[int, Document]] = [
        (35, {}),
        (10, constraints.zone_spread(app, hard=True)),
        (10, constraints.zone_spread(app, hard=False)),
        (7, constraints.apart_from(app, HOSTNAME_LABEL, hard=True)),
        (12, constraints.apart_from(app, HOSTNAME_LABEL, hard=False)),
        (4, constraints.preferably_near(other_app, ZONE_LABEL)),
        (5, constraints.on_nodes(ZONE_LABEL, rng.sample(ZONES, 2), hard=True)),
        (6, constraints.on_nodes("pool", ["spot"], hard=False) | tolerating("spot")),
        (4, {"nodeSelector": {"pool": "memory"}}),
        (5, {"nodeSelector": {"pool": "batch"}} | tolerating("batch")),
        (2, {"limits": {_GPU: "1"}} | tolerating("gpu")),
    ]
    percents, choices = zip(*percent_and_fields, strict=True)
    return plan.spec(*rng.choice(_SIZES), **rng.choices(choices, percents)[0])
