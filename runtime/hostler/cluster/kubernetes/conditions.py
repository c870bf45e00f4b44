"""Writing one condition of a pod."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from hostler.cluster.errors import Conflict, Unavailable
from hostler.cluster.kubernetes.paths import object_path
from hostler.cluster.kubernetes.requests import Requester
from hostler.cluster.kubernetes.timestamps import timestamp
from hostler.objects import Condition, Document, Pod

_MAX_WRITES = 5


async def set_condition(
    requester: Requester,
    pod: Pod,
    condition: Condition,
    nominated_node_name: str | None,
    read: Callable[[], Awaitable[Pod]],
) -> None:
    """That a pod is not scheduled is written only onto a version that is pending, however late it lands."""
    if (condition.type, condition.status) != ("PodScheduled", "False"):
        return await _patch(requester, pod, condition, nominated_node_name)
    current = pod if pod.metadata.resource_version else await read()
    for _ in range(_MAX_WRITES):
        if current.spec.node_name or pod.metadata.uid not in ("", current.metadata.uid):
            raise Conflict(f"pod {pod.key} has been bound or replaced")
        with suppress(Conflict):
            return await _patch(requester, current, condition, nominated_node_name, if_unchanged=True)
        current = await read()
    raise Unavailable(f"pod {pod.key} keeps changing")


async def _patch(
    requester: Requester, pod: Pod, condition: Condition, nominated: str | None, *, if_unchanged: bool = False
) -> None:
    old = pod.status.condition(condition.type)
    since = old.last_transition_time if old and old.status == condition.status else ""
    written = {
        "type": condition.type,
        "status": condition.status,
        "reason": condition.reason or None,
        "message": condition.message or None,
        "lastTransitionTime": since or condition.last_transition_time or timestamp("seconds"),
        "observedGeneration": pod.metadata.generation or None,
    }
    types = dict.fromkeys(each.type for each in (*pod.status.conditions, condition))
    order = [{"type": each} for each in types]  # without it, a new condition would come first
    status: Document = {"conditions": [written], "$setElementOrder/conditions": order}
    if nominated is not None:
        status["nominatedNodeName"] = nominated or None
    metadata = identity(pod) | ({"resourceVersion": pod.metadata.resource_version} if if_unchanged else {})
    # A strategic patch merges conditions by type, where a plain one would replace them all.
    path, changes = object_path(Pod, pod.key) + "/status", {"metadata": metadata, "status": status}
    await requester.send("PATCH", path, changes, patch_type="strategic-merge", repeatable=True)


def identity(pod: Pod) -> Document:
    return {"name": pod.name, "uid": pod.metadata.uid} if pod.metadata.uid else {"name": pod.name}
