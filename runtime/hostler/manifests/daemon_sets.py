"""The pods of a DaemonSet."""

from msgspec.structs import replace

from hostler.manifests.pod_defaults import with_defaults
from hostler.manifests.templates import owned_by, suffix_for, uid_for
from hostler.objects import DaemonSet, Node, NodeSelector, NodeSelectorTerm, Pod, Requirement, Toleration

_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{condition}", "Exists", effect=effect)
    for effect, conditions in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for condition in conditions
)
_ON_HOST_NETWORK = Toleration("node.kubernetes.io/network-unavailable", "Exists", effect="NoSchedule")


def daemon_pod(daemon_set: DaemonSet, node: Node) -> Pod | None:
    """The pending pod that the controller would make for a node, or None if the node is not eligible.

    The pod is tied to the node by affinity. It has a UID, and the defaults that need no other object,
    such as requests from limits; `Admission.admit` adds the rest.
    """
    template, labels = daemon_set.spec.template, node.metadata.labels
    spec, node_affinity = template.spec, template.spec.affinity.node_affinity
    added = (*_TOLERATIONS, _ON_HOST_NETWORK) if spec.host_network else _TOLERATIONS
    own = (each for each in spec.tolerations if replace(each, toleration_seconds=None) not in added)
    tolerations = (*own, *added)
    if (
        spec.node_name not in ("", node.name)
        or not spec.node_selector.items() <= labels.items()
        or (node_affinity.required is not None and not node_affinity.required.matches(node.name, labels))
        or any(taint.blocks(tolerations) for taint in node.spec.taints)
    ):
        return None
    only_here = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node.name,)),))
    affinity = replace(
        spec.affinity, node_affinity=replace(node_affinity, required=NodeSelector((only_here,)))
    )
    # Five characters, as the controller has, would give two nodes of a large cluster the same name.
    name = f"{daemon_set.name[:52]}-{suffix_for(f'{daemon_set.name}/{node.name}'.encode(), 10)}"
    pod = Pod(
        owned_by(daemon_set, template.metadata, name),
        with_defaults(replace(spec, affinity=affinity, tolerations=tolerations)),
    )
    return replace(pod, metadata=replace(pod.metadata, uid=uid_for(pod)))


def node_of(pod: Pod) -> str:
    """The node that a DaemonSet's pod is on, or is meant for."""
    required = pod.spec.affinity.node_affinity.required
    if pod.spec.node_name or required is None:
        return pod.spec.node_name
    fields = (field for term in required.node_selector_terms for field in term.match_fields)
    return next((field.values[0] for field in fields if field.operator == "In" and field.values), "")
