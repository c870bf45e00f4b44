"""Warnings for new objects that are valid, but need something that the input lacks."""

from collections.abc import Iterator

from hostler.manifests.admission import names_a_class
from hostler.manifests.inventory import Inventory
from hostler.manifests.problems import describe
from hostler.objects import (
    Node,
    Object,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    ResourceClaimTemplate,
    StorageClass,
)


def gaps(obj: Object, inventory: Inventory) -> Iterator[str]:
    """Replicas get the same words, so that their warnings can be said once."""
    match obj:
        case Node() if "pods" not in obj.status.allocatable:
            yield f"{describe(obj)}: status.allocatable has no 'pods', so it takes none"
        case PersistentVolumeClaim() if not obj.spec.volume_name:
            name = obj.storage_class
            if name in inventory.of(StorageClass):
                return
            if any(volume.storage_class == name for volume in inventory.of(PersistentVolume).values()):
                return
            if name:
                yield f"a claim names StorageClass {name!r}, which the input lacks, so its pod will wait"
            elif not names_a_class(obj):
                yield "a claim names no StorageClass, and the input has no default, so its pod will wait"
        case Pod():
            for claim in obj.spec.resource_claims:
                name = claim.resource_claim_template_name
                if name and obj.sibling_key(name) not in inventory.of(ResourceClaimTemplate):
                    yield f"a pod names ResourceClaimTemplate {name!r}, which the input lacks"
