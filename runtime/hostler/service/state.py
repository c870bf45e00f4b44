"""The service's state as its routes see it. It outlasts each term's scheduler."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NoReturn

import anyio
import structlog
from starlette.exceptions import HTTPException

from hostler.actors.inspection import Statistics
from hostler.actors.mailbox import SchedulerStopped
from hostler.actors.observers import Observer
from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import DurableCluster, EmbeddedCluster
from hostler.cluster.embedded.clock import Clock
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.cluster.protocol import Cluster
from hostler.framework.profile import Profile
from hostler.load.timeline import Timeline
from hostler.objects import Node, Pod
from hostler.scheduling.outcomes import Decision
from hostler.service.event_log import EventLog
from hostler.service.leadership import Leadership
from hostler.service.metrics import Metrics
from hostler.service.shadow import Shadow
from hostler.service.time_budget import TimeBudget
from hostler.service.watchdog import Watchdog

_log = structlog.get_logger()

MAX_RECENT = 1000
_SAMPLE_S = 1.0

Role = Literal["starting", "standby", "leader", "shadow", "stopping"]


class ServiceState:
    """`recent` has the latest decisions with their Unix times; the last is number `decision_count`."""

    def __init__(
        self, cluster: Cluster, profiles: list[Profile], shadow: Shadow | None, leadership: Leadership | None
    ) -> None:
        self.cluster, self.profiles, self.shadow, self.leadership = cluster, profiles, shadow, leadership
        self.role: Role = "starting"
        self.metrics, self.budget, self.watchdog = Metrics(), TimeBudget(), Watchdog()
        # A rollout takes seconds, for which no other query should wait. Scheduling goes on beside it.
        self.rollout_budget = TimeBudget(rest_per_turn=1)
        self.recent: deque[tuple[float, Decision]] = deque(maxlen=MAX_RECENT)
        self.decision_count = 0
        self.timeline = Timeline("from tried to bound")
        self.scheduler: Scheduler | None = None
        self.observers: list[Observer] = []
        self.every_pod = bool(shadow) or isinstance(cluster, EmbeddedCluster)
        self.clock = cluster.clock if isinstance(cluster, EmbeddedCluster) else Clock(is_real=True)
        self.editable = cluster if isinstance(cluster, EmbeddedCluster) and not shadow else None
        self.events = EventLog(cluster, self.is_ours)

    def is_ours(self, pod: Pod) -> bool:
        return self.every_pod or any(profile.name == pod.spec.scheduler_name for profile in self.profiles)

    def to_edit(self) -> EmbeddedCluster:
        if self.editable is None:
            raise HTTPException(403, "only the embedded cluster can be read or changed here")
        return self.editable

    def running(self) -> Scheduler:
        """Raises `SchedulerStopped` between terms."""
        if self.scheduler is None:
            raise SchedulerStopped(
                "the service has stopped"
                if self.role == "stopping"
                else "the cluster has not been listed yet"
            )
        return self.scheduler

    def statistics(self) -> Statistics | None:
        return self.scheduler.statistics() if self.scheduler else None

    def problems(self) -> list[str]:
        """Why the service is not working, or why what it shows may be out of date."""
        found, cluster = list(self.watchdog.problems), self.cluster
        if isinstance(cluster, DurableCluster) and cluster.problem:
            found.append(cluster.problem)
        if isinstance(cluster, KubernetesCluster) and (
            error := cluster.broken_watches.get(Pod) or cluster.broken_watches.get(Node)
        ):
            found.append(f"the service has lost its watch of the cluster: {error}")
        return found

    def take_role(self, role: Role) -> None:
        if self.role != "stopping":
            self.role = role
            _log.info("new role", role=role, profiles=[profile.name for profile in self.profiles])

    @contextmanager
    def showing(self, scheduler: Scheduler) -> Iterator[None]:
        self.scheduler = scheduler
        scheduler.inspection.traffic.on_leaving = self.metrics.count_scheduled_pod
        try:
            with self.events.following(scheduler.inspection):
                yield
        finally:
            self.scheduler = None
            self.take_role("starting")

    def hear(self, decisions: Sequence[Decision]) -> None:
        if decisions:
            now = time.time()
            self.recent.extend((now, decision) for decision in decisions)
            self.decision_count += len(decisions)
            self.metrics.count_decisions(decisions)
            self.timeline.count_bound([each.attempt_s for each in decisions if each.node_name])
            self.budget.note_scheduling()
            self.rollout_budget.note_scheduling()
        for observer in self.observers:
            observer(decisions)

    async def keep_timeline(self) -> NoReturn:
        epoch_s = time.time() - anyio.current_time()
        while True:
            if statistics := self.statistics():
                self.timeline.sample(epoch_s + anyio.current_time(), statistics)
            await anyio.sleep(_SAMPLE_S)
