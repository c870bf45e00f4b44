"""A request's manifests as new objects."""

import math
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace as replace_fields

import anyio
from msgspec.structs import replace

from hostler import manifests
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import KindNotServed, Refused
from hostler.cluster.protocol import Cluster
from hostler.errors import InputError
from hostler.objects import (
    DeviceClass,
    LimitRange,
    Object,
    Pod,
    PriorityClass,
    ResourceClaimTemplate,
    ResourceQuota,
    RuntimeClass,
    StorageClass,
)
from hostler.objects.features import Release

POLICY_KINDS: tuple[type[Object], ...] = (
    DeviceClass,
    LimitRange,
    PriorityClass,
    ResourceClaimTemplate,
    ResourceQuota,
    RuntimeClass,
    StorageClass,
)
SOURCE = "the request"
_POLICIES_KEPT_S = 10.0


class Policies:
    """The objects that give a new pod its defaults. Scheduling reads few of them, so they are listed only
    when asked for."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._stale_at = cluster, -math.inf
        self._listed: tuple[list[Object], list[str]] = [], []

    async def current(self) -> tuple[list[Object], list[str]]:
        """As `list_kinds`."""
        if anyio.current_time() >= self._stale_at or isinstance(self._cluster, EmbeddedCluster):
            self._listed = await list_kinds(self._cluster, POLICY_KINDS)
            self._stale_at = anyio.current_time() + _POLICIES_KEPT_S
        return self._listed


async def list_kinds(cluster: Cluster, kinds: Iterable[type[Object]]) -> tuple[list[Object], list[str]]:
    """The objects, and a warning for each kind that is forbidden."""
    objects, warnings = list[Object](), []
    for kind in kinds:
        try:
            objects += (await cluster.list(kind)).items
        except KindNotServed:
            pass
        except Refused:
            warnings.append(f"the cluster's {kind.plural} cannot be listed, and were not applied")
    return objects, warnings


async def read_posted(
    body: bytes,
    beside: Sequence[Object],
    max_pods: int,
    release: Release | None,
    *,
    expand_stateful_sets: bool,
) -> manifests.Input:
    """Raises `InputError`. It works in a thread, since a large body would hold up the Lease's renewal."""

    def read() -> manifests.Input:
        posted = manifests.loads(
            body,
            SOURCE,
            beside=beside,
            expand_stateful_sets=expand_stateful_sets,
            max_made_count=max_pods,
            release=release,
        )
        if posted.refused and not posted.objects:
            raise InputError(posted.refused[0])
        if not posted.objects:
            raise InputError("\n".join([f"{SOURCE} has no object that scheduling reads", *posted.warnings]))
        if sum(isinstance(obj, Pod) for obj in posted.objects) > max_pods:
            raise InputError(f"{SOURCE} goes past the limit of {max_pods:,} pods")
        skipped = [f"{SOURCE}: skipped {count:,} {kind}" for kind, count in posted.skipped.items()]
        objects = _with_fresh_uids(posted.objects, beside)
        return replace_fields(posted, objects=objects, warnings=posted.refused + posted.warnings + skipped)

    return await anyio.to_thread.run_sync(read)


def _with_fresh_uids(objects: Sequence[Object], beside: Sequence[Object]) -> list[Object]:
    """Loading derives UIDs from names, so a pod that is deleted and posted again would pass for its old self.
    Only an object that replaces one of the cluster's keeps that one's UID."""
    kept = {obj.metadata.uid: obj.key for obj in beside}
    fresh = {o.metadata.uid: str(uuid.uuid4()) for o in objects if kept.get(o.metadata.uid) != o.key}

    def renewed(obj: Object) -> Object:
        meta = obj.metadata
        owners = tuple(replace(each, uid=fresh.get(each.uid, each.uid)) for each in meta.owner_references)
        return replace(
            obj, metadata=replace(meta, uid=fresh.get(meta.uid, meta.uid), owner_references=owners)
        )

    return [renewed(obj) for obj in objects]
