"""PodTopologySpread. It works on the snapshot's counts for each domain, and only then turns to nodes."""

import math

import msgspec
import numpy as np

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
    per_template,
)
from hostler.objects import HOSTNAME_LABEL, Pod
from hostler_plugins.topology_spread.constraints import Constraint, compile_constraints, distinct
from hostler_plugins.topology_spread.defaults import Selectors, SpreadArgs

SKEWED = Status.unschedulable("node(s) didn't match pod topology spread constraints")
UNLABELLED = Status.unresolvable(
    "node(s) didn't match pod topology spread constraints (missing required label)"
)


class _Spreading(msgspec.Struct):
    """A template's constraints. Default ones hold for one version of the selectors."""

    hard: list[Constraint] = []
    soft: list[Constraint] = []
    version: int | None = None


class PodTopologySpread(Plugin):
    args: SpreadArgs
    watches = Selectors.kinds
    wakes_on = (
        Event.POD_ADDED,
        Event.POD_REMOVED,
        Event.POD_CHANGED,
        Event.NODE_REMOVED,
        Event.NODE_LABELS,
        Event.NODE_TAINTS,
    )

    def __init__(self, args: SpreadArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._snapshot = handle.snapshot
        self._spreadings = per_template(lambda pod: _Spreading())
        self._hard_by_default = any(c.when_unsatisfiable == "DoNotSchedule" for c in args.defaults)

    def _spreading(self, pod: PodTemplate) -> _Spreading:
        spreading, own = self._spreadings(pod), pod.spec.topology_spread_constraints
        version = 0 if own else self._snapshot.index(Selectors).version
        if spreading.version != version:
            default = None if own else self._snapshot.index(Selectors).of(pod)
            spreading.hard, spreading.soft, spreading.version = [], [], version
            if default is None or default.requirements:
                hard = [c for c in own or self.args.defaults if c.when_unsatisfiable == "DoNotSchedule"]
                soft = [c for c in own or self.args.defaults if c.when_unsatisfiable == "ScheduleAnyway"]
                lenient = not own and self.args.defaulting_type == "System"
                spreading.hard = compile_constraints(pod, hard, default, all_keys=True)
                spreading.soft = compile_constraints(pod, soft, default, all_keys=not lenient)
        return spreading

    def pre_filter(self, pod: PodInfo) -> Status | None:
        may_have_any = self._hard_by_default or pod.template.spec.topology_spread_constraints
        return None if may_have_any and self._spreading(pod.template).hard else Status.SKIP

    def filter_nodes(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        """A node has the reason of the first constraint that it breaks."""
        template, rejections = pod.template, dict[Status, Mask]()
        for constraint in self._spreading(template).hard:
            source, domains = constraint.source, constraint.domains(self._snapshot, template)
            counts = constraint.counts(self._snapshot, template, domains)
            fewest = (
                counts.take(domains.in_use).min() if len(domains.in_use) >= (source.min_domains or 1) else 0
            )
            too_full = counts > fewest + source.max_skew - constraint.counts_self
            if domains.unlabelled is not None:
                _add(rejections, UNLABELLED, nodes.narrow(domains.unlabelled), unless=SKEWED)
            _add(rejections, SKEWED, too_full.take(nodes.narrow(domains.of_node.ids)), unless=UNLABELLED)
        return rejections

    def pre_score(self, pod: PodInfo, nodes: Nodes) -> Status | None:
        return None if self._spreading(pod.template).soft else Status.SKIP

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Ints | int:
        """Nodes that lack a required key score 0, and take no part in the others' scores."""
        constraints, ignored = self._spreading(pod.template).soft, None
        for constraint in constraints:
            unlabelled = constraint.domains(self._snapshot, pod.template).unlabelled
            if constraint.required_keys and unlabelled is not None:
                ignored = unlabelled if ignored is None else ignored | unlabelled
        if ignored is None:
            return self._scores(pod.template, constraints, nodes) if constraints else 0
        scores, ranked = np.zeros(len(nodes), np.int64), (~nodes.narrow(ignored)).nonzero()[0]
        if len(ranked):
            scores[ranked] = self._scores(pod.template, constraints, nodes.take(ranked))
        return scores

    def _scores(self, pod: PodTemplate, constraints: list[Constraint], nodes: Nodes) -> Ints:
        crowding = None
        for constraint in constraints:
            source, domains = constraint.source, constraint.domains(self._snapshot, pod)
            if source.topology_key == HOSTNAME_LABEL and constraint.query is not None:
                on_node = nodes.narrow(self._snapshot.count(constraint.query, pod).by_row())
                part = on_node * math.log(len(nodes) + 2)
                part += source.max_skew - 1
            else:
                ids = nodes.narrow(domains.of_node.ids)
                weight = math.log((domains.distinct if nodes.rows is None else distinct(ids)) + 2)
                part = (
                    constraint.counts(self._snapshot, pod, domains) * weight + (source.max_skew - 1)
                ).take(ids)
            if domains.unlabelled is not None:
                part[nodes.narrow(domains.unlabelled)] = 0
            crowding = part if crowding is None else np.add(crowding, part, out=part)
        assert crowding is not None
        raw: Ints = np.add(crowding, 0.5, out=crowding).astype(np.int64)
        least, most = int(raw[raw.argmin()]), int(raw[raw.argmax()])
        if most == 0:
            return raw + MAX_SCORE
        # Raw scores are small whole numbers, so one lookup replaces three passes over the nodes.
        by_raw_score = (most + least - np.arange(most + 1)) * MAX_SCORE // most if most < len(raw) else None
        return (most + least - raw) * MAX_SCORE // most if by_raw_score is None else by_raw_score.take(raw)

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        pods = [obj for obj in (change.old, change.new) if isinstance(obj, Pod)]
        return not pods or any(
            (other.metadata.namespace or "default") == pod.namespace
            and constraint.query is not None
            and constraint.query.selector.matches(other.metadata.labels)
            for constraint in self._spreadings(pod).hard
            for other in pods
        )


def _add(rejections: dict[Status, Mask], reason: Status, mask: Mask, *, unless: Status) -> None:
    if unless in rejections:
        mask = mask & ~rejections[unless]
    rejections[reason] = mask | rejections[reason] if reason in rejections else mask
