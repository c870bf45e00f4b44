"""Changes to the embedded cluster, as ``kubectl apply`` and ``kubectl delete`` would make them."""

from collections import defaultdict
from collections.abc import Sequence

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import Conflict
from hostler.objects import Object, PersistentVolumeClaim, Pod, ResourceClaim

UNCHANGEABLE = (Pod, PersistentVolumeClaim, ResourceClaim)
"""The kinds that hold room, which replacing one would give away."""


def add(cluster: EmbeddedCluster, objects: Sequence[Object]) -> Sequence[Object]:
    """All of them, or on `Conflict` or `InputError` none."""
    taken = {(kind, obj.key) for kind in UNCHANGEABLE for obj in cluster.objects(kind)}
    for obj in objects:
        if (type(obj), obj.key) in taken:
            raise Conflict(f"{type(obj).__name__} {obj.key} exists and cannot change; delete it first")
    cluster.add(objects)
    return objects


def delete(cluster: EmbeddedCluster, obj: Object) -> list[Object]:
    """The object and all that it controls. A pod that is deleted alone is replaced by its controller."""
    controlled = defaultdict(list)
    for each in cluster.objects():
        if owner := each.metadata.controller:
            controlled[owner.kind, each.sibling_key(owner.name)].append(each)
    deleted = [obj]
    for gone in deleted:
        cluster.remove(gone)
        deleted += (each for each in controlled.pop((type(gone).__name__, gone.key), ()) if each is not obj)
    return deleted
