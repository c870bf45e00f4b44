"""The bound pods whose devices count as free, because the input lacks the claims that name them."""

from collections.abc import Sequence

from hostler.manifests.inventory import Inventory
from hostler.objects import DeviceClass, Node, Object, Pod, ResourceClaim, ResourceSlice, backing_class
from hostler.objects.features import Features


def find_unclaimed(objects: Sequence[Object], beside: Sequence[Object], features: Features) -> list[Pod]:
    """Among `objects`. With no ResourceSlice there is no device to give out twice."""
    consulted = {DeviceClass, Node, ResourceClaim, ResourceSlice}
    inventory = Inventory(obj for obj in (*beside, *objects) if type(obj) in consulted)
    if not inventory.of(ResourceSlice):
        return []
    running = (obj for obj in objects if isinstance(obj, Pod) and obj.spec.node_name and not obj.finished)
    claims = inventory.of(ResourceClaim)
    return [
        pod
        for pod in running
        if any(pod.sibling_key(name) not in claims for name in _claim_names(pod, inventory, features))
    ]


def _claim_names(pod: Pod, inventory: Inventory, features: Features) -> list[str]:
    if pod.status.extended_resource_claim_status or _needs_extended_claim(pod, inventory, features):
        return [*pod.claim_names(), pod.extended_claim_name()]
    return pod.claim_names()


def _needs_extended_claim(pod: Pod, inventory: Inventory, features: Features) -> bool:
    """Whether it asks for a resource that a DeviceClass supplies, and that its node does not list."""
    node = inventory.of(Node).get(pod.spec.node_name)
    if node is None or not features.has("DRAExtendedResource"):
        return False
    listed = node.status.allocatable
    return any(
        backing_class(name, inventory.of(DeviceClass))
        for container in (*pod.spec.init_containers, *pod.spec.containers)
        for name, amount in container.resources.requests.items()
        if "/" in name and amount.nano and not (name in listed and listed[name].nano)
    )
