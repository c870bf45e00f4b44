"""InterPodAffinity. Both the pod's own terms and those of placed pods come down to tallies by node."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hostler import (
    MAX_SCORE,
    Change,
    Event,
    Handle,
    Ints,
    Mask,
    Nodes,
    Plugin,
    PodInfo,
    PodTemplate,
    Rejections,
    Status,
    Tally,
    per_template,
)
from hostler.objects import Namespace, Pod
from hostler_plugins.inter_pod_affinity.terms import PlacedTerms, Role, all_of, terms_of

TOO_FAR = Status.unresolvable("node(s) didn't match pod affinity rules")
TOO_NEAR = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
UNWELCOME = Status.unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")


class AffinityArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    hard_pod_affinity_weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1
    """How much a placed pod's required affinity draws the pods that it matches."""
    ignore_preferred_terms_of_existing_pods: bool = False
    """Score only pods that have preferences of their own."""


class _TermTallies(msgspec.Struct):
    """All that draws or repels one template's pods, as (tally, topology key), for one version of the
    terms."""

    version: int = -1
    needs: list[tuple[Tally, str]] = []
    may_be_first: bool = False
    avoids: list[tuple[Tally, str]] = []
    avoided_by: list[tuple[Tally, str]] = []
    preferences: list[tuple[Tally, str, int]] = []


