"""Posted manifests as a change to the cluster, played as ``hostler rollout`` plays it.

That needs the controllers, so a fork of the snapshot will not do: it runs on a copy of the whole cluster.
Making the copy can take seconds without a pause, which would cost the Lease. So it has a thread, with an
event loop and plugin instances of its own. The objects that both threads read never change.
"""

import gc
import threading
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import anyio
from msgspec.structs import replace

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.errors import InputError
from hostler.manifests.change_sets import ChangeSet, change_in
from hostler.objects import KINDS, HorizontalPodAutoscaler, Object, Pod
from hostler.planning.rollout import Rollout, planner
from hostler.planning.rollout.applying import target_of
from hostler.service.posted import SOURCE, list_kinds
from hostler.service.state import ServiceState
from hostler.threads import backend_name
from hostler.workloads.ownership import WORKLOADS, address_of


class _Abandoned(BaseException):
    """Nobody waits for the answer any more."""


def subjects(objects: Sequence[Object]) -> list[str]:
    """The addresses of the workloads and bare pods that these objects are, or autoscale."""
    return [
        target_of(obj) if isinstance(obj, HorizontalPodAutoscaler) else address_of(obj)
        for obj in objects
        if isinstance(obj, (*WORKLOADS, Pod, HorizontalPodAutoscaler)) and not obj.metadata.controller
    ]


def namesakes(objects: Sequence[Object], running: Collection[str]) -> Iterator[str]:
    """Warnings for the workloads that pass for new, perhaps only because their namespace was left out."""
    new = {address for address in subjects(objects) if " default/" in address}
    for address in sorted(running) if new else ():
        kind, _, key = address.partition(" ")
        namespace, _, name = key.partition("/")
        if (twin := f"{kind} default/{name}") in new:
            yield f"{twin} is checked as new; for a change to {key}, set its namespace to {namespace}"


async def play(state: ServiceState, body: bytes, max_pods: int) -> Rollout:
    """One at a time. Raises `InputError`."""
    abandoned, backend = threading.Event(), backend_name()

    def stop_if_abandoned(_: int) -> None:
        if abandoned.is_set():
            raise _Abandoned

    def in_thread() -> Rollout:
        question = partial(planner.rollout, objects, _change(body, max_pods), profiles, settings)
        try:
            return anyio.run(partial(question, on_progress=stop_if_abandoned), backend=backend)
        finally:
            gc.collect()  # The copy is full of cycles, and a service seldom collects old objects.

    async with state.rollout_budget.turn():
        objects, warnings = await _cluster_objects(state)
        profiles, settings = state.profiles, state.running().settings
        try:
            result = await anyio.to_thread.run_sync(in_thread, abandon_on_cancel=True)
        finally:
            abandoned.set()
    return replace(result, warnings=warnings + result.warnings)


def _change(body: bytes, max_pods: int) -> ChangeSet:
    change = change_in(body, SOURCE)
    for obj in (each.obj for each in change.manifests):
        if isinstance(obj, HorizontalPodAutoscaler) and obj.spec.min_replicas > max_pods:
            raise InputError(f"{SOURCE}: {address_of(obj)} goes past the limit of {max_pods:,} pods")
    return change


async def _cluster_objects(state: ServiceState) -> tuple[list[Object], list[str]]:
    """What the scheduler follows is at hand, and the rest is listed."""
    cluster, inspection = state.cluster, state.running().inspection
    if isinstance(cluster, EmbeddedCluster):
        return cluster.objects(), []
    others: Sequence[type[Object]] = [kind for kind in KINDS.values() if not inspection.follows(kind)]
    if isinstance(cluster, KubernetesCluster):
        others = await cluster.may_serve(others)
    listed, warnings = await list_kinds(cluster, others)
    known = (obj for kind in KINDS.values() if kind not in others for obj in inspection.known(kind).values())
    return [*listed, *known], warnings
