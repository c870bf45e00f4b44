"""Writing claims to the cluster. Each write names the version that it changes, so it overwrites nobody's."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

import anyio
from msgspec.structs import replace

from hostler import Conflict, Handle, NotFound, PodInfo
from hostler.objects import Allocation, Document, ResourceClaim, timestamp_of, to_data
from hostler_plugins.dynamic_resources.claims import other_consumers, reserved
from hostler_plugins.dynamic_resources.demand import Refusal

FINALIZER = "resource.kubernetes.io/delete-protection"
_MAX_TRIES = 8


class ClaimWriter:
    """Failures are `ClusterError`s, or a `Refusal` if the claim is no longer what the pod was placed with."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._turns: WeakValueDictionary[str, anyio.CapacityLimiter] = WeakValueDictionary()

    async def reserve(self, seen: ResourceClaim, allocation: Allocation, pod: PodInfo) -> ResourceClaim:
        """Give the claim its finalizer and allocation, unless it has them, and reserve it for the pod."""

        async def write(claim: ResourceClaim) -> ResourceClaim:
            if claim.metadata.uid != seen.metadata.uid or claim.metadata.deletion_timestamp:
                raise Refusal(f"claim {claim.key} got deleted in the meantime")
            if claim.status.allocation and _untimed(claim.status.allocation) != _untimed(allocation):
                raise Refusal(f"claim {claim.key} got allocated elsewhere in the meantime")
            # An earlier attempt's unreserve may yet land, unless the version that it names is outdated.
            claim = await self._without(pod, claim)
            status = {"reservedFor": to_data(reserved(claim, allocation, pod).status.reserved_for)}
            if claim.status.allocation is None:
                status["allocation"] = to_data(self._timed(allocation))
                # The embedded cluster deletes at once, whatever the finalizers.
                if FINALIZER not in claim.metadata.finalizers and not self._handle.cluster.simulated:
                    claim = await self._patch(claim, finalizers=[*claim.metadata.finalizers, FINALIZER])
            return await self._patch(claim, status)

        # An allocated claim may be another pod's hold, so the cluster's version is read first.
        if seen.status.allocation is None:
            with suppress(Conflict):
                return await write(seen)
        return await self._on_latest(seen.key, write)

    async def create(self, claim: ResourceClaim) -> ResourceClaim:
        finalizers = () if self._handle.cluster.simulated else (FINALIZER,)
        metadata = replace(claim.metadata, finalizers=finalizers)
        return await self._handle.cluster.create(replace(claim, metadata=metadata))

    async def delete(self, seen: ResourceClaim) -> None:
        """For a claim that only a pod which is still pending can be using."""

        async def write(claim: ResourceClaim) -> ResourceClaim:
            if claim.metadata.uid != seen.metadata.uid:
                return claim
            if FINALIZER in claim.metadata.finalizers:
                await self._patch(
                    claim, finalizers=[each for each in claim.metadata.finalizers if each != FINALIZER]
                )
            await self._handle.cluster.delete(ResourceClaim, claim.key, uid=claim.metadata.uid)
            return claim

        with suppress(NotFound):
            await self._on_latest(seen.key, write)

    def _timed(self, allocation: Allocation) -> Allocation:
        if self._handle.cluster.simulated or not self._handle.features.has("DRADeviceBindingConditions"):
            return allocation
        return replace(allocation, allocation_timestamp=timestamp_of(int(time.time())))

    async def unreserve(self, key: str, pod: PodInfo) -> None:
        """The allocation stays, for the pod's next attempt to use or give up."""
        with suppress(NotFound):
            await self._on_latest(key, partial(self._without, pod))

    async def _without(self, pod: PodInfo, claim: ResourceClaim) -> ResourceClaim:
        if (others := other_consumers(claim, pod)) == claim.status.reserved_for:
            return claim
        return await self._patch(claim, {"reservedFor": to_data(others) or None})

    async def deallocate(self, claim: ResourceClaim) -> None:
        await self._patch(claim, {"allocation": None, "reservedFor": None, "devices": None})

    async def _on_latest(
        self, key: str, write: Callable[[ResourceClaim], Awaitable[ResourceClaim]]
    ) -> ResourceClaim:
        """Pods that share a claim take turns: racing, n of them would need n² tries."""
        async with self._turns.setdefault(key, anyio.CapacityLimiter(1)):
            for _ in range(_MAX_TRIES - 1):
                with suppress(Conflict):
                    return await write(await self._handle.cluster.get(ResourceClaim, key))
            return await write(await self._handle.cluster.get(ResourceClaim, key))

    async def _patch(
        self, claim: ResourceClaim, status: Document | None = None, **metadata: object
    ) -> ResourceClaim:
        version = {"uid": claim.metadata.uid, "resourceVersion": claim.metadata.resource_version}
        changes = {"metadata": version | metadata} | ({"status": status} if status else {})
        return await self._handle.cluster.patch(ResourceClaim, claim.key, changes, status=bool(status))


def _untimed(allocation: Allocation) -> Allocation:
    return replace(allocation, allocation_timestamp="")
