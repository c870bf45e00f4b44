"""The pods that a pod must be with or apart from, and those that refuse it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from hostler.objects import HOSTNAME_LABEL, Namespace, PodAffinity, PodAffinityTerm, PodSpec, Selector
from hostler.objects import WeightedPodAffinityTerm as Weighted
from hostler.planning.explain.case import Adviser, Case, Details, RemedyStep, selector_text
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.wording import some

Residents = dict[tuple[str, str], list[PodInfo]]
"""Placed pods by topology key and value."""


class PodAffinityAdviser(Adviser):
    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        affinity = case.pod.spec.affinity
        if "existing pods" in reason:
            refusers = _refusers(case)
            for key in sorted({key for key, _ in refusers}):
                hit, pods = _near(nodes, key, refusers)
                yield f"the anti-affinity of {_names(pods)} keeps it off {_place(key, 'their')}", hit
        elif "anti-affinity" in reason:
            for term in affinity.pod_anti_affinity.required:
                hit, pods = _near(nodes, term.topology_key, _selected(case, [term], term.topology_key))
                rule = f"its anti-affinity forbids {_place(term.topology_key, 'a')} with {_wanted(term)}"
                yield f"{rule} ({_names(pods)})", hit
        else:
            terms = affinity.pod_affinity.required
            for term in terms:
                partners = _selected(case, terms, term.topology_key)
                reached = set(_near(nodes, term.topology_key, partners)[0])
                where = sorted(value for _, value in partners)
                rule = f"its affinity needs {_place(term.topology_key, 'a')} with {_wanted(term)}"
                found = f"there is one only in {some(where)}" if where else "there is none"
                yield f"{rule}; {found}", [node for node in nodes if node not in reached]

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterator[RemedyStep]:
        affinity = case.pod.spec.affinity
        if "existing pods" in reason:
            refusers = _refusers(case)
            near = dict.fromkeys(pod for domain in node.labels.items() for pod in refusers.get(domain, ()))
            yield from case.moving(list(near), reason)
        elif "anti-affinity" in reason:
            for term in affinity.pod_anti_affinity.required:
                if pods := _near([node], term.topology_key, _selected(case, [term], term.topology_key))[1]:
                    yield _apart_if_possible(case, term, pods)
                    yield from case.moving(pods, _wanted(term))
                    return
        else:
            for term in affinity.pod_affinity.required:
                softer = replace(affinity, pod_affinity=_softened(affinity.pod_affinity, term))
                yield case.edit(_softening("podAffinity", term), 2, affinity=softer)


def _selects(case: Case, term: PodAffinityTerm, owner: PodTemplate, other: PodTemplate) -> bool:
    if term.namespace_selector is None:
        in_reach = other.namespace in (term.namespaces or (owner.namespace,))
    else:
        known = case.snapshot.get(Namespace, other.namespace)
        labels = known.metadata.labels if known else {"kubernetes.io/metadata.name": other.namespace}
        labelled = Selector.of(term.namespace_selector).matches(labels)
        in_reach = labelled or other.namespace in term.namespaces
    return in_reach and Selector.of(term.label_selector).matches(other.labels)


def _selected(case: Case, terms: Sequence[PodAffinityTerm], key: str) -> Residents:
    """The pods that all of the pod's own terms select."""

    def keys(other: PodTemplate) -> list[str]:
        return [key] if all(_selects(case, term, case.pod.template, other) for term in terms) else []

    return _residents(case, keys)


def _refusers(case: Case) -> Residents:
    def keys(other: PodTemplate) -> set[str]:
        terms = other.spec.affinity.pod_anti_affinity.required
        return {term.topology_key for term in terms if _selects(case, term, other, case.pod.template)}

    return _residents(case, keys)


def _residents(case: Case, keys_of: Callable[[PodTemplate], Iterable[str]]) -> Residents:
    found, keys_of, nominated = defaultdict(list), cache(keys_of), case.nominated()
    for node in case.snapshot.nodes:
        for pod in (*node.pods, *nominated.get(node.name, ())):
            for key in keys_of(pod.template):
                if key in node.labels:
                    found[key, node.labels[key]].append(pod)
    return found


def _near(nodes: Sequence[NodeView], key: str, residents: Residents) -> tuple[list[NodeView], list[PodInfo]]:
    """The nodes that share a domain with some of the residents, and those residents."""
    hit = [node for node in nodes if key in node.labels and (key, node.labels[key]) in residents]
    domains = dict.fromkeys(node.labels[key] for node in hit)
    return hit, [pod for value in domains for pod in residents[key, value]]


def _apart_if_possible(case: Case, term: PodAffinityTerm, near: Sequence[PodInfo]) -> RemedyStep:
    """Anti-affinity works both ways, so the replicas that are already there must give it up too."""

    def softer(spec: PodSpec) -> PodSpec:
        rules = _softened(spec.affinity.pod_anti_affinity, term)
        return replace(spec, affinity=replace(spec.affinity, pod_anti_affinity=rules))

    peers = {
        other.key: replace(other.pod, spec=replace(softer(other.spec), node_name=placement.node_name))
        for other in near
        if term in other.spec.affinity.pod_anti_affinity.required
        and (placement := case.snapshot.placement(other.uid))
    }
    text = _softening("podAntiAffinity", term) + (", in the placed pods that have it too" if peers else "")
    return RemedyStep(
        text, _softening("podAntiAffinity", term), 2, softer(case.pod.spec), tuple(peers.values())
    )


def _softened(rules: PodAffinity, term: PodAffinityTerm) -> PodAffinity:
    return PodAffinity(tuple(t for t in rules.required if t != term), (*rules.preferred, Weighted(100, term)))


def _softening(field: str, term: PodAffinityTerm) -> str:
    selector = selector_text(Selector.of(term.label_selector))
    return f"make the {field} term for {selector} by {term.topology_key} preferred instead of required"


def _place(key: str, article: str) -> str:
    return f"{article} {'node' if key == HOSTNAME_LABEL else key}"


def _wanted(term: PodAffinityTerm) -> str:
    return f"a pod that has {selector_text(Selector.of(term.label_selector))}"


def _names(pods: Sequence[PodInfo]) -> str:
    return some([pod.key for pod in pods])
