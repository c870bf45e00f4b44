"""Which pods of a mix the stream copies.

The loader has given each workload its replicas, so a workload's weight is simply how many pods it has. Those
that run already count too.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from hostler.controllers.kubelet import LIFETIME_ANNOTATION
from hostler.errors import InputError
from hostler.objects import CronJob, Object, PersistentVolumeClaim, Pod, to_data
from hostler.objects.gang_membership import GROUP_KINDS, gang_of
from hostler.workloads.ownership import WORKLOADS, Ownership, Workload, address_of, owner_address
from hostler.workloads.pods import is_active


@dataclass(frozen=True)
class Replica:
    """A pod to copy, without its node. `origin` is the address of its workload, or its own if it is bare.

    `claims` are those that its StatefulSet gave it, by the names of their volumes.
    """

    pod: Pod
    origin: str
    claims: Mapping[str, PersistentVolumeClaim]
    group: Object | None


def replicas_in(own: Iterable[Object], everything: Sequence[Object]) -> Iterator[Replica]:
    """Of the `own` pods and workloads, which are among `everything`."""
    pods = [obj for obj in everything if isinstance(obj, Pod) and is_active(obj)]
    claims = {obj.key: obj for obj in everything if isinstance(obj, PersistentVolumeClaim)}
    groups: dict[object, Object] = {(type(o), o.key): o for o in everything if isinstance(o, GROUP_KINDS)}
    workloads = [obj for obj in everything if isinstance(obj, WORKLOADS)]
    owners, wanted = _top_owners(workloads, pods), set(map(address_of, own))
    pinned = {address_of(each) for each in workloads if _names_a_node(each)}
    for pod in pods:
        origin = owners.get(pod.key) or owner_address(pod) or address_of(pod)
        if origin.startswith(("DaemonSet ", "Node ")) or wanted.isdisjoint((origin, address_of(pod))):
            continue
        if pod.spec.node_name:
            if origin in pinned or origin == address_of(pod):
                continue
            pod = replace(pod, spec=replace(pod.spec, node_name=""))
        _check_lifetime(pod, origin)
        volumes = pod.spec.volumes if owner_address(pod).startswith("StatefulSet ") else ()
        keys = {v.name: pod.sibling_key(f"{v.name}-{pod.name}") for v in volumes if v.persistent_volume_claim}
        its_claims = {name: claims[key] for name, key in keys.items() if key in claims}
        gang = gang_of(pod)
        yield Replica(pod, origin, its_claims, groups.get(gang and (gang.kind, pod.sibling_key(gang.name))))


def _top_owners(workloads: Sequence[Workload], pods: Sequence[Pod]) -> dict[str, str]:
    """By a pod's key, the address of its Deployment, CronJob or other workload that nothing here owns."""
    ownership = Ownership()
    for workload in workloads:
        ownership.workload_changed(None, workload)
    for pod in pods:
        ownership.pod_changed(None, pod)
    tops = (address_of(each) for each in workloads if owner_address(each) not in ownership.workloads)
    return {pod.key: address for address in tops for pod in ownership.all_pods(address)}


def _names_a_node(workload: Workload) -> bool:
    """Its pods would never meet a scheduler."""
    spec = workload.spec.job_template.spec if isinstance(workload, CronJob) else workload.spec
    return bool((to_data(spec.template).get("spec") or {}).get("nodeName"))


def _check_lifetime(pod: Pod, origin: str) -> None:
    text = pod.metadata.annotations.get(LIFETIME_ANNOTATION, "0")
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return
    raise InputError(f"{origin}: the annotation {LIFETIME_ANNOTATION} is {text!r}, not a number of seconds")
