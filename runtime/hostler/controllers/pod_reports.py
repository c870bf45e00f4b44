"""What a kubelet tells the cluster about a pod. A report on one that has ended changes nothing."""

from contextlib import suppress

from msgspec.structs import replace

from hostler.cluster.embedded.pod_status import with_condition
from hostler.cluster.errors import Conflict, NotFound
from hostler.cluster.protocol import Cluster
from hostler.controllers.writes import update
from hostler.objects import Condition, Pod


async def report_started(cluster: Cluster, pod: Pod, now: str) -> None:
    await _set_phase(cluster, pod, "Running", now)


async def report_finished(cluster: Cluster, pod: Pod, now: str, *, succeeded: bool) -> None:
    current = await _set_phase(cluster, pod, "Succeeded" if succeeded else "Failed", now)
    if current and current.metadata.deletion_timestamp:
        await _remove(cluster, current)


async def report_stopped(cluster: Cluster, pod: Pod) -> None:
    with suppress(NotFound):
        current = await cluster.get(Pod, pod.key)
        if current.metadata.deletion_timestamp or not current.finished:
            await _remove(cluster, pod)


async def _remove(cluster: Cluster, pod: Pod) -> None:
    with suppress(NotFound, Conflict):
        await cluster.delete(Pod, pod.key, uid=pod.metadata.uid, grace_period_s=0)


async def _set_phase(cluster: Cluster, pod: Pod, phase: str, now: str) -> Pod | None:
    """One write has the phase and readiness, so that a crash cannot come between them."""
    with suppress(NotFound):
        while True:
            current = await cluster.get(Pod, pod.key)
            if pod.metadata.uid not in ("", current.metadata.uid):
                return None
            if not current.spec.node_name:
                raise Conflict(f"pod {pod.key} is not bound to a node, so it cannot have run")
            if current.finished or current.status.phase == phase:
                return current
            ready = Condition("Ready", str(phase == "Running"))
            status = with_condition(replace(current.status, phase=phase), ready, now)
            status = replace(status, start_time=status.start_time or now)
            with suppress(Conflict):
                return await update(cluster, current, replace(current, status=status))
    return None
