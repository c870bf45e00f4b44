"""Scheduling constraints that Hostler cannot honour. A pod that has one stays pending, rather than be
misplaced."""

from hostler.cluster.protocol import UNREADABLE
from hostler.objects import PodSpec
from hostler.snapshot.pod_info import PodTemplate

_GPU_SHARES = "gpu-fraction", "gpu-memory"
"""KAI's annotations. It takes KAI's own binder to give a pod such a part of a GPU."""


def refusal_by_annotations(pod: PodTemplate) -> str | None:
    """The message for a pod that could not be read whole, or whose annotations alone ask for a GPU."""
    notes = pod.annotations
    if fields := notes.get(UNREADABLE):
        return f"this scheduler cannot read the pod's {fields}"
    for share in _GPU_SHARES:
        if share in notes and not _asks_for_devices(pod):
            return (
                f"the pod asks for part of a GPU by the annotation {share}, which this scheduler does not"
                " support; ask for it with a ResourceClaim"
            )
    return None


def _asks_for_devices(pod: PodTemplate) -> bool:
    return bool(pod.spec.resource_claims) or any(
        "gpu" in name and count for name, count in pod.requests.items()
    )


def unsupported(spec: PodSpec, *, knows_pod_groups: bool) -> str | None:
    """The message for a pod that uses such a field, or None."""
    if spec.scheduling_group is not None and not knows_pod_groups:
        return "the pod uses spec.schedulingGroup, which needs the Gangs plugin in its profile"
    field = _first_unsupported(spec)
    return field and f"the pod uses {field}, which this scheduler does not support"


def _first_unsupported(spec: PodSpec) -> str | None:
    if spec.workload_ref is not None:
        return "spec.workloadRef"
    if spec.scheduling_group is not None and not spec.scheduling_group.pod_group_name:
        return "spec.schedulingGroup without a podGroupName"
    for position, toleration in enumerate(spec.tolerations):
        if toleration.operator not in ("", "Equal", "Exists"):
            return f"spec.tolerations[{position}].operator: {toleration.operator}"
    return None
