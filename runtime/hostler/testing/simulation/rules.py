"""A second, simple implementation of the hard constraints.

Nothing here calls the engine, the plugins or the objects' own methods, so a mistake in those cannot hide
itself. It covers what the scenarios use, not all of Kubernetes. Each function yields what is broken.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from hostler.objects import LabelSelector, Node, NodeSelector, Pod
from hostler.testing.simulation.scenario import GANG

Placed = Sequence[tuple[Pod, Node]]


def is_running(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and pod.status.phase not in ("Succeeded", "Failed")


def priority_of(pod: Pod) -> int:
    return pod.spec.priority or 0


def limit_of(pod: Pod) -> float:
    return pod.spec.active_deadline_seconds or math.inf


def job_of(pod: Pod) -> str:
    """The key of its gang, or else its own."""
    return f"{pod.metadata.namespace}/{pod.metadata.annotations.get(GANG, pod.metadata.name)}"


def on_node(pod: Pod, node: Node) -> Iterator[str]:
    """What depends on the node alone."""
    if node.spec.unschedulable:
        yield "the node is cordoned"
    for taint in node.spec.taints:
        if taint.effect != "PreferNoSchedule" and all(each.key != taint.key for each in pod.spec.tolerations):
            yield f"the taint {taint.key} is not tolerated"
    if not _wants(pod, node):
        yield "the node is not one that the pod asks for"


def room(pod: Pod, node: Node, neighbours: Sequence[Pod]) -> Iterator[str]:
    asked, total = _asks(pod), sum(map(_asks, [pod, *neighbours]), Counter[str]())
    for resource in asked:
        available = node.status.allocatable.get(resource)
        if total[resource] > (available.nano if available else 0):
            yield f"the node is overcommitted in {resource}"
    for address, port in _ports(pod):
        for other in neighbours:
            if any(port == p and (address == a or not address or not a) for a, p in _ports(other)):
                yield f"port {port} is {other.metadata.name}'s"


def anti_affinity(pod: Pod, node: Node, placed: Placed) -> Iterator[str]:
    for other, its_node in placed:
        for one, shunned in (pod, other), (other, pod):
            for term in one.spec.affinity.pod_anti_affinity.required:
                if _selects(term.label_selector, shunned) and _together(term.topology_key, node, its_node):
                    yield f"{one.metadata.name} shuns the {term.topology_key} of {shunned.metadata.name}"


def affinity(pod: Pod, node: Node, surely: Placed, maybe: Placed) -> Iterator[str]:
    """`surely` are the pods that must be counted, and `maybe` all that may be."""
    for term in pod.spec.affinity.pod_affinity.required:
        key, selector = term.topology_key, term.label_selector
        has_company = any(_selects(selector, other) and _together(key, node, at) for other, at in maybe)
        is_first = _selects(selector, pod) and not any(
            _selects(selector, other) and key in at.metadata.labels for other, at in surely
        )
        if key not in node.metadata.labels or not (has_company or is_first):
            yield f"no pod that it needs is in that {key}"


def spread(pod: Pod, node: Node, nodes: Sequence[Node], surely: Placed, maybe: Placed) -> Iterator[str]:
    for rule in pod.spec.topology_spread_constraints:
        key = rule.topology_key
        if rule.when_unsatisfiable != "DoNotSchedule":
            continue
        if key not in node.metadata.labels:
            yield f"the node has no {key} to spread over"
            continue
        least, most = (
            Counter(
                at.metadata.labels.get(key)
                for other, at in placed
                if _selects(rule.label_selector, other) and _wants(pod, at) and counted(other)
            )
            for placed, counted in ((surely, _is_staying), (maybe, lambda _: True))
        )
        domains = {each.metadata.labels.get(key) for each in nodes if _wants(pod, each)} - {None}
        here = least[node.metadata.labels[key]] + _selects(rule.label_selector, pod)
        if here - min((most[domain] for domain in domains), default=0) > rule.max_skew:
            yield f"the skew over {key} is more than {rule.max_skew}"


def accepts(selector: NodeSelector | None, node: Node) -> bool:
    values = {**node.metadata.labels, "metadata.name": node.metadata.name}
    return selector is None or any(
        all(
            (values.get(each.key) in each.values) == (each.operator == "In")
            for each in term.match_expressions + term.match_fields
        )
        for term in selector.node_selector_terms
    )


def _is_staying(pod: Pod) -> bool:
    return not pod.metadata.deletion_timestamp


def _wants(pod: Pod, node: Node) -> bool:
    required = pod.spec.affinity.node_affinity.required
    return _has(node.metadata.labels, pod.spec.node_selector) and accepts(required, node)


def _selects(selector: LabelSelector | None, pod: Pod) -> bool:
    return selector is not None and _has(pod.metadata.labels, selector.match_labels)


def _has(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()


def _together(key: str, one: Node, other: Node) -> bool:
    return key in one.metadata.labels and one.metadata.labels[key] == other.metadata.labels.get(key)


def _asks(pod: Pod) -> Counter[str]:
    """In billionths."""
    asks = Counter({"pods": 10**9})
    for container in pod.spec.containers:
        asks.update({name: amount.nano for name, amount in container.resources.requests.items()})
    return asks


def _ports(pod: Pod) -> list[tuple[str, int]]:
    return [(port.host_ip, port.host_port) for c in pod.spec.containers for port in c.ports if port.host_port]
