"""What can be said of a change without playing it: what the server refuses, and what cannot be checked."""

from collections.abc import Container, Iterator
from itertools import chain

from hostler.manifests.decoding import Manifest
from hostler.manifests.merging import merged
from hostler.manifests.served_versions import why_not_served
from hostler.manifests.unchecked import Skipped, find_unchecked
from hostler.objects import (
    HorizontalPodAutoscaler,
    Namespace,
    Node,
    Object,
)
from hostler.planning.rollout.applying import stored, target_of
from hostler.planning.sandbox import Sandbox
from hostler.workloads.ownership import Scalable, address_of

_SCALABLE_KINDS = "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"
_NAMESPACED_UNREAD_KINDS = {
    "": ("ConfigMap", "Endpoints", "Secret", "ServiceAccount"),
    "networking.k8s.io": ("Ingress", "NetworkPolicy"),
    "rbac.authorization.k8s.io": ("Role", "RoleBinding"),
}


def refusals(sandbox: Sandbox, manifests: list[Manifest]) -> dict[str, str]:
    """By address, the objects with an API version, a namespace or a field that the server does not have."""
    version = sandbox.engines.first.features.version
    existing = sandbox.world.cluster.storage.tables[Namespace].objects
    namespaces = set(existing)
    terminating = {name for name, each in existing.items() if each.metadata.deletion_timestamp}
    is_listed = {"default", "kube-system"} <= namespaces
    namespaces.update(each.obj.name for each in manifests if isinstance(each.obj, Namespace))
    found = {}
    for each in manifests:
        obj, namespace = each.obj, each.obj.metadata.namespace or "default"
        if reason := why_not_served(each.api_version, obj.kind, version):
            found[each.subject] = reason
        elif is_listed and _is_namespaced(obj) and namespace not in namespaces:
            found[each.subject] = f"there is no namespace {namespace}, and the change does not make it"
        elif (
            isinstance(obj, Object)
            and obj.namespaced
            and namespace in terminating
            and not stored(sandbox, obj)
        ):
            found[each.subject] = f"the namespace {namespace} is being deleted"
        elif mistakes := [field for field in each.unknown_fields() if field.is_mistake]:
            found[each.subject] = " ".join(f"{f.path} is not a field{f.advice}" for f in mistakes)
    return found


def unchecked(sandbox: Sandbox, manifests: list[Manifest]) -> list[str]:
    """The objects that make pods which the world does not."""
    others = [each.obj for each in manifests if isinstance(each.obj, Skipped) and each.obj.spec]
    objects = [each.obj for each in manifests if isinstance(each.obj, Object)]
    makers = (
        find_unchecked(others, chain(sandbox.world.cluster.objects(), objects), are_new=True)
        if others
        else []
    )
    autoscalers = [
        obj
        for obj in objects
        if isinstance(obj, HorizontalPodAutoscaler)
        and obj.spec.scale_target_ref.kind not in _SCALABLE_KINDS
        and obj.spec.min_replicas > (old.spec.min_replicas if (old := stored(sandbox, obj)) else 1)
    ]
    return [*map(str, makers), *map(address_of, autoscalers)]


def warnings(sandbox: Sandbox, manifests: list[Manifest], autoscaled: Container[str]) -> list[str]:
    nodes = (each.subject for each in manifests if isinstance(each.obj, Node))
    return [
        *(f"{node} is assumed to be a real machine, as written" for node in nodes),
        *_forgotten_namespaces(sandbox, manifests),
        *_idle_autoscalers(sandbox, manifests),
        *_reset_replicas(sandbox, [each for each in manifests if each.subject in autoscaled]),
    ]


def _forgotten_namespaces(sandbox: Sandbox, manifests: list[Manifest]) -> Iterator[str]:
    """Without ``-n``, a change to a workload would pass for a new one beside it."""
    known = sandbox.world.controllers.workloads.ownership.workloads
    new = {
        (type(each.obj), each.obj.metadata.name): each.subject
        for each in manifests
        if each.obj.metadata.namespace in ("", "default") and each.subject not in known
    }
    for workload in known.values() if new else ():
        if subject := new.pop((type(workload), workload.name), None):
            advice = f"set its namespace (-n {workload.metadata.namespace})"
            yield f"{subject} is checked as new; for a change to {workload.key}, {advice}"


def _idle_autoscalers(sandbox: Sandbox, manifests: list[Manifest]) -> Iterator[str]:
    applied, known = {m.subject for m in manifests}, sandbox.world.controllers.workloads.ownership.workloads
    for obj in (each.obj for each in manifests if isinstance(each.obj, HorizontalPodAutoscaler)):
        is_missing = (target := target_of(obj)) not in known and target not in applied
        if is_missing and obj.spec.scale_target_ref.kind in _SCALABLE_KINDS:
            yield f"{address_of(obj)} scales {target}, which does not exist"


def _reset_replicas(sandbox: Sandbox, autoscaled: list[Manifest]) -> Iterator[str]:
    for each in autoscaled:
        if isinstance(each.obj, Scalable) and (old := stored(sandbox, each.obj)):
            count, was = merged(old, each.obj, each.document).spec.replicas, old.spec.replicas
            if 0 < count < was:
                yield (
                    f"{each.subject}: applying it takes spec.replicas from {was} to {count};"
                    " its autoscaler may go back above its minimum, which is not checked"
                )


def _is_namespaced(obj: Object | Skipped) -> bool:
    """False if that is not known."""
    return (
        obj.namespaced if isinstance(obj, Object) else obj.kind in _NAMESPACED_UNREAD_KINDS.get(obj.group, ())
    )
