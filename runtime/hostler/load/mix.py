"""A stream made of the user's own manifests.

The loader has given each workload its replicas, so a workload's weight is simply how many pods it has.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from hostler.controllers import settle
from hostler.controllers.kubelet import LIFETIME_ANNOTATION
from hostler.errors import InputError
from hostler.load.mix_nodes import daemon_pods, repeat_nodes, standard_nodes
from hostler.load.mix_pods import Replica, rounds
from hostler.load.stream import Stream, check_size
from hostler.objects import (
    CSINode,
    DaemonSet,
    Node,
    Object,
    PersistentVolumeClaim,
    Pod,
    PodGroup,
    ResourceQuota,
    ResourceSlice,
)
from hostler.wording import some
from hostler.workloads.ownership import WORKLOADS, address_of, owner_address
from hostler.workloads.pods import is_active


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
    known = {(type(obj), obj.key): obj for obj in (*beside, *own)}
    everything = list(known.values())
    workloads = {address_of(obj): obj for obj in everything if isinstance(obj, WORKLOADS)}
    pods = [obj for obj in everything if isinstance(obj, Pod) and not obj.finished]
    addresses, origins = set(map(address_of, own)), {pod.key: _origin(pod, workloads) for pod in pods}
    copied = [pod for pod in pods if _is_copied(pod) and {address_of(pod), origins[pod.key]} & addresses]
    if not copied:
        raise InputError(
            "the mix has no pod to schedule: give a workload with replicas, or a Pod with no node"
        )
    for pod in copied:
        _check_lifetime(pod, origins[pod.key])
    replicas = [Replica.of(pod, origins[pod.key].rpartition("/")[2], known) for pod in copied]

    models = [obj for obj in everything if isinstance(obj, Node)]
    nodes, drivers = repeat_nodes(models or standard_nodes(everything, node_count), everything, node_count)
    names, copied_keys = {each.name for each in nodes}, {pod.key for pod in copied}
    residents = [pod for pod in pods if pod.spec.node_name in names]
    backlog = [p for p in pods if not (p.spec.node_name or p.key in copied_keys or _is_unmade_daemon(p))]
    staying = [*residents, *backlog]
    others = _without_leftovers(everything, staying, replicas, names)
    settled = settle([*nodes, *others, *drivers, *staying])
    setup = [*(obj for obj in settled if type(obj) is not Node), *daemon_pods(everything, nodes, residents)]
    taken = {
        obj.name.rpartition("-")[2] for obj in setup if type(obj) in (Pod, PersistentVolumeClaim, PodGroup)
    }
    notes = [
        *_notes_on_cluster(everything, len(models), node_count),
        *_notes_on_workloads(own, {origins[key] for key in copied_keys}),
    ]
    return Stream(nodes, setup, partial(rounds, replicas, pod_count, seed, taken), notes, names_profiles=True)


def _origin(pod: Pod, workloads: Mapping[str, Object]) -> str:
    """The address of its Deployment, CronJob or other owner, or else its own."""
    address = owner_address(pod) or address_of(pod)
    return (address in workloads and owner_address(workloads[address])) or address


def _is_copied(pod: Pod) -> bool:
    """A running pod of a dump counts as one of its workload's replicas. One that was typed with a node
    would never be scheduled."""
    owner = pod.metadata.controller
    if not is_active(pod) or (owner and owner.kind in ("DaemonSet", "Node")):
        return False
    return not pod.spec.node_name or bool(owner and pod.status.phase)


def _is_unmade_daemon(pod: Pod) -> bool:
    return owner_address(pod).startswith("DaemonSet ") and not pod.spec.node_name


def _check_lifetime(pod: Pod, origin: str) -> None:
    text = pod.metadata.annotations.get(LIFETIME_ANNOTATION, "0")
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return
    raise InputError(
        f"{origin}: the annotation {LIFETIME_ANNOTATION} must be a number of seconds, not {text!r}"
    )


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


def _notes_on_workloads(objects: Sequence[Object], origins: set[str]) -> Iterator[str]:
    workloads = [obj for obj in objects if isinstance(obj, WORKLOADS) and not obj.metadata.controller]
    if idle := [
        address_of(w) for w in workloads if address_of(w) not in origins and type(w) is not DaemonSet
    ]:
        yield f"not in the stream, for want of a pod to schedule: {some(idle)}"
    if misplaced := [address_of(w) for w in workloads if LIFETIME_ANNOTATION in w.metadata.annotations]:
        yield f"{LIFETIME_ANNOTATION} counts only in the pod template's metadata: {some(misplaced)}"
