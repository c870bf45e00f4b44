"""The pods that come with every new node."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from hostler.errors import InputError
from hostler.objects import (
    DaemonSet,
    DaemonSetSpec,
    Node,
    Object,
    ObjectMeta,
    OwnerReference,
    Pod,
    PodTemplateSpec,
)
from hostler.planning.evictions import DAEMON_SET_POD
from hostler.planning.sandbox import Sandbox
from hostler.workloads.daemon_sets import daemon_pod
from hostler.workloads.metadata import uid_for
from hostler.workloads.mutations import mutated, sample_of
from hostler.workloads.ownership import address_of


def daemon_sets(sandbox: Sandbox, others: Iterable[Object]) -> list[DaemonSet]:
    """Those of the cluster, those among the other objects, and those that a dump shows only by their pods."""
    found = dict(sandbox.store.all(DaemonSet))
    found |= {obj.key: obj for obj in others if isinstance(obj, DaemonSet)}
    for info in (*(placement.pod for placement in sandbox.store.placements), *sandbox.unplaced):
        owner = info.template.controller
        is_daemon = owner and (owner.kind == "DaemonSet" or info.annotations.get(DAEMON_SET_POD) == "true")
        if owner and is_daemon and info.pod.sibling_key(owner.name) not in found:
            daemon_set = _inferred(info.pod, owner)
            found[daemon_set.key] = daemon_set
    return [each for _, each in sorted(found.items()) if not each.metadata.deletion_timestamp]


def _inferred(pod: Pod, owner: OwnerReference) -> DaemonSet:
    """The set that would make this pod. Its required node affinity is lost, so it counts on more nodes."""
    affinity = pod.spec.affinity
    anywhere = replace(affinity, node_affinity=replace(affinity.node_affinity, required=None))
    template = PodTemplateSpec(pod.metadata, replace(pod.spec, node_name="", affinity=anywhere))
    meta = ObjectMeta(owner.name, namespace=pod.metadata.namespace)
    daemon_set = DaemonSet(meta, DaemonSetSpec(template=template))
    return replace(daemon_set, metadata=replace(meta, uid=owner.uid or uid_for(daemon_set)))


def new_daemon_pod(sandbox: Sandbox, daemon_set: DaemonSet, node: Node) -> Pod | None:
    """The set's pod for a new node, as it would be admitted. None if the node does not suit."""
    if (pod := daemon_pod(daemon_set, node)) is None:
        return None
    running = sandbox.world.controllers.workloads.ownership.pods(address_of(daemon_set)).active
    pod = mutated(pod, sample_of((), running.values()))
    # A dump may lack the class that the pod names, and the pod still takes its room.
    with suppress(InputError):
        pod = sandbox.world.cluster.storage.admission.admit(pod)
    return replace(pod, metadata=replace(pod.metadata, uid=uid_for(pod)))


def static_pods(sandbox: Sandbox, model_name: str, node_name: str) -> list[Pod]:
    """Copies, for a new node, of the mirror pods on the cluster's node of the model's name."""
    if sandbox.store.row(model_name) is None:
        return []
    copies = []
    for info in sandbox.store.node(model_name).pods:
        if (owner := info.template.controller) and owner.kind == "Node":
            name = f"{info.name.removesuffix(f'-{model_name}')}-{node_name}"
            meta = replace(info.pod.metadata, name=name, uid=f"{info.uid}/{node_name}")
            copies.append(Pod(meta, replace(info.pod.spec, node_name=node_name)))
    return copies
