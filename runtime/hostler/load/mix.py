"""A stream made of the user's own manifests."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from hostler.controllers import settle
from hostler.controllers.kubelet import LIFETIME_ANNOTATION
from hostler.errors import InputError
from hostler.load.mix_nodes import daemon_pods, repeat_nodes, standard_nodes
from hostler.load.mix_pods import rounds
from hostler.load.mix_replicas import Replica, replicas_in
from hostler.load.stream import Stream, check_size
from hostler.objects import (
    CSINode,
    DaemonSet,
    Node,
    Object,
    PersistentVolumeClaim,
    Pod,
    ResourceQuota,
    ResourceSlice,
)
from hostler.objects.gang_membership import GROUP_KINDS
from hostler.wording import some
from hostler.workloads.ownership import WORKLOADS, address_of, owner_address

_COPIED_KINDS = Pod, PersistentVolumeClaim, *GROUP_KINDS


def make_mix(
    objects: Iterable[Object],
    *,
    node_count: int,
    pod_count: int,
    seed: int = 0,
    beside: Iterable[Object] = (),
) -> Stream:
    """Copies of the workloads and bare pods among `objects`, as `hostler.manifests.load` gives them.

    Each workload's replicas are its weight. The Nodes are repeated up to `node_count`, and pods that have a
    node stay there. The objects `beside` join the cluster and not the stream. Raises `InputError` if there is
    no pod to copy.
    """
    check_size(node_count, pod_count)
    own = list(objects)
    everything = list({address_of(obj): obj for obj in (*beside, *own)}.values())
    if not (replicas := list(replicas_in(own, everything))):
        raise InputError("the mix has no pod to schedule: give a workload with replicas, or a pending Pod")
    models = [obj for obj in everything if isinstance(obj, Node)]
    nodes, drivers = repeat_nodes(models or standard_nodes(everything, node_count), everything, node_count)
    node_names = {each.name for each in nodes}
    pods = list(_staying_pods(everything, replicas, node_names))
    settled = settle([*nodes, *_without_leftovers(everything, pods, replicas, node_names), *drivers, *pods])
    setup = [*settled[len(nodes) :], *daemon_pods(everything, nodes, pods)]
    taken = {obj.name.rpartition("-")[2] for obj in setup if isinstance(obj, _COPIED_KINDS)}
    notes = [*_notes_on_cluster(everything, len(models), node_count), *_notes_on_workloads(own, replicas)]
    return Stream(nodes, setup, partial(rounds, replicas, pod_count, seed, taken), notes, names_profiles=True)


def _staying_pods(
    objects: Sequence[Object], replicas: Sequence[Replica], node_names: set[str]
) -> Iterator[Pod]:
    """Those on the load's nodes, and the pending ones that neither the stream nor a DaemonSet makes anew."""
    copied = {each.pod.key for each in replicas}
    for pod in (obj for obj in objects if isinstance(obj, Pod) and not obj.finished):
        is_made_anew = pod.key in copied or owner_address(pod).startswith("DaemonSet ")
        if pod.spec.node_name in node_names or not (pod.spec.node_name or is_made_anew):
            yield pod


def _without_leftovers(
    objects: Sequence[Object], staying: Sequence[Pod], replicas: Sequence[Replica], node_names: set[str]
) -> Iterator[Object]:
    """All but nodes, pods, quotas, and what belongs to a node or a pod that is left out."""
    pods = set(map(address_of, staying))
    gone = (each for each in replicas if address_of(each.pod) not in pods)
    unused = {address_of(claim) for each in gone for claim in each.claims.values()}
    for obj in objects:
        if isinstance(obj, Node | Pod | ResourceQuota) or address_of(obj) in unused:
            continue
        if (owner := owner_address(obj)).startswith("Pod ") and owner not in pods:
            continue
        node_name = obj.spec.node_name if isinstance(obj, ResourceSlice) else ""
        node_name = obj.name if isinstance(obj, CSINode) else node_name
        if not node_name or node_name in node_names:
            yield obj


def _notes_on_cluster(objects: Sequence[Object], model_count: int, node_count: int) -> Iterator[str]:
    if not model_count:
        yield "the input has no Nodes, so the load has standard ones, of 32 CPUs and 128Gi"
    elif model_count > node_count:
        yield f"the load has only the first {node_count:,} of the input's {model_count:,} Nodes"
    if any(isinstance(obj, ResourceQuota) for obj in objects):
        yield "ResourceQuotas do not limit the stream"


def _notes_on_workloads(objects: Sequence[Object], replicas: Sequence[Replica]) -> Iterator[str]:
    workloads = [obj for obj in objects if isinstance(obj, WORKLOADS) and not obj.metadata.controller]
    origins = {each.origin for each in replicas}
    expected = (address_of(each) for each in workloads if not isinstance(each, DaemonSet))
    if idle := [address for address in expected if address not in origins]:
        yield f"not in the stream, for want of a pod to schedule: {some(idle)}"
    if misplaced := [address_of(w) for w in workloads if LIFETIME_ANNOTATION in w.metadata.annotations]:
        yield f"{LIFETIME_ANNOTATION} counts only in the pod template's metadata: {some(misplaced)}"
