"""Binding conditions: a device that its driver must prepare between the allocation and the binding."""

import math
import time

import anyio

from hostler import Handle
from hostler.objects import AllocatedDevice, ResourceClaim, seconds_of
from hostler_plugins.dynamic_resources.demand import Refusal

TIMED_OUT = "device binding timeout"


def has_conditions(claim: ResourceClaim) -> bool:
    return any(result.binding_conditions for result in _results(claim))


def is_given_up(claim: ResourceClaim, timeout_s: float) -> bool:
    """Whether a driver has failed to prepare one of its devices, or has run out of time."""
    try:
        return not _is_ready(claim) and _time_left_s(claim, timeout_s) < 0
    except Refusal:
        return True


async def wait_until_ready(handle: Handle, written: ResourceClaim, timeout_s: float) -> None:
    """Raises `Refusal`."""
    was_seen = False

    def has_ended(claim: ResourceClaim | None) -> bool:
        nonlocal was_seen
        if claim is None or claim.status.allocation != written.status.allocation:
            return was_seen  # until then, the watch has not caught up with the write
        was_seen = True
        return is_given_up(claim, math.inf) or _is_ready(claim)

    if _is_ready(written):
        return
    with anyio.move_on_after(min(timeout_s, _time_left_s(written, timeout_s))):
        claim = await handle.cluster.until(ResourceClaim, written.key, has_ended)
        if claim is None or claim.status.allocation != written.status.allocation or not _is_ready(claim):
            raise Refusal(f"claim {written.key} got deallocated elsewhere in the meantime")
        return
    raise Refusal(f"{TIMED_OUT}: claim={written.name}")


def _is_ready(claim: ResourceClaim) -> bool:
    """Raises `Refusal` if a failure condition is true."""
    is_ready = True
    for result in _results(claim):
        if result.binding_conditions:
            reports = (
                each
                for each in claim.status.devices
                if (each.driver, each.pool, each.device) == (result.driver, result.pool, result.device)
            )
            true = {
                each.type: each for report in reports for each in report.conditions if each.status == "True"
            }
            for name in result.binding_failure_conditions:
                if failure := true.get(name):
                    why = f'reason={failure.reason}, message="{failure.message}"'
                    raise Refusal(f"device binding failed: claim={claim.name}, {why}")
            is_ready &= true.keys() >= set(result.binding_conditions)
    return is_ready


def _time_left_s(claim: ResourceClaim, timeout_s: float) -> float:
    since = claim.status.allocation.allocation_timestamp if claim.status.allocation else ""
    return seconds_of(since) + timeout_s - time.time() if since else math.inf


def _results(claim: ResourceClaim) -> tuple[AllocatedDevice, ...]:
    return claim.status.allocation.devices.results if claim.status.allocation else ()
