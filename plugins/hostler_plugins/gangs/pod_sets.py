"""Kueue's and KAI's topology annotations. They bind the pods that carry them, which are a pod set."""

from typing import NamedTuple
from zlib import crc32

from hostler import PodTemplate, Status, per_template
from hostler.objects import to_json

from .declarations import gang_of

_PREFIX = "kueue.x-k8s.io/"
REQUIRED, PREFERRED = f"{_PREFIX}podset-required-topology", f"{_PREFIX}podset-preferred-topology"
_FOLLOWED = REQUIRED, PREFERRED, f"{_PREFIX}podset-unconstrained-topology"
_OF_KAI = "kai.scheduler/topology-required-placement", "kai.scheduler/topology-preferred-placement"
_LEVELS = frozenset((REQUIRED, PREFERRED, *_OF_KAI))
_KAI_SEGMENTS = "kai.scheduler/segment-topology-required-placement"
_VOLCANO_MODE = "volcano.sh/network-topology-mode"
_RUN_ALONE = "ReplicaSet", "ReplicationController", "DaemonSet", "Node"


class PodSet(NamedTuple):
    """Pods that ask for the same levels are one set, unless Kueue's own marks tell them apart."""

    name: str
    required: str
    preferred: str


def pod_set_of(pod: PodTemplate) -> PodSet | None:
    notes = pod.annotations
    if REQUIRED not in notes and PREFERRED not in notes:
        required, preferred = (notes.get(key, "") for key in _OF_KAI)
        return PodSet("", required, preferred) if required or preferred else None
    name = notes.get(f"{_PREFIX}podset-group-name") or pod.labels.get(f"{_PREFIX}podset")
    return PodSet(
        name or notes.get(f"{_PREFIX}role-hash", ""), notes.get(REQUIRED, ""), notes.get(PREFERRED, "")
    )


def group_of(pod: PodTemplate) -> str | None:
    """The pod's gang. Without one, pods with a level still go together, and keep to one domain if they are
    of one job. No gang has such a name, as it has a space."""
    if (gang := gang_of(pod)) or _LEVELS.isdisjoint(pod.annotations) or not pod_set_of(pod):
        return gang
    if pod.controller and is_of_a_job(pod):
        return f"{pod.controller.kind} {pod.namespace}/{pod.controller.name}"
    return _name_for_replicas(pod)


def is_of_a_job(pod: PodTemplate) -> bool:
    """To Kueue, a bare pod or a Deployment's is a workload by itself."""
    return bool(gang_of(pod)) or (pod.controller is not None and pod.controller.kind not in _RUN_ALONE)


@per_template
def _name_for_replicas(pod: PodTemplate) -> str:
    return f"pods {pod.namespace}/{crc32(to_json([pod.spec, dict(pod.labels), dict(pod.annotations)])):08x}"


def check_topology(pod: PodTemplate) -> Status | None:
    """Refuses a request that would not be met. Kueue meets its own, by the node selector that it adds."""
    for key, value in pod.annotations.items():
        if _is_unmet(pod, key, value):
            return Status.unresolvable(f"this scheduler does not follow the annotation {key}")
        if not key.startswith(_PREFIX):
            continue
        if key in (REQUIRED, PREFERRED) and not value:
            return Status.unresolvable(f"the annotation {key} must name a node label")
        is_request = key not in _FOLLOWED and ("topology" in key or "slice" in key)
        if is_request and not (f"{_PREFIX}workload" in pod.annotations and pod.spec.node_selector):
            return Status.unresolvable(f"this scheduler does not follow the annotation {key}")
    for key in REQUIRED, PREFERRED:
        if key in pod.labels and key not in pod.annotations:
            return Status.unresolvable(f"{key} must be an annotation, not a label")
    return None


def _is_unmet(pod: PodTemplate, key: str, value: str) -> bool:
    """Whether this annotation of KAI or Volcano demands something of a job that no pod set stands for."""
    if key == _OF_KAI[0]:  # beside Kueue's, which go first
        pod_set = pod_set_of(pod)
        return pod_set is not None and value not in ("", pod_set.required)
    return (key == _KAI_SEGMENTS or (key, value) == (_VOLCANO_MODE, "hard")) and is_of_a_job(pod)
