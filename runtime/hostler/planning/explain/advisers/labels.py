"""The labels that a pod demands of a node: its node selector and required node affinity."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hostler.objects import HOSTNAME_LABEL, NodeSelector, NodeSelectorTerm, Requirement, Selector
from hostler.planning.explain.case import Adviser, Case, Details, RemedyStep, relabelled, requirement_text
from hostler.snapshot.node_info import NodeView
from hostler.wording import some

_SELECTOR, _AFFINITY = "nodeSelector", "node affinity"
_NAME_FIELD = "metadata.name"


class NodeLabelAdviser(Adviser):
    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        if "scheduler-enforced" in reason:
            yield "the profile's added_affinity rules the node out", nodes
            return
        selector, groups = Selector.of(case.pod.spec.node_selector), defaultdict(list)
        for node in nodes:
            for unmet in _unmet(case, selector, node):
                groups[unmet].append(node)
        for (source, requirement), members in groups.items():
            detail, key = f"its {source} needs {requirement_text(requirement)}", requirement.key
            if key not in (_NAME_FIELD, HOSTNAME_LABEL):
                values = sorted({node.labels[key] for node in members if key in node.labels})
                detail += f"; found {some(values)}" if values else "; found no such label"
            yield detail, members

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterator[RemedyStep]:
        spec, owner = case.pod.spec, case.pod.template.controller
        unmet = _unmet(case, Selector.of(spec.node_selector), node)
        if not unmet or (owner and owner.kind == "DaemonSet"):
            return
        source, requirement = unmet[0]
        key, text = requirement.key, f"drop {requirement_text(requirement)} from the {source}"
        if source == _SELECTOR:
            rest = {k: v for k, v in spec.node_selector.items() if k != key}
            yield case.edit(text, 1.5, node_selector=rest)
        else:
            relaxed = replace(spec.affinity.node_affinity, required=_without(case, requirement))
            yield case.edit(text, 1.5, affinity=replace(spec.affinity, node_affinity=relaxed))
        # A label that the node has, or that the kubelet sets, states a fact: changing it would be a lie.
        is_ours = key not in node.labels and key != _NAME_FIELD and "kubernetes.io/" not in key
        if is_ours and requirement.operator in ("In", "Exists"):
            value = next(iter(requirement.values), "true")
            text = f"label the node: kubectl label node {node.name} {key}={value}"
            yield RemedyStep(text, f"label {key}", 2, put=(relabelled(node, key, value),))


def _unmet(case: Case, selector: Selector, node: NodeView) -> list[tuple[str, Requirement]]:
    """What the node lacks of the selector, and of the affinity term that it comes closest to."""
    required = case.pod.spec.affinity.node_affinity.required
    terms = [t for t in required.node_selector_terms if t != NodeSelectorTerm()] if required else []
    closest = min((_unmet_in(term, node) for term in terms), key=len, default=[])
    selected = [each for each in selector.requirements if not each.accepts(node.labels.get(each.key))]
    return [(_SELECTOR, each) for each in selected] + [(_AFFINITY, each) for each in closest]


def _unmet_in(term: NodeSelectorTerm, node: NodeView) -> list[Requirement]:
    fields = [each for each in term.match_fields if not each.accepts(node.name)]
    return fields + [each for each in term.match_expressions if not each.accepts(node.labels.get(each.key))]


def _without(case: Case, dropped: Requirement) -> NodeSelector | None:
    """A term that loses its last requirement lets any node in, so then the whole affinity goes."""
    required = case.pod.spec.affinity.node_affinity.required
    assert required is not None
    terms = tuple(
        NodeSelectorTerm(
            tuple(each for each in term.match_expressions if each != dropped),
            tuple(each for each in term.match_fields if each != dropped),
        )
        for term in required.node_selector_terms
    )
    return None if NodeSelectorTerm() in terms else NodeSelector(terms)
