"""Asking the cluster to bind or provision a pod's claims, and waiting until it has."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import anyio
from msgspec.structs import replace

from hostler import Conflict, Handle
from hostler.objects import SELECTED_NODE, Node, Object, PersistentVolume, PersistentVolumeClaim, to_data
from hostler_plugins.volumes.in_tree import migrated_affinity
from hostler_plugins.volumes.topology import home_of, place_of

_BOUND_BY_CONTROLLER = {"pv.kubernetes.io/bound-by-controller": "yes"}
_MAX_WRITES = 5


class BindingFailed(Exception):
    """The claim will not be bound as planned."""


class ClaimBinding(NamedTuple):
    """A claim, and the existing volume chosen for it; with none, a volume is to be made for the node."""

    claim: PersistentVolumeClaim
    volume: PersistentVolume | None
    node: Node

    @property
    def held(self) -> Object:
        """The volume or the claim, as it is once `request` has been made."""
        if self.volume:
            return replace(self.volume, spec=replace(self.volume.spec, claim_ref=self.claim.reference))
        annotations = {**self.claim.metadata.annotations, SELECTED_NODE: self.node.name}
        return replace(self.claim, metadata=replace(self.claim.metadata, annotations=annotations))

    async def request(self, handle: Handle) -> Object:
        """Write it, on condition that nobody else has since it was read. Returns the object written.

        What was read may be another pod's hold on the same claim, so the write is made even if it seems to
        have been.
        """
        current: Object = self.volume or self.claim
        for _ in range(_MAX_WRITES):
            metadata = {"uid": current.metadata.uid, "resourceVersion": current.metadata.resource_version}
            if isinstance(current, PersistentVolume):
                annotations = {} if current.spec.claim_ref else _BOUND_BY_CONTROLLER
                changes = {"spec": {"claimRef": to_data(self.claim.reference)}}
            else:
                annotations, changes = {SELECTED_NODE: self.node.name}, {}
            changes["metadata"] = {**metadata, "annotations": annotations}
            try:
                return await handle.cluster.patch(type(current), current.key, changes)
            except Conflict:
                current = await handle.cluster.get(type(current), current.key)
                if not self._is_still_ours(current):
                    break
        raise BindingFailed(f"{type(current).__name__} {current.key} was changed by somebody else")

    def _is_still_ours(self, current: Object) -> bool:
        if isinstance(current, PersistentVolume) and self.volume:
            is_open = current.is_free or current.is_promised_to(self.claim)
            return is_open and current.metadata.uid == self.volume.metadata.uid
        return (
            isinstance(current, PersistentVolumeClaim)
            and current.metadata.uid == self.claim.metadata.uid
            and current.selected_node in (None, self.node.name)
        )

    async def guard(self, handle: Handle, written: Object) -> NoReturn:
        """Raises `BindingFailed` once the volume that was chosen is no longer the claim's."""

        def is_lost(volume: PersistentVolume | None) -> bool:
            return volume is None or not (_is_older(volume, written) or volume.is_promised_to(self.claim))

        await handle.cluster.until(PersistentVolume, written.key, is_lost)
        raise BindingFailed(f'ClaimRef got reset for pv "{written.name}"')

    async def wait(self, handle: Handle, written: Object, *, again: bool = False) -> None:
        """Return once the claim is bound to a volume that the node can reach. Raises `BindingFailed`.

        When it is asked `again`, a volume that is absent has gone, and is not still to come.
        """

        def is_settled(claim: PersistentVolumeClaim | None) -> bool:
            if claim is None or claim.is_bound or claim.metadata.uid != self.claim.metadata.uid:
                return True
            # A provisioner gives up by removing the annotation, which a watch that lags has yet to show.
            return not self.volume and claim.selected_node != self.node.name and not _is_older(claim, written)

        claim = await handle.cluster.until(PersistentVolumeClaim, self.claim.key, is_settled)
        if claim is None or claim.metadata.uid != self.claim.metadata.uid:
            raise BindingFailed(f'persistentvolumeclaim "{self.claim.name}" was deleted')
        if not claim.is_bound:
            raise BindingFailed(f'provisioning failed for PVC "{claim.name}"')
        name = claim.spec.volume_name
        volume = await handle.cluster.until(PersistentVolume, name, lambda volume: again or bool(volume))
        if volume is None:
            raise BindingFailed(f'persistentvolume "{name}" was deleted')
        node = await handle.cluster.until(Node, self.node.name, lambda _: True)
        if node is None or not _reaches(node, volume):
            raise BindingFailed(f'pv "{name}" node affinity doesn\'t match node "{self.node.name}"')


async def wait_for_all(handle: Handle, requests: Sequence[tuple[ClaimBinding, Object]]) -> None:
    """Each binding comes with what its request wrote. The first `BindingFailed` ends every wait."""
    try:
        async with anyio.create_task_group() as guards:
            async with anyio.create_task_group() as waits:
                for binding, written in requests:
                    waits.start_soon(binding.wait, handle, written)
                    if binding.volume:
                        guards.start_soon(binding.guard, handle, written)
            guards.cancel_scope.cancel()
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None
    for binding, written in requests:
        await binding.wait(handle, written, again=True)


def _reaches(node: Node, volume: PersistentVolume) -> bool:
    translated = migrated_affinity(volume)
    required = volume.spec.node_affinity.required
    place = home_of(volume) | (place_of(translated[1]) if translated and required else frozenset())
    return any(selector.matches(node.metadata.labels) for selector in place)


def _is_older(one: Object, other: Object) -> bool:
    return int(one.metadata.resource_version) < int(other.metadata.resource_version)
