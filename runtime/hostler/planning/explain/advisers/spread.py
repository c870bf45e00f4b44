"""A pod's hard topology spread constraints."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from hostler.objects import Selector, TopologySpreadConstraint
from hostler.planning.explain.case import Adviser, Case, Details, RemedyStep, selector_text
from hostler.snapshot.counts import PodQuery
from hostler.snapshot.node_info import NodeView


class SpreadAdviser(Adviser):
    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        for constraint in hard_constraints(case):
            key = constraint.topology_key
            if "missing required label" in reason:
                lacking = [node for node in nodes if key not in node.labels]
                yield f"it spreads by {key}, and the node has no such label", lacking
                continue
            spread = _Spread(case, constraint)
            if over := [node for node in nodes if spread.skew(node) > constraint.max_skew]:
                value = min(over, key=spread.skew).labels[key]
                rule = f"it spreads pods that have {selector_text(spread.selector)} by {key}"
                has = f"{value} has {spread.counts.get(value, 0)}"
                yield f"{rule}, with maxSkew {constraint.max_skew}: {has}, and {spread.lowest_text}", over

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterator[RemedyStep]:
        for constraint in hard_constraints(case):
            if constraint.topology_key in node.labels:
                spread = _Spread(case, constraint)
                if (skew := spread.skew(node)) <= constraint.max_skew:
                    continue
                cost = 2 - constraint.max_skew / skew
                yield _setting(case, constraint, "maxSkew", cost, max_skew=skew)
                if spread.lacks_domains and spread.counts:
                    yield _setting(case, constraint, "minDomains", 1.2, min_domains=len(spread.counts))
                if constraint.node_taints_policy != "Honor":
                    yield _setting(case, constraint, "nodeTaintsPolicy", 1.2, node_taints_policy="Honor")
            yield _setting(case, constraint, "whenUnsatisfiable", 2, when_unsatisfiable="ScheduleAnyway")
            return


def hard_constraints(case: Case) -> list[TopologySpreadConstraint]:
    return [c for c in case.pod.spec.topology_spread_constraints if c.when_unsatisfiable == "DoNotSchedule"]


class _Spread:
    """How many of the pods that a constraint selects are in each domain that it counts."""

    def __init__(self, case: Case, constraint: TopologySpreadConstraint) -> None:
        pod, spec, self._key = case.pod, case.pod.spec, constraint.topology_key
        own = {key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels}
        self.selector = Selector.of(constraint.label_selector) & Selector.of(own)
        self._itself = self.selector.matches(pod.labels)
        query = PodQuery(self.selector, frozenset([pod.namespace]), with_terminating=False)
        on_node = case.snapshot.count(query, pod.template).on_node
        keys = {each.topology_key for each in hard_constraints(case)}
        by_affinity = constraint.node_affinity_policy == "Honor"
        by_taints = constraint.node_taints_policy == "Honor"
        self.counts: dict[str, int] = {}
        for node in case.snapshot.nodes:
            if (
                node.labels.keys() >= keys
                and (not by_affinity or spec.accepts_node(node.name, node.labels))
                and not (by_taints and any(taint.blocks(spec.tolerations) for taint in node.taints))
            ):
                value = node.labels[self._key]
                self.counts[value] = self.counts.get(value, 0) + on_node.get(node.name, 0)
        self.lacks_domains = len(self.counts) < (constraint.min_domains or 1)
        if self.lacks_domains:
            self._lowest, domain_count = 0, len(self.counts)
            self.lowest_text = f"with fewer domains ({domain_count}) than minDomains, the least counts as 0"
        else:
            emptiest, self._lowest = min(self.counts.items(), key=lambda pair: pair[1])
            self.lowest_text = f"{emptiest} has {self._lowest}"

    def skew(self, node: NodeView) -> int:
        """What the skew would be with the pod on this node."""
        if self._key not in node.labels:
            return 0
        return self.counts.get(node.labels[self._key], 0) + self._itself - self._lowest


def _setting(case: Case, old: TopologySpreadConstraint, name: str, cost: float, **field: Any) -> RemedyStep:
    (value,), key = field.values(), old.topology_key
    constraints = case.pod.spec.topology_spread_constraints
    return case.edit(
        f"set {name}: {value} in the spread constraint on {key}",
        cost,
        kind=f"{name} {key}",
        topology_spread_constraints=tuple(replace(c, **field) if c == old else c for c in constraints),
    )
