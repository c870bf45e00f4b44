"""A mix's nodes, repeated, with what each node has of its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice

from msgspec.structs import replace

from hostler.load.stream import node, numbered, room
from hostler.objects import (
    HOSTNAME_LABEL,
    CSINode,
    CSIStorageCapacity,
    DaemonSet,
    LabelSelector,
    Node,
    Object,
    ObjectMeta,
    Pod,
    ResourceSlice,
    Selector,
)
from hostler.planning.node_templates import drivers_like, node_like
from hostler.workloads.daemon_sets import daemon_pod
from hostler.workloads.ownership import address_of, owner_address

_PLATFORM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_ROOM = room({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti"})


def standard_nodes(objects: Sequence[Object], node_count: int) -> list[Node]:
    """For a mix that has none: those that its ResourceSlices name, or else as many as are wanted."""
    names = dict.fromkeys(obj.spec.node_name for obj in objects if isinstance(obj, ResourceSlice))
    named = [node_like(node(index, _ROOM, _PLATFORM), name) for index, name in enumerate(filter(None, names))]
    return named or [node(index, _ROOM, _PLATFORM) for index in range(node_count)]


def repeat_nodes(
    models: Sequence[Node], objects: Sequence[Object], node_count: int
) -> tuple[list[Node], list[Object]]:
    """The models, then copies of each in turn; and the copies' devices, volume limits and local storage."""
    slices: defaultdict[str, list[ResourceSlice]] = defaultdict(list)
    for obj in objects:
        if isinstance(obj, ResourceSlice):
            slices[obj.spec.node_name].append(obj)
    csi_nodes = {obj.name: obj for obj in objects if isinstance(obj, CSINode)}
    capacities = [obj for obj in objects if isinstance(obj, CSIStorageCapacity) and obj.node_topology]
    nodes, taken = [_with_hostname(model) for model in models[:node_count]], {each.name for each in models}
    local = {model.name: [each for each in capacities if _serves(each, model)] for model in nodes}
    numbers, drivers = count(1), list[Object]()
    for model in islice(cycle(nodes.copy()), node_count - len(nodes)):
        names = (numbered(model.name, f"copy-{number}") for number in numbers)
        name = next(name for name in names if name not in taken)
        nodes.append(copy := replace(node_like(model, name), spec=model.spec))  # cordoned if the model is
        drivers += drivers_like(name, slices[model.name], csi_nodes.get(model.name))
        drivers += (_capacity_on(each, name) for each in local[model.name] if not _serves(each, copy))
    return nodes, drivers


def daemon_pods(objects: Sequence[Object], nodes: Sequence[Node], pods: Sequence[Pod]) -> Iterator[Pod]:
    """Each DaemonSet's pods, for the nodes that lack one. Only those with claims are left to schedule."""
    served = {(owner_address(pod), pod.spec.node_name) for pod in pods}
    for daemon_set in (obj for obj in objects if isinstance(obj, DaemonSet)):
        for each in nodes:
            if (address_of(daemon_set), each.name) not in served and (pod := daemon_pod(daemon_set, each)):
                has_claims = pod.spec.resource_claims or any(v.claim_name(pod.name) for v in pod.spec.volumes)
                yield pod if has_claims else replace(pod, spec=replace(pod.spec, node_name=each.name))


def _with_hostname(model: Node) -> Node:
    """A kubelet would have set it. Without it, rules by hostname would hold on the copies alone."""
    labels = {HOSTNAME_LABEL: model.name[:63].rstrip(".-")} | model.metadata.labels
    return replace(model, metadata=replace(model.metadata, labels=labels))


def _serves(capacity: CSIStorageCapacity, each: Node) -> bool:
    return Selector.of(capacity.node_topology).matches(each.metadata.labels)


def _capacity_on(capacity: CSIStorageCapacity, node_name: str) -> CSIStorageCapacity:
    meta = ObjectMeta(f"{capacity.name}-{node_name}", namespace=capacity.metadata.namespace)
    return replace(capacity, metadata=meta, node_topology=LabelSelector({HOSTNAME_LABEL: node_name}))
