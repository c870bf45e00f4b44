"""The kind of a dumped object that names none, as Go's and Python's clients write them."""

import re
from collections.abc import Iterator
from typing import Any

from hostler.manifests.problems import FieldError
from hostler.manifests.versions import kind_in
from hostler.objects import KINDS, Document, NativePodGroup, Object

_SELF_LINK = re.compile(r"/apis?/((?:[^/]+/)?v[0-9]\w*)/(?:namespaces/[^/]+/(?!status$))?([-\w]+)/")
_TEMPLATE = "spec.template.spec.containers"
_OF_KAI = "spec.topologyConstraint|status.resourcesStatus"
_SIGNS = {
    "Node": "status.allocatable|status.nodeInfo|status.capacity.pods",
    "Pod": "spec.containers !spec.replicas",
    "Deployment": f"{_TEMPLATE} spec.strategy|spec.progressDeadlineSeconds !spec.triggers",
    "StatefulSet": f"{_TEMPLATE} spec.serviceName|spec.podManagementPolicy|spec.volumeClaimTemplates",
    "DaemonSet": f"{_TEMPLATE} spec.updateStrategy|status.desiredNumberScheduled !spec.replicas",
    "ReplicaSet": f"{_TEMPLATE} spec.replicas spec.selector.matchLabels|spec.selector.matchExpressions"
    " !spec.strategy !spec.progressDeadlineSeconds !spec.serviceName !spec.podManagementPolicy"
    " !spec.volumeClaimTemplates",
    "ReplicationController": f"{_TEMPLATE} spec.replicas spec.selector !spec.strategy"
    " !spec.selector.matchLabels !spec.selector.matchExpressions",
    "Job": f"{_TEMPLATE} spec.backoffLimit|spec.parallelism|spec.completions",
    "CronJob": "spec.jobTemplate spec.schedule",
    "Service": "spec.clusterIP|spec.sessionAffinity|spec.externalName",
    "Namespace": "spec.finalizers",
    "PersistentVolume": "spec.capacity.storage spec.accessModes",
    "PersistentVolumeClaim": "spec.resources.requests.storage spec.accessModes",
    "PodDisruptionBudget": "status.disruptionsAllowed|spec.minAvailable|spec.maxUnavailable"
    " spec.selector !spec.template",
    "PodGroup": "spec.minMember !spec.queue",
    "NativePodGroup": "spec.schedulingPolicy.gang|spec.schedulingPolicy.basic",
    "VolcanoPodGroup": f"spec.minMember spec.queue spec.minResources|status.phase !{_OF_KAI}",
    "KaiPodGroup": f"spec.minMember spec.queue {_OF_KAI}",
    "ClusterQueue": "spec.queueingStrategy",
    "LocalQueue": "spec.clusterQueue",
    "Cohort": "spec.parentName|spec.resourceGroups !spec.queueingStrategy",
    "ResourceFlavor": "spec.nodeLabels !spec.template !metadata.namespace",
    "Topology": "spec.levels.nodeLabel",
    "VolcanoQueue": "spec.weight spec.reclaimable",
    "KaiQueue": "spec.resources.gpu.quota",
    "ElasticQuota": "spec.min.cpu|spec.min.memory|spec.max.cpu|spec.max.memory",
    "HorizontalPodAutoscaler": "spec.scaleTargetRef spec.maxReplicas",
    "LimitRange": "spec.limits.type",
    "ResourceQuota": "spec.hard",
    "PriorityClass": "value !metadata.namespace",
    "RuntimeClass": "handler",
    "StorageClass": "provisioner",
    "CSINode": "spec.drivers",
    "CSIDriver": "spec.attachRequired",
    "CSIStorageCapacity": "storageClassName",
    "VolumeAttachment": "spec.attacher",
    "ResourceSlice": "spec.driver spec.pool",
    "ResourceClaim": "spec.devices.requests",
    "ResourceClaimTemplate": "spec.spec.devices",
    "DeviceClass": "spec.selectors.cel",
    "DeviceTaintRule": "spec.taint spec.deviceSelector",
}
"""A stored object's fields: all of the words, any of a word's alternatives, and none after ``!``."""
_SHORT_NAMES = {"pvs": "PersistentVolume", "pvcs": "PersistentVolumeClaim", "pdbs": "PodDisruptionBudget"}
_BY_NAME = _SHORT_NAMES | {
    word: name for name, kind in KINDS.items() if kind.kind == name for word in (name.lower(), kind.plural)
}
_BY_PLURAL = {kind.plural: kind.kind for kind in KINDS.values()}


def infer_kind(document: Document, source: str) -> tuple[str, str] | None:
    """Its API version, which may be empty, and kind. None if it is like nothing that Hostler reads.

    Raises `FieldError` where the answer would be a guess.
    """
    metadata = document.get("metadata")
    if not isinstance(metadata, dict):
        return None
    if link := _SELF_LINK.match(str(metadata.get("selfLink"))):
        version, plural = link.groups()
        name = _BY_PLURAL.get(plural, "")
        is_read = name and ("." not in version or kind_in(version, name))
        return version, name if is_read else plural
    like = [name for name, signs in _SIGNS.items() if _shows(document, signs)]
    if len(like) > 1:
        like = [name for name in kinds_named_by(source) if name in like][:1] or like
    if not like and _has(document, _TEMPLATE):
        like = [name for name in kinds_named_by(source) if _TEMPLATE in _SIGNS.get(name, "")][:1]
        if not like:
            raise FieldError("kind", "missing; it has a pod template, but could be one of several workloads")
    if len(like) > 1 or (like and not (metadata.get("uid") or metadata.get("resourceVersion"))):
        raise FieldError("kind", f"missing; it looks like a {' or a '.join(like)}")
    return (_likely_version(document, KINDS[like[0]]), KINDS[like[0]].kind) if like else None


def _likely_version(document: Document, kind: type[Object]) -> str:
    """Empty unless it takes the version to tell the class, or to read the fields."""
    if _has(document, "spec.cohort"):
        return "kueue.x-k8s.io/v1beta1"
    if kind is NativePodGroup and isinstance(document["spec"].get("disruptionMode"), str):
        return "scheduling.k8s.io/v1alpha2"
    return "" if kind.kind == kind.__name__ else kind.api_version


def kinds_named_by(source: str) -> Iterator[str]:
    """The kinds that a file's name and its two nearest folders suggest, as in ``pods/default.json``."""
    for part in reversed(re.split(r"[/\\]", source.lower())[-3:]):
        if name := _BY_NAME.get(re.sub(r"\.(jsonl?|ya?ml)(:[0-9]+)?$|[-_]", "", part)):
            yield name


def _shows(document: Document, signs: str) -> bool:
    return all(
        any(_has(document, path) for path in sign.removeprefix("!").split("|")) != sign.startswith("!")
        for sign in signs.split()
    )


def _has(value: Any, path: str) -> bool:
    for key in path.split("."):
        value = value[0] if isinstance(value, list) and value else value
        value = value.get(key) if isinstance(value, dict) else None
    return value is not None
