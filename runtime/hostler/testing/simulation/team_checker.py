"""The checker of what the queues decide. It sees each try of a job, with the snapshot's records before it.

Those records are what the scheduler knew, and other rules hold them to the cluster. Here they are only added
up anew. Limits are also checked against the cluster itself, at each binding.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hostler.cluster.embedded import EmbeddedCluster
from hostler.objects import Node, Pod, ResourceClaimTemplate, seconds_of
from hostler.snapshot.placement import Placement
from hostler.testing.simulation.promises import HAS_NODES, HAS_QUOTA, Promises, Reservation
from hostler.testing.simulation.quota_rules import Charge, Quotas, against_policy, borrows, unjust_reclaim
from hostler.testing.simulation.rules import is_running, job_of, limit_of, priority_of
from hostler.testing.simulation.scenario import GANG, GANG_SIZE
from hostler.testing.simulation.teams import Teams


class Try(NamedTuple):
    """A try that gave a job `new` records. `nodes` are the snapshot's, by name."""

    now_s: float
    nodes: Mapping[str, Node]
    before: Sequence[Placement]
    new: Sequence[Placement]
    reservation: Reservation | None


class TeamChecker:
    """It gives `note` what shows that a run has put its rules to use."""

    def __init__(self, teams: Teams, cluster: EmbeddedCluster, note: Callable[[str, str], None]) -> None:
        self.teams, self._cluster, self._note = teams, cluster, note
        (request,) = cluster.objects(ResourceClaimTemplate)[0].spec.spec.devices.requests
        self.quotas = Quotas(teams, request.exactly.count if request.exactly else 0)
        self.promises = Promises(note)
        self._passing: set[str] = set()  # A forecast counts a job that was nominated only once it starts.

    def bound(
        self, pod: Pod, others: Sequence[Pod], steady: Mapping[str, Node], nodes: list[Node]
    ) -> list[str]:
        """The flavor of a pod's node is known only while that node is there."""
        known = (each for each in others if each.spec.node_name in steady or not self.teams.flavors[1:])
        charges = [self.quotas.on(each, each.spec.node_name) for each in known]
        return list(self.quotas.exceeded([self.quotas.on(pod, pod.spec.node_name)], charges, nodes))

    def told(self, pod: Pod, message: str) -> None:
        team = self.teams.of(pod)
        if HAS_NODES in message or HAS_QUOTA in message or (team and team.is_strict):
            self.promises.outranked_by(lambda holder: self.teams.of(holder) is team, pod)
        self.promises.told(pod, message, self._cluster.clock.now_s)

    def tried(self, attempt: Try) -> Iterator[str]:
        self.promises.started(attempt.new[0].pod.pod)
        if job_of(attempt.new[0].pod.pod) in self._passing:
            self.promises.void()
        if attempt.new[0].victims:
            yield from self._preemption(attempt)
        if attempt.reservation:
            yield from self._backfill(attempt, attempt.reservation)

    def _preemption(self, attempt: Try) -> Iterator[str]:
        chosen, leaving = attempt.new[0].victims, {uid for each in attempt.before for uid in each.victims}
        staying = [r for r in _of_others(attempt) if not (r.pod.terminating or r.pod.uid in leaving)]
        victims = self._maybe(attempt, [each for each in staying if each.pod.uid in chosen])
        rest = [each for each in staying if each.pod.uid not in chosen]
        job = self._charges(attempt.new)[: self._least_size(attempt)]
        oldest = min(self._charges(attempt.new), key=lambda each: each.pod.metadata.creation_timestamp)
        for victim in victims:
            yield from against_policy(oldest, victim)
        yield from unjust_reclaim(job, victims, self._surely(attempt, rest), self._maybe(attempt, rest))
        if job[0].team and any(each.team not in (None, job[0].team) for each in victims):
            self._note("reclaimed", f"for {job[0].pod.key}")

    def _least_size(self, attempt: Try) -> int:
        """Members above a gang's minimum evict nobody, and so may borrow."""
        marks, new = attempt.new[0].pod.pod.metadata.annotations, {each.pod.uid for each in attempt.new}
        fellows = {each.pod.uid: each.pod.pod for each in attempt.before if not each.nominated}
        fellows |= {p.metadata.uid: p for p in self._cluster.objects(Pod) if p.status.phase == "Succeeded"}
        others = (pod for uid, pod in fellows.items() if uid not in new)
        count = sum(pod.metadata.annotations.get(GANG) == marks.get(GANG) for pod in others)
        return max(int(marks.get(GANG_SIZE, 1)) - count, 1)

    def _backfill(self, attempt: Try, reservation: Reservation) -> Iterator[str]:
        """A pod that was nominated for its node has been judged then."""
        nominated = {(each.pod.uid, each.node_name) for each in attempt.before}
        if not (new := [each for each in attempt.new if (each.pod.uid, each.node_name) not in nominated]):
            return
        pod, start_s, holder = new[0].pod.pod, reservation.start_s, reservation.pods[0]
        takes_nodes = not reservation.nodes.isdisjoint(each.node_name for each in new)
        end_s = attempt.now_s + limit_of(pod)
        if end_s <= start_s and end_s < math.inf:
            if takes_nodes:
                self._note("backfilled", f"{pod.key} before {holder.key}")
            return
        flavor = self.teams.flavor_of[min(reservation.nodes)]
        reserved = [self.quotas.charge(each, flavor) for each in reservation.pods[: reservation.needed]]
        if priority_of(pod) > priority_of(holder) or self._is_owed(attempt, reserved):
            self.promises.void()
            self._passing.add(job_of(pod))
        elif takes_nodes:
            yield f"it delays {holder.name}, whose reserved node it takes"
        elif start_s < math.inf:
            lasting = [each for each in _of_others(attempt) if _end(each, attempt.now_s) > start_s + 1]
            kept, nodes = [r for r in lasting if r.pod.uid not in new[0].victims], attempt.nodes.values()
            without, with_it = (
                self._surely(attempt, lasting),
                self._surely(attempt, kept) + self._charges(new),
            )
            had_quota = not any(self.quotas.exceeded(reserved, without, nodes))
            if had_quota and any(self.quotas.exceeded(reserved, with_it, nodes)):
                yield f"it delays {holder.name}, whose reserved quota it takes"

    def _is_owed(self, attempt: Try, reserved: list[Charge]) -> bool:
        """Whether the job is within its guarantee, where the one that has reserved would borrow."""
        job, records = self._charges(attempt.new)[: self._least_size(attempt)], _of_others(attempt)
        team, other = job[0].team, reserved[0].team
        if not (team and other) or team is other:
            return False
        kept = [each for each in records if each.pod.uid not in attempt.new[0].victims]
        return not borrows(team, job[0].flavor, self._surely(attempt, kept) + job) and borrows(
            other, reserved[0].flavor, self._maybe(attempt, records) + reserved
        )

    def _charges(self, records: Sequence[Placement]) -> list[Charge]:
        return [self.quotas.on(each.pod.pod, each.node_name) for each in records]

    def _surely(self, attempt: Try, records: Sequence[Placement]) -> list[Charge]:
        """It may have heard that a pod's node or its claim has gone, and not yet that the pod has."""
        running = {pod.metadata.uid for pod in self._cluster.objects(Pod) if is_running(pod)}
        with_node = (each for each in records if each.node_name in attempt.nodes)
        return self._charges([r for r in with_node if r.pod.uid in running or not r.pod.spec.resource_claims])

    def _maybe(self, attempt: Try, records: Sequence[Placement]) -> list[Charge]:
        """A pod whose node has gone may be of any flavor."""
        homeless = [each.pod.pod for each in records if each.node_name not in attempt.nodes]
        return self._charges([each for each in records if each.node_name in attempt.nodes]) + [
            self.quotas.charge(pod, flavor) for pod in homeless for flavor in self.teams.flavors
        ]


def _of_others(attempt: Try) -> list[Placement]:
    own = {each.pod.uid for each in attempt.new}
    return [each for each in attempt.before if each.pod.uid not in own]


def _end(record: Placement, now_s: float) -> float:
    pod = record.pod.pod
    if pod.metadata.deletion_timestamp:
        return now_s
    return (seconds_of(pod.status.start_time) if pod.status.start_time else now_s) + limit_of(pod)
