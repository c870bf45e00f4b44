"""Which waiting jobs of teams could start, and which should have a reservation."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from hostler.cluster.embedded import EmbeddedCluster
from hostler.objects import Node, Pod, seconds_of
from hostler.testing.simulation.promises import HAS_NODES, HAS_QUOTA
from hostler.testing.simulation.quota_rules import Charge, against_policy, borrows
from hostler.testing.simulation.recovery import fits, needed_of, waiting_jobs
from hostler.testing.simulation.rules import is_running, job_of, limit_of, priority_of
from hostler.testing.simulation.scenario import GANG
from hostler.testing.simulation.team_checker import TeamChecker


class TeamWaits:
    """For a cluster that the scheduler sees as it is. `told` has what waiting pods are told, by UID."""

    def __init__(self, checker: TeamChecker, cluster: EmbeddedCluster, told: Mapping[str, str]) -> None:
        self._teams, self._quotas, self._cluster, self._told = checker.teams, checker.quotas, cluster, told
        self._jobs, self._nodes = waiting_jobs(cluster), cluster.objects(Node)
        self._running = [pod for pod in cluster.objects(Pod) if is_running(pod)]

    def overlooked(self, excused: Collection[str], reserved_nodes: Collection[str]) -> Iterator[str]:
        """At rest. No pod with a limit runs, so the start of whatever is reserved is unknown."""
        for job in (job for job in self._jobs if job[0].metadata.uid not in excused):
            if self._is_behind(job):
                continue
            holders = [each for each in self._jobs if self._must_leave_alone(job, each)]
            is_kept_off = any(HAS_NODES in self._message(each) for each in holders)
            nodes = [node for node in self._nodes if not (is_kept_off and node.name in reserved_nodes)]
            if self._could_start(job, self._running, nodes, holders):
                yield f"{job[0].key} is pending, and fits within its quota"
            elif not holders and (victim := self._reclaimable(job)):
                yield f"{job[0].key} is pending, and could reclaim from {victim.key}"

    def unserved(self, created_s: tuple[float, float]) -> Iterator[str]:
        """Overdue jobs that would start once the pods with limits end, in queues where nobody reserves."""
        lasting = [pod for pod in self._running if limit_of(pod) == math.inf]
        reserving = [self._teams.of(job[0]) for job in self._jobs if self._has_reserved(job)]
        for job in self._jobs:
            is_overdue = created_s[0] <= seconds_of(job[0].metadata.creation_timestamp) <= created_s[1]
            is_unserved = self._message(job) and self._teams.of(job[0]) not in reserving
            is_due = is_overdue and is_unserved and needed_of(self._cluster, job) > 0
            if is_due and not self._is_behind(job) and self._could_start(job, lasting, self._nodes):
                yield job[0].key

    def _message(self, job: Sequence[Pod]) -> str:
        return self._told.get(job[0].metadata.uid, "")

    def _has_reserved(self, job: Sequence[Pod]) -> bool:
        return HAS_NODES in self._message(job) or HAS_QUOTA in self._message(job)

    def _must_leave_alone(self, job: Sequence[Pod], holder: Sequence[Pod]) -> bool:
        is_bound_by = HAS_NODES in self._message(holder) or self._teams.of(job[0]) is self._teams.of(
            holder[0]
        )
        may_pass = (
            holder is job or priority_of(job[0]) > priority_of(holder[0]) or limit_of(job[0]) < math.inf
        )
        return self._has_reserved(holder) and is_bound_by and not may_pass

    def _is_behind(self, job: Sequence[Pod]) -> bool:
        """In a strict queue. The order is the scheduler's, but one that says so must have a job ahead."""
        team = self._teams.of(job[0])
        return bool(team and team.is_strict) and any(
            self._teams.of(other[0]) is team
            and priority_of(other[0]) >= priority_of(job[0])
            and 0 < needed_of(self._cluster, other) <= len(other)
            and f"{job_of(other[0])} to start" in self._message(job)
            and " to start" not in self._message(other).partition(". It has")[0]
            for other in self._jobs
        )

    def _charges(self, pods: Sequence[Pod]) -> list[Charge]:
        return [self._quotas.on(pod, pod.spec.node_name) for pod in pods]

    def _could_start(
        self, job: Sequence[Pod], running: Sequence[Pod], nodes: list[Node], holders: Sequence[list[Pod]] = ()
    ) -> bool:
        if self._teams.of(job[0]) is None:
            return fits(self._cluster, job, running, nodes)
        fellows = {each.flavor for each in self._charges(running) if job_of(each.pod) == job_of(job[0])}
        for flavor in fellows if len(fellows) == 1 else () if fellows else self._teams.flavors:
            kept = [charge for holder in holders for charge in self._least(holder, flavor)]
            of_flavor = [node for node in nodes if self._teams.flavor_of[node.name] == flavor]
            charges, is_open = self._charges(running), [n for n in self._nodes if not n.spec.unschedulable]
            outside = (each for each in charges if not (each.team or each.pod.spec.resource_claims))
            taken = sum(each.gpus for each in outside if each.flavor == flavor)
            excess = self._quotas.exceeded(self._least(job, flavor), charges + kept, is_open, taken)
            if not any(excess) and fits(self._cluster, job, running, of_flavor):
                return True
        return False

    def _least(self, job: Sequence[Pod], flavor: str) -> list[Charge]:
        return [self._quotas.charge(pod, flavor) for pod in job[: max(needed_of(self._cluster, job), 1)]]

    def _reclaimable(self, job: Sequence[Pod]) -> Pod | None:
        """One pod, of a queue that borrows at every level, without which the job starts in its guarantee."""
        team, charges = self._teams.of(job[0]), self._charges(self._running)
        for victim in charges if team else ():
            least, other = self._least(job, victim.flavor), victim.team
            if not (team and other) or other is team or GANG in victim.pod.metadata.annotations:
                continue
            levels = [each for each in other.lineage() if each not in team.lineage()]
            if (
                all(borrows(each, victim.flavor, charges) for each in levels)
                and not borrows(team, victim.flavor, charges + least)
                and not any(against_policy(least[0], victim))
                and self._could_start(job, [p for p in self._running if p is not victim.pod], self._nodes)
            ):
                return victim.pod
        return None
