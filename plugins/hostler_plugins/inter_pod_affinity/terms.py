"""Affinity terms, and an index of those that placed pods have."""

import enum
from collections.abc import Iterator, Mapping
from functools import reduce

import msgspec

from hostler import (
    Features,
    Index,
    PodInfo,
    PodQuery,
    PodTemplate,
    SelectorIndex,
    SnapshotView,
    Tally,
    per_template,
)
from hostler.objects import Namespace, Object, PodAffinityTerm, Selector


class Role(enum.IntEnum):
    ATTRACTS = enum.auto()
    REPELS = enum.auto()
    PREFERS = enum.auto()


class Term(msgspec.Struct, frozen=True, cache_hash=True):
    role: Role
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    def covers(self, namespace: str, its_labels: Mapping[str, str]) -> bool:
        by_label = self.namespace_selector
        return namespace in self.namespaces or (by_label is not None and by_label.matches(its_labels))

    def query(self, snapshot: SnapshotView, own_namespace: str, features: Features) -> PodQuery:
        """The pods that the term is about, given the namespaces that exist now."""
        by_label = self.namespace_selector
        if by_label is None:
            return PodQuery(self.selector, self.namespaces)
        # Some versions also hold the selector against no labels at all, so that one such as "has no team"
        # covers every namespace. That is copied, except where it would let a required affinity go unmet.
        has_fault = features.has("NamespaceSelectorFault") and not features.has("NamespaceSelectorMended")
        if not by_label.requirements or (
            has_fault and self.role is not Role.ATTRACTS and by_label.matches({})
        ):
            return PodQuery(self.selector)
        known = {own_namespace, *snapshot.all(Namespace), *snapshot.index(PlacedTerms).namespaces}
        selected = {name for name in known if by_label.matches(_labels_of(name, snapshot))}
        return PodQuery(self.selector, self.namespaces | selected)


def _labels_of(namespace: str, snapshot: SnapshotView) -> Mapping[str, str]:
    """Files often leave a namespace out. It would have its name as a label all the same."""
    known = snapshot.get(Namespace, namespace)
    return known.metadata.labels if known else {"kubernetes.io/metadata.name": namespace}


def all_of(queries: list[PodQuery]) -> PodQuery:
    """The pods that every one of the queries finds."""
    limits = [query.namespaces for query in queries if query.namespaces is not None]
    selector = reduce(Selector.__and__, (query.selector for query in queries))
    return PodQuery(selector, frozenset.intersection(*limits) if limits else None)


def terms_of(pod: PodTemplate) -> list[tuple[Term, int]]:
    """The pod's terms with their weights: 1 for a required one, and negative for a preference to stay
    away."""
    affinity = pod.spec.affinity
    near, far = affinity.pod_affinity, affinity.pod_anti_affinity
    return _compiled(pod) if near.required or near.preferred or far.required or far.preferred else []


def _compile(pod: PodTemplate) -> Iterator[tuple[Term, int]]:
    def term(role: Role, source: PodAffinityTerm) -> Term:
        by_label = None if source.namespace_selector is None else Selector.of(source.namespace_selector)
        names = source.namespaces or ((pod.namespace,) if by_label is None else ())
        return Term(role, source.topology_key, Selector.of(source.label_selector), frozenset(names), by_label)

    affinity = pod.spec.affinity
    for terms, role, sign in (
        (affinity.pod_affinity, Role.ATTRACTS, 1),
        (affinity.pod_anti_affinity, Role.REPELS, -1),
    ):
        for required in terms.required:
            yield term(role, required), 1
        for preferred in terms.preferred:
            yield term(Role.PREFERS, preferred.pod_affinity_term), sign * preferred.weight


_compiled = per_template(lambda pod: list(_compile(pod)))


class PlacedTerms(Index):
    """For each distinct term of the placed pods, its summed weight on each node.

    `version` rises when a term first appears or its last holder goes, and when a namespace changes or gets
    its first pod. `namespaces` counts the placed pods in each.
    """

    kinds = (Namespace,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._tallies: dict[Term, Tally] = {}
        self._holders: dict[Term, dict[int, int]] = {}  # how many, by priority
        self._by_selector: SelectorIndex[Term] = SelectorIndex()
        self.namespaces: dict[str, int] = {}
        self.version = 0

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        namespace = pod.template.namespace
        before = self.namespaces.pop(namespace, 0)
        if before + sign:
            self.namespaces[namespace] = before + sign
        if not before:
            self.version += 1
        for term, weight in terms_of(pod.template):
            if term not in self._tallies:
                self._tallies[term], self._holders[term] = Tally(self.snapshot), {}
                self._by_selector.add(term, term.selector)
                self.version += 1
            self._tallies[term].add(node_name, sign * weight)
            holders, priority = self._holders[term], pod.template.priority
            if count := holders.pop(priority, 0) + sign:
                holders[priority] = count
            elif not holders:
                del self._tallies[term], self._holders[term]
                self._by_selector.remove(term)
                self.version += 1

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        self.version += 1

    def lowest_priority(self, term: Term) -> int:
        """Among the placed pods that have the term."""
        return min(self._holders[term])

    def about(self, pod: PodTemplate) -> list[tuple[Term, Tally]]:
        """The placed pods' terms that match this pod."""
        if not self._tallies:
            return []
        its_labels = _labels_of(pod.namespace, self.snapshot)
        matching = self._by_selector.matching(pod.labels)
        return [(term, self._tallies[term]) for term in matching if term.covers(pod.namespace, its_labels)]
