"""Posted manifests as a change to the cluster, simulated as ``hostler rollout`` would.

That needs the controllers, so a fork of the snapshot will not do: it runs on a copy of the whole cluster.
Making the copy can take seconds without a pause, which would cost the Lease. So it has a thread, with an
event loop and plugin instances of its own. The objects that both threads read never change.
"""

import gc
from collections.abc import Sequence
from functools import partial

import anyio
from msgspec.structs import replace

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.errors import InputError
from hostler.manifests.change_sets import ChangeSet, change_in
from hostler.objects import KINDS, CronJob, HorizontalPodAutoscaler, Job, Object, Pod
from hostler.planning.rollout import Rollout, planner
from hostler.service.posted import SOURCE, list_kinds
from hostler.service.state import ServiceState
from hostler.threads import backend_name
from hostler.workloads.ownership import Scalable, address_of


async def simulate_rollout(state: ServiceState, body: bytes, max_pods: int) -> Rollout:
    """One at a time. Raises `InputError`, as for a workload of over `max_pods`."""
    change, backend = await anyio.to_thread.run_sync(partial(_change, body, max_pods)), backend_name()

    def in_thread() -> Rollout:
        question = partial(planner.rollout, objects, change, profiles, settings, on_progress=_check_cancelled)
        try:
            return anyio.run(question, backend=backend)
        finally:
            gc.collect()  # The copy is full of cycles, and a service seldom collects old objects.

    async with state.rollout_budget.turn():
        objects, warnings = await _cluster_objects(state)
        profiles, settings = state.profiles, state.running().settings
        result = await anyio.to_thread.run_sync(in_thread)
    return replace(result, warnings=[*state.problems(), *warnings, *result.warnings])


def _check_cancelled(try_count: int) -> None:
    anyio.from_thread.check_cancelled()


def _change(body: bytes, max_pods: int) -> ChangeSet:
    change = change_in(body, SOURCE)
    for obj in (each.obj for each in change.manifests):
        if isinstance(obj, Object) and _pod_count(obj) > max_pods:
            raise InputError(
                f"{SOURCE}: {address_of(obj)} goes past the limit of {max_pods:,} pods; use hostler rollout"
            )
    return change


def _pod_count(obj: Object) -> int:
    if isinstance(obj, CronJob):
        return obj.spec.job_template.spec.parallelism
    if isinstance(obj, Job):
        return obj.spec.parallelism
    if isinstance(obj, HorizontalPodAutoscaler):
        return obj.spec.min_replicas
    return obj.spec.replicas if isinstance(obj, Scalable) else 0


async def _cluster_objects(state: ServiceState) -> tuple[list[Object], list[str]]:
    """What the scheduler follows is at hand, and the rest is listed. That includes finished pods."""
    cluster, inspection = state.cluster, state.running().inspection
    if isinstance(cluster, EmbeddedCluster):
        return cluster.objects(), []
    others: Sequence[type[Object]] = [kind for kind in KINDS.values() if not inspection.follows(kind)]
    finished = list[Pod]()
    if isinstance(cluster, KubernetesCluster):
        others = await cluster.may_serve(others)
        for phase in "Succeeded", "Failed":
            finished += (await cluster.list(Pod, fields=f"status.phase={phase}")).items
    listed, warnings = await list_kinds(cluster, others)
    known = (obj for kind in KINDS.values() if kind not in others for obj in inspection.known(kind).values())
    return [*listed, *known, *(pod for pod in finished if pod.key not in inspection.known(Pod))], warnings
