"""What a seed picks before the run starts: the cluster, the kinds of pods, the profile and the settings."""

from collections.abc import Iterator, Mapping
from random import Random
from typing import Any

from msgspec.structs import replace

from hostler.framework.plugin import Plugin
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import HOSTNAME_LABEL, KINDS, Document, Node, Object, Pod, PodSpec, from_data
from hostler.testing.builders import make_pod
from hostler.testing.random_cluster import random_pod

PluginChoice = str | type[Plugin] | tuple[str | type[Plugin], Mapping[str, Any]]
"""A plugin, alone or with its arguments."""

GANG, GANG_SIZE = "hostler/gang", "hostler/gang-min-member"

_DRIVER = "gpu.example.com"
_VOLUME_CLAIMS = {"shared": "ReadWriteOnce", "sole": "ReadWriteOncePod", "logs": "ReadWriteOnce"}


def pod_kinds(random: Random) -> list[Pod]:
    """A few pods to make replicas of. Some have a volume or devices."""
    kinds = []
    for _ in range(random.randint(3, 8)):
        pod, extra = random_pod(random, "pod"), PodSpec()
        if (draw := random.random()) < 0.15:
            source = {"claimName": random.choice(list(_VOLUME_CLAIMS))}
            extra = make_pod(volumes=[{"name": "data", "persistentVolumeClaim": source}]).spec
        elif draw < 0.35:
            field = random.choice(("resourceClaimTemplateName",) * 3 + ("resourceClaimName",))
            extra = make_pod(resource_claims=[{"name": "gpu", field: "gpus"}]).spec
        spec = replace(pod.spec, volumes=extra.volumes, resource_claims=extra.resource_claims)
        kinds.append(replace(pod, spec=spec))
    return kinds


def gang_member(random: Random, gang: str, size: int) -> Pod:
    annotations = {GANG: gang, GANG_SIZE: str(size)}
    return make_pod(cpu=random.choice((1, 2)), priority=random.choice((0, 100)), annotations=annotations)


def rival(node_name: str, port: int, priority: int) -> Pod:
    """Of the pods made with one port, only one can run. So any wrong belief about that one shows."""
    container = {"name": "main", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": port}]}
    return make_pod(
        containers=[container],
        node_selector={HOSTNAME_LABEL: node_name},
        tolerations=[{"key": "team", "operator": "Exists"}],
        priority=priority,
    )


def equipment(random: Random, nodes: list[Node]) -> Iterator[Object]:
    """Local volumes and devices on some of the nodes, and the claims that pods may name."""

    def make(kind: str, name: str, **fields: object) -> Object:
        metadata = {"name": name, "namespace": "default" if KINDS[kind].namespaced else ""}
        return from_data(KINDS[kind], {"metadata": metadata, **fields})

    local = {"storageClassName": "local"}
    yield make(
        "StorageClass",
        "local",
        provisioner="kubernetes.io/no-provisioner",
        volumeBindingMode="WaitForFirstConsumer",
    )
    for name, mode in _VOLUME_CLAIMS.items():
        spec = {**local, "accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        yield make("PersistentVolumeClaim", name, spec=spec)
    for number in range(random.randint(1, 3)):
        at = {"key": HOSTNAME_LABEL, "operator": "In", "values": [random.choice(nodes).name]}
        volume: Document = {
            "accessModes": ["ReadWriteOnce", "ReadWriteOncePod"],
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [at]}]}},
        }
        yield make("PersistentVolume", f"disk-{number}", spec=local | volume)
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": random.randint(1, 2)}}
    yield make("DeviceClass", "gpu")
    yield make("ResourceClaim", "gpus", spec={"devices": {"requests": [request]}})
    yield make("ResourceClaimTemplate", "gpus", spec={"spec": {"devices": {"requests": [request]}}})
    for node in random.sample(nodes, 2):
        devices = [{"name": f"gpu-{number}"} for number in range(random.randint(1, 4))]
        pool = {"driver": _DRIVER, "pool": {"name": node.name}, "nodeName": node.name, "devices": devices}
        yield make("ResourceSlice", node.name, spec=pool)


def random_profile(random: Random) -> Profile:
    strategy = {"type": random.choice(("LeastAllocated", "MostAllocated"))}
    profile = Profile.default().with_plugin("NodeResourcesFit", {"scoring_strategy": strategy})
    return profile.without("DefaultPreemption") if random.random() < 0.2 else profile


def random_settings(random: Random) -> Settings:
    return Settings(
        seed=random.randrange(100),
        cache=random.random() < 0.9,
        batch_size=random.choice((1, 4, 256)),
        mailbox_size=random.choice((1, 1, 64)),
        max_bindings=random.choice((1, 16)),
        max_waiting=random.choice((4, 4096)),
    )
