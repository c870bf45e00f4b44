"""Adding a node, as a change to try."""

from collections.abc import Iterator

from msgspec.structs import replace

from hostler import objects as o
from hostler.planning.explain.advisers.room import amount_text
from hostler.planning.explain.advisers.spread import hard_constraints
from hostler.planning.explain.advisers.volumes import volume_places
from hostler.planning.explain.case import Case, RemedyStep
from hostler.planning.node_templates import drivers_like, node_like
from hostler.snapshot.node_info import NodeView

NEW_NODE = "(the new node)"
"""No real node can have this name."""

_COST = 2.5


def additions(case: Case, model: NodeView) -> Iterator[RemedyStep]:
    """A healthy copy of the node with its daemons, and with the size and labels that the pod needs. Then the
    same in a new domain, for each topology that the pod must spread over."""
    daemons = [p for p in model.pods if (owner := p.template.controller) and owner.kind == "DaemonSet"]
    needed = {
        name: amount + sum(daemon.requests.get(name, 0) for daemon in daemons)
        for name, amount in case.pod.requests.items()
    }
    larger = {name: amount for name, amount in needed.items() if amount > model.allocatable.get(name, 0)}
    text = f"add a node like {model.name}"
    if larger:
        amounts = " and ".join(amount_text(name, amount) for name, amount in larger.items())
        text += f", but with at least {amounts} allocatable"
    assert model.node is not None
    node = node_like(model.node, NEW_NODE)
    room = {name: o.Quantity(f"{amount}m" if name == "cpu" else amount) for name, amount in larger.items()}
    status = o.NodeStatus(allocatable=node.status.allocatable | room)
    labels = node.metadata.labels
    if wanted := _wanted_labels(case, model):
        text += f", {'and ' if larger else ''}with {','.join(f'{k}={v}' for k, v in wanted.items())}"
        labels = labels | wanted
    drivers = drivers_like(NEW_NODE, model.slices, case.snapshot.get(o.CSINode, model.name))
    company = [*(_moved(daemon.pod) for daemon in daemons), *drivers]

    def addition(text: str, cost: float, labels: dict[str, str]) -> RemedyStep:
        new = o.Node(replace(node.metadata, labels=labels), node.spec, status)
        return RemedyStep(text, "add a node", cost + 0.5 * (len(larger) + len(wanted)), put=(new, *company))

    yield addition(text, _COST, labels)
    keys = {term.topology_key for term in case.pod.spec.affinity.pod_anti_affinity.required}
    keys |= {constraint.topology_key for constraint in hard_constraints(case)}
    for key in sorted(keys - {o.HOSTNAME_LABEL}):
        yield addition(f"{text}, in a new {key}", _COST + 0.4, labels | {key: NEW_NODE})


def _wanted_labels(case: Case, model: NodeView) -> dict[str, str]:
    """The labels that the pod or its volumes demand, and that the model lacks."""
    demands = list(o.Selector.of(case.pod.spec.node_selector).requirements)
    for selector in case.pod.spec.affinity.node_affinity.required, *volume_places(case):
        if selector and selector.node_selector_terms and not selector.matches(model.name, model.labels):
            demands += selector.node_selector_terms[0].match_expressions
    return {
        each.key: each.values[0]
        for each in demands
        if each.operator == "In"
        and each.values
        and each.key != o.HOSTNAME_LABEL
        and not each.accepts(model.labels.get(each.key))
    }


def _moved(daemon: o.Pod) -> o.Pod:
    meta = replace(daemon.metadata, name=f"{daemon.name} {NEW_NODE}", uid="")
    return o.Pod(meta, replace(daemon.spec, node_name=NEW_NODE))
