"""The requests that carry a reconciler's actions out."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from hostler.cluster.errors import Conflict, NotFound
from hostler.controllers.loop import ControlLoop
from hostler.controllers.pinned import awaiting_its_node
from hostler.controllers.writes import update
from hostler.manifests.admission import Admission
from hostler.objects import Document, LimitRange, Object, Pod, from_data
from hostler.workloads.actions import Actions
from hostler.workloads.metadata import generated_name
from hostler.workloads.mutations import mutated
from hostler.workloads.pods import is_active


class WorkloadWriter:
    """Where it `stands_in` for a real cluster, it also plays the part of webhooks, and of a pinned pod's
    retries."""

    def __init__(self, loop: ControlLoop, *, stands_in: bool) -> None:
        self._loop, self._cluster, self._stands_in = loop, loop.cluster, stands_in
        self._pods = loop.follow(Pod)
        self._admission = Admission()  # for its LimitRanges
        if stands_in:
            loop.follow(LimitRange, self._observe_limit_range)
        self._deleted_uids: dict[str, bool] = loop.notes()

    def _observe_limit_range(self, old: LimitRange | None, new: LimitRange | None) -> None:
        if new is not None:
            self._admission.observe(new)
        elif old is not None:
            self._admission.forget(old)

    def has_deleted(self, pod: Pod) -> bool:
        """Ask once, when the pod stops being active."""
        return self._deleted_uids.pop(pod.metadata.uid, False)

    async def carry_out(self, actions: Actions, ended: Sequence[Pod] = ()) -> None:
        """New pods are taken to replace those that have `ended`."""
        for old, new in actions.update:
            self._loop.feed.wrote(await update(self._cluster, old, new))
        for obj in actions.delete:
            await self._delete(obj)
        lost = iter(ended)
        for wanted in actions.create:
            if isinstance(wanted, dict) and wanted["kind"] != "Pod":
                with suppress(Conflict):  # A StatefulSet's claims outlive its pods.
                    await self._cluster.create(wanted)
            elif self._stands_in and isinstance(wanted, Pod | dict):
                pod = wanted if isinstance(wanted, Pod) else from_data(Pod, wanted)
                pod = mutated(pod, actions.like, self._admission.limit_ranges(pod))
                pod = awaiting_its_node(pod) if ended and pod.spec.node_name else pod
                await self._create(self._named(pod, next(lost, None)))
            else:
                await self._create(wanted)

    def _named(self, pod: Pod, lost: Pod | None) -> Pod:
        """A replacement's name follows from the lost pod's, and so not from the order of events."""
        if lost is None or pod.name:
            return pod
        name = generated_name(pod.metadata.generate_name, lost.name)
        return (
            pod
            if pod.sibling_key(name) in self._pods
            else replace(pod, metadata=replace(pod.metadata, name=name))
        )

    async def _create(self, wanted: Object | Document) -> None:
        self._loop.feed.wrote(await self._cluster.create(wanted))
        await self._loop.pause()

    async def _delete(self, obj: Object) -> None:
        if isinstance(obj, Pod) and is_active(obj):
            self._deleted_uids[obj.metadata.uid] = True
        try:
            await self._cluster.delete(type(obj), obj.key, uid=obj.metadata.uid)
        except (NotFound, Conflict):
            self._deleted_uids.pop(obj.metadata.uid, None)
        terminating = replace(obj.metadata, deletion_timestamp=self._loop.clock.now)
        self._loop.feed.wrote(replace(obj, metadata=terminating))
        await self._loop.pause()
