"""Changes to the embedded cluster, as ``kubectl apply`` and ``kubectl delete`` would make them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.embedded.documents import document_key
from hostler.cluster.errors import Conflict
from hostler.objects import Document, Object, PersistentVolumeClaim, Pod, ResourceClaim

UNCHANGEABLE = (Pod, PersistentVolumeClaim, ResourceClaim)
"""The kinds that hold room, which replacing one would give away."""


async def add(cluster: EmbeddedCluster, objects: Sequence[Object], documents: Mapping[str, Document]) -> None:
    """All of them, or on `Conflict` or `InputError` none. `documents` are as written, by `document_key`."""
    for obj in objects:
        if isinstance(obj, UNCHANGEABLE) and obj.key in cluster.storage.tables[type(obj)].objects:
            raise Conflict(f"{type(obj).__name__} {obj.key} exists and cannot change; delete it first")
    cluster.add(objects)
    for obj in objects:  # A workload comes before what it makes.
        cluster.keep_document(obj, documents.get(document_key(type(obj), obj.key)))


async def delete(cluster: EmbeddedCluster, kind: type[Object], key: str) -> list[Object]:
    """The object and all that it controls. A pod that waits for its kubelet keeps its claims meanwhile."""
    obj, tables = await cluster.get(kind, key), cluster.storage.tables
    controlled = defaultdict(list)
    for each in _claims_of(obj, cluster) if isinstance(obj, Pod) else cluster.objects():
        if owner := each.metadata.controller:
            controlled[owner.kind, each.sibling_key(owner.name)].append(each)
    deleted = [obj]
    for gone in deleted:
        await cluster.delete(type(gone), gone.key)
        if gone.key not in tables[type(gone)].objects:
            deleted += (
                each for each in controlled.pop((type(gone).__name__, gone.key), ()) if each is not obj
            )
    return deleted


def _claims_of(pod: Pod, cluster: EmbeddedCluster) -> list[Object]:
    volume_claims = (volume.claim_name(pod.name) or "" for volume in pod.spec.volumes)
    names: dict[type[Object], Iterable[str]] = {
        ResourceClaim: pod.claim_names(),
        PersistentVolumeClaim: volume_claims,
    }
    return [
        claim
        for kind in names
        for name in dict.fromkeys(names[kind])
        if (claim := cluster.storage.tables[kind].objects.get(pod.sibling_key(name)))
    ]
