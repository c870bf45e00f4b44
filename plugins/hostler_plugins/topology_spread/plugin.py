"""PodTopologySpread. It works on the snapshot's counts for each domain, and only then turns to nodes."""

import msgspec
import numpy as np
from msgspec.structs import replace

from hostler import (
    Change,
    Event,
    Handle,
    Mask,
    Nodes,
    Plugin,
    PodInfo,
    PodTemplate,
    Rejections,
    Status,
    per_template,
)
from hostler.objects import Pod
from hostler_plugins.topology_spread.constraints import Constraint, compile_constraints
from hostler_plugins.topology_spread.defaults import Selectors, SpreadArgs
from hostler_plugins.topology_spread.scoring import Field, Scores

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
                spreading.hard = compile_constraints(self._snapshot, pod, hard, default, all_keys=True)
                spreading.soft = compile_constraints(self._snapshot, pod, soft, default, all_keys=not lenient)
        return spreading

    def pre_filter(self, pod: PodInfo) -> Status | None:
        may_have_any = self._hard_by_default or pod.template.spec.topology_spread_constraints
        return None if may_have_any and self._spreading(pod.template).hard else Status.SKIP

    def filter_nodes(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        """A node has the reason of the first constraint that it breaks."""
        template = pod.template
        rejections: dict[Status, Mask] = {}
        for constraint in self._spreading(template).hard:
            domains = constraint.domains(self._snapshot.nodes, template)
            too_full = constraint.tally.by_domain(domains.counted) > constraint.most_allowed(domains)
            if domains.unlabelled is not None:
                _add(rejections, UNLABELLED, nodes.narrow(domains.unlabelled), unless=SKEWED)
            if np.count_nonzero(too_full):
                _add(rejections, SKEWED, too_full.take(nodes.narrow(domains.of_node.ids)), unless=UNLABELLED)
        return rejections

    def filter_after_preemption(self, pod: PodInfo, nodes: Nodes) -> Rejections:
        template, skewed = pod.template, np.zeros(len(nodes), bool)
        for constraint in self._spreading(template).hard:
            if query := constraint.query:
                domains = constraint.domains(self._snapshot.nodes, template)
                evictable = self._snapshot.count(replace(query, below_priority=pod.priority), template)
                counts = constraint.tally.by_domain(domains.counted).take(domains.of_node.ids)
                skewed |= nodes.narrow(counts - evictable.by_row() > constraint.most_allowed(domains))
        return {SKEWED: skewed}

    def pre_score(self, pod: PodInfo, nodes: Nodes) -> Status | None:
        return None if self._spreading(pod.template).soft else Status.SKIP

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Scores | int:
        soft = self._spreading(pod.template).soft
        if not soft or not len(nodes):
            return 0
        key = Field, *[constraint.domains_key for constraint in soft]
        return nodes.derived(key, lambda: Field(nodes, self._snapshot.nodes, pod.template, soft)).scores(soft)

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
