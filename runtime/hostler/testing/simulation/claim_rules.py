"""The checker's rules for volumes and devices. Like `rules`, they share nothing with the plugins."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hostler.cluster.embedded import EmbeddedCluster
from hostler.objects import (
    SELECTED_NODE,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    ResourceClaim,
    ResourceSlice,
)
from hostler.testing.simulation.rules import accepts
from hostler.testing.simulation.scenario import PROVISIONED


def given_twice(cluster: EmbeddedCluster) -> Iterator[str]:
    devices = Counter(device for claim in cluster.objects(ResourceClaim) for device in _devices(claim))
    volumes = Counter(claim.spec.volume_name for claim in cluster.objects(PersistentVolumeClaim))
    yield from (f"device {pool}/{name} is given twice" for (pool, name), n in devices.items() if n > 1)
    yield from (f"volume {name} is given twice" for name, n in volumes.items() if name and n > 1)


def held(cluster: EmbeddedCluster, pod: Pod, node: Node, running: Sequence[Pod]) -> Iterator[str]:
    """What a pod that is being bound must already have."""
    yield from obtainable(cluster, pod, node, running)
    for volume_claim in _volume_claims(cluster, pod):
        if not volume_claim.spec.volume_name:
            yield f"claim {volume_claim.metadata.name} has no volume"
    for claim in _device_claims(cluster, pod):
        if claim and not (
            _devices(claim) and any(c.uid == pod.metadata.uid for c in claim.status.reserved_for)
        ):
            yield f"claim {claim.metadata.name} is not allocated and reserved for it"


def obtainable(cluster: EmbeddedCluster, pod: Pod, node: Node, running: Sequence[Pod]) -> Iterator[str]:
    """What the pod neither has nor could get on the node."""
    for volume_claim in _volume_claims(cluster, pod):
        name, volumes = volume_claim.metadata.name, cluster.objects(PersistentVolume)
        own = [each for each in volumes if each.spec.claim_ref and each.spec.claim_ref.name == name]
        choices = own or [each for each in volumes if not each.spec.claim_ref]
        if volume_claim.spec.storage_class_name == PROVISIONED and not own:
            if volume_claim.metadata.annotations.get(SELECTED_NODE, node.name) != node.name:
                yield f"claim {name} is being provisioned for another node"
        elif not any(accepts(each.spec.node_affinity.required, node) for each in choices):
            yield f"claim {name} has no volume within reach"
        if "ReadWriteOncePod" in volume_claim.spec.access_modes:
            yield from (f"claim {name} is {o.metadata.name}'s" for o in running if name in _claim_names(o))
    taken = {device for claim in cluster.objects(ResourceClaim) for device in _devices(claim)}
    local = {
        (piece.spec.pool.name, device.name)
        for piece in cluster.objects(ResourceSlice)
        if piece.spec.node_name == node.metadata.name
        for device in piece.spec.devices
    }
    for claim in _device_claims(cluster, pod):
        if claim is None:
            yield "a claim is missing"
            continue
        wanted = sum(request.exactly.count for request in claim.spec.devices.requests if request.exactly)
        if len(local.intersection(_devices(claim)) if _devices(claim) else local - taken) < wanted:
            yield f"claim {claim.metadata.name} lacks devices on the node"


def is_tied_elsewhere(cluster: EmbeddedCluster, pod: Pod, node: Node) -> bool:
    """A late write can promise a second volume to a claim that is bound. That one is of no use to the pod."""
    names = {claim.spec.volume_name for claim in _volume_claims(cluster, pod)}
    bound = (each for each in cluster.objects(PersistentVolume) if each.metadata.name in names)
    return not all(accepts(each.spec.node_affinity.required, node) for each in bound)


def _devices(claim: ResourceClaim) -> list[tuple[str, str]]:
    allocation = claim.status.allocation
    return [(each.pool, each.device) for each in allocation.devices.results] if allocation else []


def _claim_names(pod: Pod) -> list[str]:
    return [
        each.persistent_volume_claim.claim_name for each in pod.spec.volumes if each.persistent_volume_claim
    ]


def _volume_claims(cluster: EmbeddedCluster, pod: Pod) -> list[PersistentVolumeClaim]:
    return [
        each for each in cluster.objects(PersistentVolumeClaim) if each.metadata.name in _claim_names(pod)
    ]


def _device_claims(cluster: EmbeddedCluster, pod: Pod) -> list[ResourceClaim | None]:
    claims = {claim.metadata.name: claim for claim in cluster.objects(ResourceClaim)}
    made = {status.name: status.resource_claim_name for status in pod.status.resource_claim_statuses}
    return [
        claims.get(each.resource_claim_name or made.get(each.name, "")) for each in pod.spec.resource_claims
    ]
