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
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.manifests.change_pods import asks_for_more_than, with_jobs_expanded
from hostler.manifests.change_sets import ChangeSet, change_in
from hostler.objects import KINDS, Object, Pod
from hostler.planning.rollout import Rollout, planner
from hostler.planning.rollout.unknown_rules import pod_spec
from hostler.planning.sandbox import Sandbox
from hostler.service.posted import SOURCE, list_kinds
from hostler.service.state import ServiceState
from hostler.threads import backend_name
from hostler.wording import some

_KUBE_SCHEDULER = "default-scheduler"


async def simulate_rollout(state: ServiceState, body: bytes, max_pods: int) -> Rollout:
    """One at a time. Raises `InputError`, as for a change of over `max_pods`."""
    change, backend = await anyio.to_thread.run_sync(partial(_change, body, max_pods)), backend_name()

    def in_thread() -> Rollout:
        try:
            return anyio.run(_simulate, objects, change, profiles, settings, now_s, backend=backend)
        finally:
            gc.collect()  # The copy is full of cycles, and a service seldom collects old objects.

    async with state.rollout_budget.turn():
        objects, warnings = await _cluster_objects(state)
        profiles, settings, now_s = state.profiles, state.running().settings, state.clock.now_s
        foreign = {} if state.every_pod else _foreign(change, profiles)
        if not state.every_pod and all(profile.name != _KUBE_SCHEDULER for profile in profiles):
            profiles = [*profiles, Profile.default(_KUBE_SCHEDULER)]
        result = await anyio.to_thread.run_sync(in_thread)
    unchecked = [address for address, name in foreign.items() if name != _KUBE_SCHEDULER]
    warnings += [
        f"{address} is for the scheduler {name}, and not for this service"
        + ("; it was judged by kube-scheduler's default plugins" if name == _KUBE_SCHEDULER else "")
        for address, name in foreign.items()
    ]
    return replace(
        result,
        unchecked=list(dict.fromkeys([*result.unchecked, *unchecked])),
        warnings=[*state.problems(), *warnings, *result.warnings],
    )


async def _simulate(
    objects: list[Object], change: ChangeSet, profiles: Sequence[Profile], settings: Settings, now_s: float
) -> Rollout:
    def check_cancelled(try_count: int) -> None:
        anyio.from_thread.check_cancelled()

    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=check_cancelled, now_s=now_s)
    result = await planner.rollout(sandbox, change, on_progress=check_cancelled)
    if result.failures and sandbox.placed:
        first = f"pods that are pending now were placed first: {some([each.pod for each in sandbox.placed])}"
        return replace(result, warnings=[*result.warnings, first])
    return result


def _foreign(change: ChangeSet, profiles: Sequence[Profile]) -> dict[str, str]:
    """By the address of a workload, the scheduler that it names, if that is none of the profiles."""
    specs = [(address, spec) for address, obj in with_jobs_expanded(change) if (spec := pod_spec(obj))]
    ours = {profile.name for profile in profiles}
    return {
        address: spec.scheduler_name
        for address, spec in specs
        if not spec.node_name and spec.scheduler_name not in ours
    }


def _change(body: bytes, max_pods: int) -> ChangeSet:
    change = change_in(body, SOURCE)
    if asks_for_more_than(change, max_pods):
        raise InputError(f"{SOURCE} goes past the limit of {max_pods:,} pods; use hostler rollout")
    return change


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
