"""The checker of bindings and evictions.

A scheduler cannot know what its watch has not shown it. So each decision comes with a `Horizon`, and where
the cluster changed beyond that, the decision has the benefit of the doubt. There is none for the pods that
schedulers in the simulation have bound: those must be counted however late the watch is.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import anyio

from hostler.cluster.embedded import EmbeddedCluster
from hostler.objects import Node, Pod
from hostler.scheduling.outcomes import Decision
from hostler.testing.simulation import claim_rules, rules
from hostler.testing.simulation.gang_rules import GangEvictions
from hostler.testing.simulation.history import History, Horizon
from hostler.testing.simulation.preemptions import Preemptions
from hostler.testing.simulation.team_checker import TeamChecker
from hostler.testing.simulation.teams import Teams

_MAX_DECISIONS_IN_INSTANT = 10_000


class Violation(AssertionError):
    """The scheduler broke a guarantee."""


class Choice(NamedTuple):
    """A decision that may become a binding, and what was wrong with it when it was made."""

    horizon: Horizon
    faults: list[str]


def demand_none(subject: str, faults: Iterable[str]) -> None:
    if found := list(dict.fromkeys(faults)):
        raise Violation(f"{subject}: {'; '.join(found)}")


class Checker:
    """`bound` has the node of every pod that was ever bound, by UID."""

    def __init__(
        self,
        cluster: EmbeddedCluster,
        teams: Teams | None = None,
        note: Callable[[str, str], None] = lambda *_: None,
    ) -> None:
        self._cluster = cluster
        self.history = History()
        self.preemptions = Preemptions(self.history, by_priority=teams is None)
        self.teams = TeamChecker(teams, cluster, note) if teams else None
        self._gangs = GangEvictions(self.history, note)
        self._victim_since: dict[str, Horizon] = {}
        self._bound_by_others: dict[str, int] = {}  # at which version
        self._chosen: dict[tuple[str, str], Pod] = {}
        self._alarm = anyio.Event()
        self._faults: list[tuple[str, list[str]]] = []
        self._instant_s, self._decisions_in_instant = 0.0, 0
        self.bound: dict[str, str] = {}

    async def raise_violation(self) -> None:
        """Raises the first `Violation`. Raised where it is found, it would pass for a plugin's failure."""
        await self._alarm.wait()
        demand_none(*self._faults[0])

    def report(self, subject: str, faults: Iterable[str]) -> None:
        if found := list(faults):
            self._faults.append((subject, found))
            self._alarm.set()

    def bound_by_another(self, pod: Pod) -> None:
        self._bound_by_others[pod.metadata.uid] = int(pod.metadata.resource_version)
        self.bound[pod.metadata.uid] = pod.spec.node_name

    def chosen(self, pod: Pod, node_name: str, horizon: Horizon) -> Choice:
        """A scheduler has decided. What depends on other pods being there is judged now."""
        versions = self.history.node_versions(node_name, horizon)
        faults = min((list(rules.on_node(pod, node)) for node in versions), key=len, default=["it is gone"])
        if versions:
            steady, uid = self.history.steady_nodes(horizon), pod.metadata.uid
            known = self._must_know(horizon)
            surely = [
                (other, steady[other.spec.node_name]) for other in known if other.spec.node_name in steady
            ]
            maybe = [(other, node) for other, node in self._may_know(horizon) if other.metadata.uid != uid]
            faults += rules.affinity(pod, versions[0], surely, maybe)
            if all(
                name in steady or not self.history.node_versions(name, horizon) for name in self.history.nodes
            ):
                faults += rules.spread(pod, versions[0], list(steady.values()), surely, maybe)
        self._chosen[pod.metadata.uid, node_name] = pod
        return Choice(horizon, faults)

    def binding_requested(self, pod: Pod, node_name: str, horizon: Horizon) -> None:
        if not self.history.node_versions(node_name, horizon):
            self.report(f"{pod.name} was bound to {node_name}", ["that node was known to be gone"])

    def binding(self, pod: Pod, choice: Choice | None) -> None:
        """A scheduler has just bound the pod."""
        name, uid = pod.spec.node_name, pod.metadata.uid
        subject, self.bound[uid] = f"{pod.metadata.name} was bound to {name}", name
        if choice is None or choice.faults:
            self.report(subject, choice.faults if choice else ["no such decision was made for this pod"])
            return
        others = [other for other in self._must_know(choice.horizon) if other.metadata.uid != uid]
        neighbours = [other for other in others if other.spec.node_name == name]
        versions, steady = (
            self.history.node_versions(name, choice.horizon),
            self.history.steady_nodes(choice.horizon),
        )
        # A neighbour may have been decided later than the pod, by a later version of the node.
        shortages = set.intersection(*(set(rules.room(pod, node, neighbours)) for node in versions))
        self.report(subject, sorted(shortages))
        self.report(subject, claim_rules.held(self._cluster, pod, versions[0], others))
        if self.teams:
            nodes = [
                v for each in self.history.nodes for v in self.history.node_versions(each, choice.horizon)[:1]
            ]
            self.report(subject, self.teams.bound(pod, others, steady, nodes))
        if name in steady:
            placed = [
                (other, steady[other.spec.node_name]) for other in others if other.spec.node_name in steady
            ]
            self.report(subject, rules.anti_affinity(pod, steady[name], placed))

    def written(self) -> None:
        """A scheduler has just changed a claim or a volume."""
        self.report("a claim was written", claim_rules.given_twice(self._cluster))

    def decided(self, decisions: Sequence[Decision], horizon: Horizon) -> None:
        """`horizon` is what the scheduler had been told before it began on these."""
        if anyio.current_time() != self._instant_s:
            self._instant_s, self._decisions_in_instant = anyio.current_time(), 0
        self._decisions_in_instant += len(decisions)
        if self._decisions_in_instant > _MAX_DECISIONS_IN_INSTANT:
            self.report("the scheduler spins", ["it tries pods without end, and no time passes"])
        for decision in decisions:
            self.report(f"{decision.pod.key} preempts", self.preemptions.decided(decision, horizon))
            self._victim_since |= {victim.metadata.uid: horizon for victim in decision.victims}
            if self.teams:
                self.teams.told(decision.pod, decision.message)

    def eviction_requested(self, key: str, uid: str, horizon: Horizon) -> None:
        self.report(f"{key} was evicted", self.preemptions.requested(uid, horizon))

    def evicted(self, victim: Pod) -> None:
        self.preemptions.evicted(victim)
        if horizon := self._victim_since.get(victim.metadata.uid):
            self._gangs.evicted(victim, horizon)

    def gangs_left_short(self) -> Iterator[str]:
        given_nodes = {*self.bound, *(uid for uid, _ in self._chosen)}
        return self._gangs.left_short(self._cluster.objects(Pod), given_nodes, self._bound_by_others)

    def _must_know(self, horizon: Horizon) -> list[Pod]:
        return [
            pod
            for pod in self._cluster.objects(Pod)
            if rules.is_running(pod) and self._bound_by_others.get(pod.metadata.uid, 0) <= horizon.pods
        ]

    def _may_know(self, horizon: Horizon) -> Iterator[tuple[Pod, Node]]:
        """Pods that were bound, or only chosen a node for, and of whose end the scheduler may not have
        heard."""
        places = {*self._chosen, *self.bound.items()}
        for uid, node_name in sorted(places):
            last = self.history.pods[uid][-1]
            has_ended = last.deleted and int(last.object.metadata.resource_version) <= horizon.pods
            if (uid, node_name) in self._chosen or not has_ended:
                for node in self.history.node_versions(node_name, horizon)[:1]:
                    yield last.object, node
