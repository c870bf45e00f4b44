"""What a seed picks before the run starts: the cluster, the kinds of pods, the profile and the settings."""

from collections.abc import Iterator, Mapping
from random import Random
from typing import Any

from msgspec.structs import replace

from hostler.framework.plugin import Plugin
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import (
    HOSTNAME_LABEL,
    DeviceClass,
    Document,
    Node,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodSpec,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    StorageClass,
    from_data,
)
from hostler.testing.builders import make_pod
from hostler.testing.random_cluster import random_pod

PluginChoice = str | type[Plugin] | tuple[str | type[Plugin], Mapping[str, Any]]
"""A plugin, alone or with its arguments."""

GANG, GANG_SIZE = "hostler/gang", "hostler/gang-min-member"
PROVISIONED = "provisioned"
"""The storage class whose volumes are made on demand."""

_DRIVER = "gpu.example.com"
_VOLUME_CLAIMS = {
    "shared": ("local", "ReadWriteOnce"),
    "sole": ("local", "ReadWriteOncePod"),
    "logs": ("local", "ReadWriteOnce"),
    "made": (PROVISIONED, "ReadWriteOnce"),
}
_TOLERANT = [{"key": "team", "operator": "Exists"}]


def pod_kinds(random: Random) -> list[Pod]:
    """A few pods to make replicas of. Some have a volume or devices."""
    kinds = []
    for _ in range(random.randint(3, 8)):
        pod, extra = random_pod(random, "pod"), PodSpec()
        if (draw := random.random()) < 0.15:
            extra = volume_user(random.choice(list(_VOLUME_CLAIMS))).spec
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
    selector = {HOSTNAME_LABEL: node_name}
    return make_pod(
        containers=_listening([port]), node_selector=selector, tolerations=_TOLERANT, priority=priority
    )


def preemptor(node_names: list[str], ports: list[int]) -> Pod:
    """It needs all these ports, on any of these nodes."""
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _among(node_names)}}
    return make_pod(containers=_listening(ports), affinity=affinity, tolerations=_TOLERANT, priority=2000)


def _listening(ports: list[int]) -> list[Document]:
    opened = [{"containerPort": port, "hostPort": port} for port in ports]
    return [{"name": "main", "image": "app:1", "ports": opened}]


def _among(node_names: list[str]) -> Document:
    at = {"key": HOSTNAME_LABEL, "operator": "In", "values": node_names}
    return {"nodeSelectorTerms": [{"matchExpressions": [at]}]}


def volume_user(claim_name: str) -> Pod:
    return make_pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}])


def storage(name: str, node_name: str | None) -> list[Object]:
    """A claim, with a local volume of that name on the node. With no node, one is to be provisioned."""
    if node_name is None:
        return [_volume_claim(name, PROVISIONED, "ReadWriteOnce")]
    return [_volume_claim(name, "local", "ReadWriteOnce"), _local_volume(name, node_name)]


def _volume_claim(name: str, storage_class: str, mode: str) -> Object:
    size = {"requests": {"storage": "1Gi"}}
    spec = {"storageClassName": storage_class, "accessModes": [mode], "resources": size}
    return make_object(PersistentVolumeClaim, name, spec=spec)


def _local_volume(name: str, node_name: str) -> Object:
    spec = {
        "storageClassName": "local",
        "accessModes": ["ReadWriteOnce", "ReadWriteOncePod"],
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": _among([node_name])},
    }
    return make_object(PersistentVolume, name, spec=spec, status={"phase": "Available"})


def make_object(kind: type[Object], name: str, **fields: object) -> Object:
    metadata = {"name": name, "namespace": "default" if kind.namespaced else ""}
    return from_data(kind, {"metadata": metadata, **fields})


def equipment(random: Random, nodes: list[Node]) -> Iterator[Object]:
    """Local volumes and devices on some of the nodes, and the claims that pods may name."""
    for name, provisioner in ("local", "kubernetes.io/no-provisioner"), (PROVISIONED, "disk.example.com"):
        yield make_object(
            StorageClass, name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"
        )
    for name, (storage_class, mode) in _VOLUME_CLAIMS.items():
        yield _volume_claim(name, storage_class, mode)
    for number in range(random.randint(1, 3)):
        yield _local_volume(f"disk-{number}", random.choice(nodes).name)
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": random.randint(1, 2)}}
    yield make_object(DeviceClass, "gpu")
    yield make_object(ResourceClaim, "gpus", spec={"devices": {"requests": [request]}})
    yield make_object(ResourceClaimTemplate, "gpus", spec={"spec": {"devices": {"requests": [request]}}})
    for node in random.sample(nodes, 2):
        devices = [{"name": f"gpu-{number}"} for number in range(random.randint(1, 4))]
        pool = {"driver": _DRIVER, "pool": {"name": node.name}, "nodeName": node.name, "devices": devices}
        yield make_object(ResourceSlice, node.name, spec=pool)


def random_profile(random: Random) -> Profile:
    strategy = {"type": random.choice(("LeastAllocated", "MostAllocated"))}
    profile = Profile.default().with_plugin("NodeResourcesFit", {"scoring_strategy": strategy})
    return profile.without("DefaultPreemption") if random.random() < 0.2 else profile


def random_settings(random: Random) -> Settings:
    return Settings(
        seed=random.randrange(100),
        kubernetes_version=random.choice(("1.34", "1.36")),
        cache=random.random() < 0.9,
        batch_size=random.choice((1, 4, 256)),
        mailbox_size=random.choice((1, 1, 64)),
        max_bindings=random.choice((1, 16)),
        max_waiting=random.choice((4, 4096)),
    )
