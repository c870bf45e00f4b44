"""What the queue tells of its pods."""

import enum
from collections import defaultdict
from collections.abc import Callable

import msgspec

from hostler.framework.events import Event
from hostler.objects import Object
from hostler.scheduling.outcomes import Decision
from hostler.snapshot.pod_info import PodInfo

Cause = str | Event | type[Object]
"""Why a pod moved: a change in the cluster, or kube-scheduler's name for one of the queue's own reasons."""


class Stage(enum.IntEnum):
    HELD, ACTIVE, IN_FLIGHT, PARKED, BACKOFF, PENALTY = range(6)


class QueueStatistics(msgspec.Struct, frozen=True):
    active: int
    backoff: int
    unschedulable: int
    gated: int
    in_flight: int


class Waiting(msgspec.Struct, frozen=True, gc=False):
    """`refusal` is None if the pod has not been tried, or if it was its binding that failed."""

    pod: PodInfo
    stage: Stage
    failures: int
    refusal: Decision | None


class Traffic:
    """`entered` counts the pods that each `cause` has moved to each stage. `on_leaving` hears of each pod
    that leaves while in flight, as a bound one does: how often it was tried, and when it could first be."""

    def __init__(self) -> None:
        self.cause: Cause = ""
        self.entered: defaultdict[tuple[Cause, Stage], int] = defaultdict(int)
        self.on_leaving: Callable[[int, float], None] | None = None
