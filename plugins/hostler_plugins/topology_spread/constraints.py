"""A pod's spreading constraints, ready to count with."""

from collections.abc import Sequence

import msgspec
import numpy as np

from hostler import Categories, Ints, Mask, Nodes, PodQuery, PodTemplate, SnapshotView, Tally
from hostler.objects import Selector, TopologySpreadConstraint, to_json
from hostler_plugins.node_affinity import accepted_nodes


class Domains(msgspec.Struct, frozen=True):
    """The domains of one topology key, over all nodes.

    `of_node` has every node's; a missing label is the same domain as an empty one. `counted` has it only for
    the nodes whose pods count, and `in_use` lists the domains of those. `unlabelled` is None if no node is.
    """

    of_node: Categories[str]
    counted: Categories[str]
    in_use: Ints
    unlabelled: Mask | None


class Constraint(msgspec.Struct, frozen=True):
    """`query` is None for an empty selector, which counts no pod. `counts_self` is 1 if the pod matches.

    Constraints with the same `domains_key` have the same domains.
    """

    source: TopologySpreadConstraint
    query: PodQuery | None
    tally: Tally
    counts_self: int
    required_keys: tuple[str, ...]
    domains_key: bytes

    def domains(self, everywhere: Nodes, pod: PodTemplate) -> Domains:
        return everywhere.derived(self.domains_key, lambda: self._domains(everywhere, pod))

    def most_allowed(self, domains: Domains) -> int:
        """How many pods a domain may have, and still take this one."""
        fewest = 0
        if domains.in_use.size >= (self.source.min_domains or 1):
            counts = self.tally.by_domain(domains.counted).take(domains.in_use)
            fewest = counts.item(counts.argmin())
        return fewest + self.source.max_skew - self.counts_self

    def _domains(self, nodes: Nodes, pod: PodTemplate) -> Domains:
        key, tolerations = self.source.topology_key, pod.spec.tolerations
        eligible = np.ones(len(nodes), bool)
        for required in self.required_keys:
            eligible &= nodes.label(required).ids > 0
        if self.source.node_affinity_policy == "Honor":
            eligible &= accepted_nodes(pod.spec, nodes)
        if self.source.node_taints_policy == "Honor":
            eligible &= nodes.taints().map(
                lambda taints: not any(t.blocks(tolerations) for t in taints or ()), bool
            )
        of_node = nodes.categories(("label or blank", key), lambda node: node.labels.get(key, ""))
        counted, unlabelled = of_node.only(eligible), nodes.label(key).ids == 0
        in_use = np.bincount(counted.ids, minlength=1)[1:].nonzero()[0] + 1
        return Domains(of_node, counted, in_use, unlabelled if unlabelled.any() else None)


def compile_constraints(
    snapshot: SnapshotView,
    pod: PodTemplate,
    sources: Sequence[TopologySpreadConstraint],
    default: Selector | None,
    *,
    all_keys: bool,
) -> list[Constraint]:
    """With `all_keys`, only nodes that have the topology keys of all these constraints count for any."""
    required_keys = tuple(source.topology_key for source in sources) if all_keys else ()
    constraints = []
    for source in sources:
        selector = default
        if selector is None:
            own_values = {key: pod.labels[key] for key in source.match_label_keys if key in pod.labels}
            selector = Selector.of(source.label_selector) & Selector.of(own_values)
        query = PodQuery(selector, frozenset([pod.namespace]), False) if selector.requirements else None
        wishes = pod.spec.node_selector, pod.spec.affinity.node_affinity.required
        key = to_json(
            (
                "spreading domains",
                source.topology_key,
                required_keys,
                wishes if source.node_affinity_policy == "Honor" else None,
                pod.spec.tolerations if source.node_taints_policy == "Honor" else None,
            )
        )
        tally = Tally(snapshot) if query is None else snapshot.count(query, pod)
        counts_self = int(selector.matches(pod.labels))
        constraints.append(Constraint(source, query, tally, counts_self, required_keys, key))
    return constraints
