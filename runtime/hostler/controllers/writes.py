"""Turning "the object should look like this" into requests."""

from typing import Any

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.protocol import Cluster, K
from hostler.objects import Document, to_data


async def update(cluster: Cluster, old: K, new: K) -> K:
    """Write what differs, status last. Raises `Conflict` if the object has changed since `old`."""
    if isinstance(cluster, EmbeddedCluster):

        async def change() -> K:
            return old if new == old else cluster.in_memory.update(old, new)

        return await cluster.write(change)
    changes = _difference(to_data(old), to_data(new))
    status_changes = {"status": changes.pop("status")} if "status" in changes else {}
    for patch in (changes, status_changes):
        if patch:
            patch.setdefault("metadata", {})["resourceVersion"] = old.metadata.resource_version
            old = await cluster.patch(type(old), old.key, patch, status=patch is status_changes)
    return old


def _difference(old: Document, new: Document) -> Document:
    patch: dict[str, Any] = {}
    for field in {**old, **new}:
        before, after = old.get(field), new.get(field)
        if before != after:
            nested = isinstance(before, dict) and isinstance(after, dict)
            patch[field] = _difference(old[field], new[field]) if nested else after
    return patch
