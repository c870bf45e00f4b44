"""The `batch` profile, with a queues plugin that shows the checker each of its tries."""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from hostler.cluster.embedded import EmbeddedCluster
from hostler.framework.backlog import Backlog, WaitingJob
from hostler.framework.config.loading import load_config
from hostler.framework.profile import Profile
from hostler.snapshot.pod_info import PodInfo
from hostler.testing.simulation.checker import Checker
from hostler.testing.simulation.promises import HAS_NODES, Reservation
from hostler.testing.simulation.team_checker import TeamChecker, Try
from hostler.testing.simulation.team_waits import TeamWaits

QUEUES = "Queues"


def batch_profile(checker: Checker, teams: TeamChecker, cluster: EmbeddedCluster) -> Profile:
    original: Any = next(use.plugin for use in _bundled().plugins if use.name == QUEUES)

    class Queues(original):  # type: ignore[misc]
        async def dispatch_jobs(self, backlog: Backlog) -> None:
            now_s, calm_from_s = self.handle.now_s, teams.promises.calm_from_s
            checker.report("a reservation", teams.promises.broken(now_s))
            await super().dispatch_jobs(_Witnessed(backlog, self, checker, teams))
            if now_s >= calm_from_s and not (backlog.must_return or self.handle.snapshot.nominations):
                told = {pod.uid: self.describe_wait(pod) for pod in _unplaced(backlog, self)}
                created_s = calm_from_s, now_s - teams.teams.reserve_after_s
                unserved = list(TeamWaits(teams, cluster, told).unserved(created_s))
                checker.report("a job starves", teams.promises.starving(unserved, now_s))

    return _bundled().with_plugin(Queues, teams.teams.args())


@cache
def _bundled() -> Profile:
    return load_config("batch").profiles[0]


def _unplaced(backlog: Backlog, plugin: Any) -> list[PodInfo]:
    jobs = (
        job for job in backlog.waiting if not any(plugin.handle.snapshot.placement(p.uid) for p in job.pods)
    )
    return [pod for job in sorted(jobs, key=lambda job: job.turn) for pod in job.pods]


class _Witnessed:
    def __init__(self, backlog: Backlog, plugin: Any, checker: Checker, teams: TeamChecker) -> None:
        self._backlog, self._plugin, self._checker, self._teams = backlog, plugin, checker, teams
        self.waiting, self.ready, self.failed = backlog.waiting, backlog.ready, backlog.failed

    @property
    def must_return(self) -> bool:
        return self._backlog.must_return

    async def would_fit(self, job: WaitingJob, without: Iterable[PodInfo]) -> Mapping[str, str]:
        return await self._backlog.would_fit(job, without)

    async def attempt(self, job: WaitingJob) -> bool:
        handle = self._plugin.handle
        snapshot, now_s = handle.snapshot, handle.now_s
        before = [*snapshot.placements, *snapshot.nominations]
        has_started = await self._backlog.attempt(job)
        records, old = (snapshot.placement(pod.uid) for pod in job.pods), set(map(id, before))
        if new := [each for each in records if each and id(each) not in old]:
            nodes = {view.name: view.node for view in snapshot.nodes if view.node}
            attempt = Try(now_s, nodes, before, new, self._reservation(job))
            self._checker.report(f"{job.pods[0].key} was given room", self._teams.tried(attempt))
        return has_started

    def _reservation(self, passing: WaitingJob) -> Reservation | None:
        """Another job's. The metrics have its nodes and its start, and the messages say whose it is."""
        plugin = self._plugin
        for use in (each for each in plugin.queue_use() if each.reserved_nodes):
            for job in (each for each in self.waiting if each is not passing):
                if HAS_NODES in plugin.describe_wait(job.pods[0]):
                    (gangs,) = plugin.handle.plugins("members_needed", at="group")
                    pods, start_s = [each.pod for each in job.pods], use.expected_start_s or math.inf
                    needed = max(gangs.members_needed(job.pods), 1)
                    return Reservation(pods, needed, frozenset(use.reserved_nodes), start_s)
        return None
