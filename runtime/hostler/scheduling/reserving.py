"""The reserve extension point, and its undoing."""

from collections.abc import Sequence

import structlog

from hostler.engine.errors import PluginError
from hostler.scheduling.outcomes import Attempt

_log = structlog.get_logger()

Refusal = tuple[str, str]
"""The plugin that refused, and the message for the pod."""


async def reserve(attempts: Sequence[Attempt]) -> Refusal | None:
    """Reserve for all of these pods. After a refusal or a `PluginError`, nothing stays reserved."""
    begun: list[Attempt] = []
    try:
        for attempt in attempts:
            begun.append(attempt)
            pod, node_name = attempt.placement.pod, attempt.placement.node_name
            for hook in attempt.plan.hooks["reserve"]:
                answer = await attempt.engine.driver.call(hook, pod, node_name, attempt.state)
                if status := hook.status(answer):
                    return hook.plugin, f"{hook.plugin} did not reserve: {status.message}"
        begun.clear()
        return None
    finally:
        for attempt in reversed(begun):
            await unreserve(attempt, under_lease=True)


async def unreserve(attempt: Attempt, *, under_lease: bool = False) -> None:
    """Tell every plugin, last first, that the pod will not be bound. A failure here stops no other plugin."""
    pod, node_name = attempt.placement.pod, attempt.placement.node_name
    call = attempt.engine.driver.unreserve if under_lease else attempt.engine.driver.call
    for hook in reversed(attempt.plan.hooks["unreserve"]):
        try:
            await call(hook, pod, node_name, attempt.state)
        except PluginError as error:
            _log.warning("unreserve failed", pod=pod.key, error=str(error))
