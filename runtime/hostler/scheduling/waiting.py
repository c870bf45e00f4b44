"""What the queue keeps of its pods, and what it tells of them."""

import enum
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from hostler.framework.events import Event
from hostler.objects import Object
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.rules import GroupKey
from hostler.snapshot.pod_info import PodInfo

Cause = str | Event | type[Object]
"""Why a pod moved: a change in the cluster, or kube-scheduler's name for one of the queue's own reasons."""


class Stage(enum.IntEnum):
    HELD, ACTIVE, IN_FLIGHT, PARKED, BACKOFF, PENALTY, BACKLOG = range(7)


class Entry(msgspec.Struct, eq=False, gc=False):
    pod: PodInfo
    stage: Stage = Stage.IN_FLIGHT
    position: Any = None  # in the stage's sorted list: (key or time, turn, UID)
    turn: int = -1
    group: GroupKey | None = None
    backlog: str | None = None  # the profile, if a plugin dispatches its pods
    failures: int = 0
    ready_at: float = 0.0
    rests_until: float = -math.inf
    changed_in_flight: bool = False
    refusal: Decision | None = None
    first_active_at: float | None = None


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
