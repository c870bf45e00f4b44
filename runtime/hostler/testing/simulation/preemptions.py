"""The checker's rules for preemption. Each method yields what is broken."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hostler.objects import Pod
from hostler.scheduling.outcomes import Decision
from hostler.testing.simulation.history import History, Horizon


class _UnderWay(NamedTuple):
    decision: Decision
    term: int
    node_events: int


class Preemptions:
    """`term` counts the changes of leader."""

    def __init__(self, history: History) -> None:
        self._history, self.term = history, 0
        self._claims: dict[str, list[Decision]] = defaultdict(list)  # by victim
        self._under_way: dict[str, _UnderWay] = {}  # by preemptor
        self._evicted: dict[str, int] = {}  # in which term

    def decided(self, decision: Decision) -> Iterator[str]:
        uid, node_name = decision.pod.metadata.uid, decision.nominated_node_name
        earlier = self._under_way.pop(uid, None)
        if not decision.victims:
            if earlier and earlier.decision.nominated_node_name == node_name:
                self._under_way[uid] = earlier
        else:
            if earlier and self._must_be_taken_up(earlier, decision.pod):
                yield "the last leader's victims are still terminating"
            self._under_way[uid] = _UnderWay(decision, self.term, len(self._history.nodes[node_name]))
        for victim in decision.victims:
            if _priority(victim) >= _priority(decision.pod):
                yield f"the priority of {victim.key} is no lower"
            self._claims[victim.metadata.uid].append(decision)
        for other, (claim, *_) in list(self._under_way.items()):
            if claim.nominated_node_name == node_name and _priority(claim.pod) < _priority(decision.pod):
                del self._under_way[other]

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
            and len(self._history.nodes[name]) == earlier.node_events
            and any(not (last.deleted or last.object.finished) for last in latest)
        )

    def requested(self, victim_uid: str, horizon: Horizon) -> Iterator[str]:
        """A scheduler is about to ask for an eviction."""
        if not self._claims[victim_uid]:
            yield "it is nobody's victim"
        elif not any(self._may_stand(claim, horizon) for claim in self._claims[victim_uid]):
            yield "no pending pod needs its room"

    def evicted(self, victim: Pod) -> None:
        self._evicted.setdefault(victim.metadata.uid, self.term)

    def _may_stand(self, claim: Decision, horizon: Horizon) -> bool:
        return bool(self._history.node_versions(claim.nominated_node_name, horizon)) and not any(
            event.deleted or event.object.spec.node_name or event.object.metadata.deletion_timestamp
            for event in self._history.told_of(claim.pod.metadata.uid, horizon)
        )


def _priority(pod: Pod) -> int:
    return pod.spec.priority or 0