class InterPodAffinity(Plugin):
    args: AffinityArgs
    watches = (Namespace,)
    wakes_on = (
        Event.POD_ADDED,
        Event.POD_REMOVED,
        Event.POD_CHANGED,
        Event.NODE_LABELS,
        Event.NODE_REMOVED,
        Namespace,
    )

    def __init__(self, args: AffinityArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._snapshot = handle.snapshot
        self._kept = per_template(lambda pod: [_TermTallies()])
        handle.snapshot.index(PlacedTerms)  # Made now, it grows as pods are listed, and not in one long step.

    def _terms(self, pod: PodTemplate) -> _TermTallies:
        kept, placed = self._kept(pod), self._snapshot.index(PlacedTerms)
        if kept[0].version != placed.version:
            kept[0] = self._gather(pod, placed)
        return kept[0]

    def _gather(self, pod: PodTemplate, placed: PlacedTerms) -> _TermTallies:
        snapshot, terms = self._snapshot, _TermTallies(placed.version)
        features = self.handle.features
        own = [
            (term, weight, term.query(snapshot, pod.namespace, features)) for term, weight in terms_of(pod)
        ]
        if needed := [(term, query) for term, _, query in own if term.role is Role.ATTRACTS]:
            query = all_of([query for _, query in needed])  # one pod must meet all of them
            terms.needs = [(snapshot.count(query, pod), term.topology_key) for term, _ in needed]
            terms.may_be_first = query.covers(pod.namespace, False) and query.selector.matches(pod.labels)
        for term, weight, query in own:
            if term.role is Role.REPELS:
                terms.avoids.append((snapshot.count(query, pod), term.topology_key))
            elif term.role is Role.PREFERS:
                terms.preferences.append((snapshot.count(query, pod), term.topology_key, weight))
        is_scored = bool(terms.preferences) or not self.args.ignore_preferred_terms_of_existing_pods
        for term, tally in placed.about(pod):
            weight = 1 if term.role is Role.PREFERS else self.args.hard_pod_affinity_weight
            if term.role is Role.REPELS:
                terms.avoided_by.append((tally, term.topology_key))
            elif is_scored and weight:
                terms.preferences.append((tally, term.topology_key, weight))
        return terms

    def pre_filter(self, pod: PodInfo) -> Status | None:
        terms = self._terms(pod.template)
        return None if terms.needs or terms.avoids or terms.avoided_by else Status.SKIP

    def filter_nodes(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        """A node has the first of the three reasons that holds."""
        terms, rejected = self._terms(pod.template), None
        rejections: dict[Status, Mask] = {}
        if terms.needs:
            rejected = rejections[TOO_FAR] = self._too_far(terms, nodes)
        for reason, tallies in (TOO_NEAR, terms.avoids), (UNWELCOME, terms.avoided_by):
            near = None
            for tally, key in tallies:
                more = nodes.narrow(tally.around(self._snapshot.nodes, key) > 0)
                near = more if near is None else near | more
            if near is not None:
                rejections[reason] = near if rejected is None else near > rejected
                rejected = near if rejected is None else near | rejected
        return rejections

    def filter_after_preemption(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        snapshot, template = self._snapshot, pod.template
        too_near, unwelcome = np.zeros((2, len(nodes)), bool)
        for term, _ in terms_of(template):
            if term.role is Role.REPELS:
                query = term.query(snapshot, pod.namespace, self.handle.features)
                evictable = snapshot.count(replace(query, below_priority=pod.priority), template)
                near = snapshot.count(query, template).around(nodes, term.topology_key)
                too_near |= near > nodes.narrow(evictable.by_row())
        placed = snapshot.index(PlacedTerms)
        for term, tally in placed.about(template):
            if term.role is Role.REPELS:
                may_go = nodes.narrow(tally.by_row()) if placed.lowest_priority(term) < pod.priority else 0
                unwelcome |= tally.around(nodes, term.topology_key) > may_go
        too_far, terms = np.zeros(len(nodes), bool), self._terms(template)
        if terms.needs:  # With the last of its group gone from a node, the pod might be the first there.
            too_far = self._too_far(terms, nodes) & (nodes.narrow(terms.needs[0][0].by_row()) == 0)
        return {TOO_FAR: too_far, TOO_NEAR: too_near > too_far, UNWELCOME: unwelcome > (too_far | too_near)}

    def most_members(self, pods: Sequence[PodTemplate], nodes: Nodes) -> Ints | None:
        """One, where all of them shun each other."""
        for term, weight in terms_of(pods[0]):
            if term.role is Role.REPELS and all(
                (term, weight) in terms_of(pod)
                and pod.namespace in term.namespaces
                and term.selector.matches(pod.labels)
                for pod in pods
            ):
                return np.where(nodes.label(term.topology_key).ids > 0, 1, len(pods))
        return None

    def _too_far(self, terms: _TermTallies, nodes: Nodes) -> Mask:
        """The first pod of a group that wants to be near itself may go to any node that has the keys."""
        everywhere = self._snapshot.nodes
        is_first = terms.may_be_first and not any(
            tally.by_domain(everywhere.label(key))[1:].any() for tally, key in terms.needs
        )
        too_far = np.zeros(len(nodes), bool)
        for tally, key in terms.needs:
            too_far |= (nodes.label(key).ids if is_first else tally.around(nodes, key)) == 0
        return too_far

    def pre_score(self, pod: PodInfo, nodes: Nodes) -> Status | None:
        return None if self._terms(pod.template).preferences else Status.SKIP

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> NDArray[np.int16] | int:
        pull = None
        for tally, key, weight in self._terms(pod.template).preferences:
            part = tally.around(self._snapshot.nodes, key)
            part = part if weight == 1 else part * weight
            pull = part if pull is None else pull + part
        if pull is None:
            return 0
        pull = nodes.narrow(pull)
        least, most = pull.item(pull.argmin()), pull.item(pull.argmax())
        if least == most:
            return 0
        share = (pull - least if least else pull).astype(float)
        share /= most - least
        share *= MAX_SCORE
        return share.astype(np.int16)

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        """Only labels are compared here, so a pod in another namespace may cause a needless try."""
        if not isinstance(change.old or change.new, Pod):
            return True
        own = terms_of(pod)
        if isinstance(change.new, Pod) and any(
            term.role is Role.ATTRACTS and term.selector.matches(change.new.metadata.labels)
            for term, _ in own
        ):
            return True
        if not isinstance(change.old, Pod):
            return False
        gone = PodInfo(change.old).template
        return any(
            term.role is not Role.PREFERS and term.selector.matches(gone.labels) for term, _ in own
        ) or any(term.role is Role.REPELS and term.selector.matches(pod.labels) for term, _ in terms_of(gone))
