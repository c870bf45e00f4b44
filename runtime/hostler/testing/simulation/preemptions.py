"""The checker's rules for preemption. Each method yields what is broken."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hostler.objects import Pod
from hostler.scheduling.outcomes import Decision
from hostler.testing.simulation.history import History, Horizon
from hostler.testing.simulation.rules import job_of, priority_of

_MAX_VICTIMS = 300
"""Far more than a run has pods. A loop of evictions takes almost no virtual time, so nothing else ends it."""


class _UnderWay(NamedTuple):
    decision: Decision
    term: int
    horizon: Horizon


class Preemptions:
    """`term` counts the changes of leader. Unless `by_priority`, other rules say who may be a victim."""

    def __init__(self, history: History, *, by_priority: bool) -> None:
        self._history, self._by_priority, self.term = history, by_priority, 0
        self._claims: dict[str, list[Decision]] = defaultdict(list)  # by victim
        self._under_way: dict[str, _UnderWay] = {}  # by preemptor
        self._requested: set[str] = set()
        self._evicted: dict[str, int] = {}  # in which term

    def decided(self, decision: Decision, horizon: Horizon) -> Iterator[str]:
        uid, node_name = decision.pod.metadata.uid, decision.nominated_node_name
        earlier = self._under_way.pop(uid, None)
        if not decision.victims:
            if earlier and earlier.decision.nominated_node_name == node_name:
                self._under_way[uid] = earlier
        else:
            # In a queue, a job that is ahead may have taken its place, and then it can wait for others.
            may_wait = not self._by_priority and all(map(self._is_leaving, decision.victims))
            if earlier and not may_wait and self._must_be_taken_up(earlier, decision.pod):
                yield "the last leader's victims are still terminating"
            self._under_way[uid] = _UnderWay(decision, self.term, horizon)
        for victim in decision.victims:
            if self._by_priority and priority_of(victim) >= priority_of(decision.pod):
                yield f"the priority of {victim.key} is no lower"
            self._claims[victim.metadata.uid].append(decision)
        for other, (claim, *_) in list(self._under_way.items()):
            if claim.nominated_node_name == node_name and priority_of(claim.pod) < priority_of(decision.pod):
                del self._under_way[other]

    def _is_leaving(self, pod: Pod) -> bool:
        return bool(pod.metadata.deletion_timestamp or self._claims[pod.metadata.uid])

    def _must_be_taken_up(self, earlier: _UnderWay, pod: Pod) -> bool:
        """Only for a pod that nothing but a change to its node could keep from that node."""
        name, spec = earlier.decision.nominated_node_name, pod.spec
        ties = spec.volumes, spec.resource_claims, spec.topology_spread_constraints
        uids = (victim.metadata.uid for victim in earlier.decision.victims)
        evicted = [uid for uid in uids if self._evicted.get(uid, self.term) < self.term]
        latest = (self._history.pods[uid][-1] for uid in evicted)
        return (
            earlier.term < self.term
            and not (any(ties) or spec.affinity.pod_affinity.required)
            and pod.status.nominated_node_name == name
            and name in self._history.steady_nodes(earlier.horizon)
            and any(not (last.deleted or last.object.finished) for last in latest)
        )

    def requested(self, victim_uid: str, horizon: Horizon) -> Iterator[str]:
        """A scheduler is about to ask for an eviction."""
        self._requested.add(victim_uid)
        if len(self._requested) > _MAX_VICTIMS:
            yield "pods are evicted without end"
        if not (claims := self._claims[victim_uid]):
            yield "it is nobody's victim"
        elif not any(self._may_stand(each, horizon) or self._has_begun(each, victim_uid) for each in claims):
            yield "no pending pod needs its room"

    def evicted(self, victim: Pod) -> None:
        self._evicted.setdefault(victim.metadata.uid, self.term)

    def _has_begun(self, claim: Decision, victim_uid: str) -> bool:
        """Once one of a gang's victims may have gone, so must the rest, needed or not."""
        jobs = {each.metadata.uid: job_of(each) for each in claim.victims}
        fellows = [uid for uid, job in jobs.items() if job == jobs[victim_uid] and uid != victim_uid]
        latest = (self._history.pods[uid][-1] for uid in fellows)
        has_lost_one = any(last.deleted or last.object.metadata.deletion_timestamp for last in latest)
        return has_lost_one or not self._requested.isdisjoint(fellows)

    def _may_stand(self, claim: Decision, horizon: Horizon) -> bool:
        return bool(self._history.node_versions(claim.nominated_node_name, horizon)) and not any(
            event.deleted or event.object.spec.node_name or event.object.metadata.deletion_timestamp
            for event in self._history.told_of(claim.pod.metadata.uid, horizon)
        )
