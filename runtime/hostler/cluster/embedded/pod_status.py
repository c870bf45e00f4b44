"""The changes that an API server and a kubelet make to a pod's status."""

from functools import lru_cache

from msgspec.structs import replace

from hostler.objects import Condition, Pod, PodStatus

_BLANK, _PENDING = PodStatus(), PodStatus(phase="Pending")
_GATED = Condition(
    "PodScheduled", "False", "SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates"
)


def with_condition(status: PodStatus, condition: Condition, now: str) -> PodStatus:
    """Set a condition. Its transition time moves only if its truth changes."""
    old = status.condition(condition.type)
    since = old.last_transition_time if old and old.status == condition.status else ""
    new = replace(condition, last_transition_time=since or condition.last_transition_time or now)
    conditions = {each.type: each for each in (*status.conditions, new)}
    return replace(status, conditions=tuple(conditions.values()))


def denies_binding(pod: Pod, condition: Condition) -> bool:
    return bool(pod.spec.node_name) and (condition.type, condition.status) == ("PodScheduled", "False")


def when_created(pod: Pod, now: str, *, start: bool) -> PodStatus:
    """The first status of a new pod. A phase that was written by hand is kept."""
    status = pod.status
    if status.phase:
        return status
    status = _PENDING if status == _BLANK else replace(status, phase="Pending")
    if pod.spec.node_name:
        return when_bound(status, now, start=start)
    return with_condition(status, _GATED, now) if pod.spec.scheduling_gates else status


def when_bound(status: PodStatus, now: str, *, start: bool) -> PodStatus:
    return _plain_bound(now, start) if status is _PENDING else _bound(status, now, start)


@lru_cache(maxsize=16)
def _plain_bound(now: str, start: bool) -> PodStatus:
    return _bound(_PENDING, now, start)


def _bound(status: PodStatus, now: str, start: bool) -> PodStatus:
    status = with_condition(replace(status, nominated_node_name=""), Condition("PodScheduled", "True"), now)
    if start:
        status = replace(status, phase="Running", start_time=status.start_time or now)
        status = with_condition(status, Condition("Ready", "True"), now)
    return status
