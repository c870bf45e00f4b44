"""The API server's JSON as objects, even where a part of one cannot be read.

Skipping such an object would make its node look emptier than it is, and failing would let one object stop
the scheduler. So the unreadable fields are cut out and named in an annotation, and the rest is changed
so that the object keeps whatever it holds, and offers and gets nothing new. The engine places no pod that has
the annotation.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
import structlog

from hostler.cluster.errors import Unavailable
from hostler.cluster.protocol import UNREADABLE, K
from hostler.manifests.versions import is_rewritten, upgrade
from hostler.objects import Document, from_data, from_json

T = TypeVar("T")

_log = structlog.get_logger()

_PRECISE_CUTS = 16
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


def parse(shape: type[T], text: bytes | msgspec.Raw) -> T:
    """Something that the server always writes in this shape."""
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Unavailable(f"the answer is not the Kubernetes API's: {error}") from None


def decode(kind: type[K], text: bytes | msgspec.Raw, api_version: str = "") -> K:
    if is_rewritten(kind, api_version):
        text = msgspec.json.encode(upgrade(parse(Document, text), kind, api_version))
    try:
        return from_json(kind, text)
    except (msgspec.DecodeError, UnicodeError):
        return _salvage(kind, parse(Document, text))


def _salvage(kind: type[K], document: Document) -> K:
    faults: list[str] = []
    resources = {"cpu", "memory", "ephemeral-storage", "pods", *_resource_names(document)}
    while True:
        try:
            salvaged = from_data(kind, document)
            break
        except msgspec.ValidationError as error:
            # Each cut costs a pass over the object, so after a few, whole sections go.
            faults.append(_cut(document, str(error), depth=None if len(faults) < _PRECISE_CUTS else 2))
    _log.error("cannot read all of an object", kind=kind.__name__, key=salvaged.key, fields=faults)
    if all(fault.endswith(".resources.limits") for fault in faults):  # placement never depends on limits
        return salvaged
    precautions = _precautions(kind, document, resources)
    changes = {f"metadata.annotations.{UNREADABLE}": ", ".join(faults), **precautions}
    for path, value in changes.items():
        *parents, field = path.split(".")
        section = document
        for parent in parents:
            section[parent] = section.get(parent) or {}
            section = section[parent]
        section[field] = value
    return from_data(kind, document)


def _cut(document: Document, complaint: str, depth: int | None) -> str:
    """Remove the field that msgspec complains of, and return its path. A map goes as a whole."""
    location = complaint.rpartition("`$")[2].partition("[...]")[0]
    value: Any = document
    path = ""
    for step in list(_STEP.finditer(location))[:depth]:
        if value is None:  # msgspec counted the items of a list without its nulls
            break
        parent, place = value, step[1] or int(step[2])
        value = parent.get(place) if isinstance(parent, dict) else parent[place]
        path += step[0]
    del parent[place]
    return path.removeprefix(".")


def _resource_names(data: object) -> Iterator[str]:
    if isinstance(data, dict):
        for field, value in data.items():
            sized = field in ("requests", "overhead") and isinstance(value, dict)
            yield from value if sized else _resource_names(value)
    elif isinstance(data, list):
        for value in data:
            yield from _resource_names(value)


def _precautions(kind: type[K], document: Document, resources: set[str]) -> Document:
    spec = document.get("spec") or {}
    more_than_any_node = {name: "1M" if name == "cpu" else "1Pi" for name in sorted(resources)}
    match kind.__name__:
        case "Pod" if spec.get("nodeName"):
            return {"spec.overhead": more_than_any_node}
        case "Node":
            return {"spec.unschedulable": True, "status.allocatable": {"pods": "0"}}
        case "PersistentVolume":
            return {"spec.nodeAffinity": {"required": {"nodeSelectorTerms": []}}}
        case "PersistentVolumeClaim" if not spec.get("volumeName"):
            return {"spec.storageClassName": UNREADABLE}
        case "StorageClass":
            return {"volumeBindingMode": "Immediate"}
        case "CSIStorageCapacity":
            return {"nodeTopology": None}
        case "ResourceSlice":
            return {"spec.devices": []}
        case "DeviceClass":
            return {"spec.selectors": [{"cel": {"expression": "false"}}]}
        case "ResourceClaim" if not (document.get("status") or {}).get("allocation"):
            return {"spec.devices.requests": [{"name": "any", "exactly": {"deviceClassName": UNREADABLE}}]}
        case "ClusterQueue" | "LocalQueue":
            return {"spec.stopPolicy": "Hold"}
        case "VolcanoQueue":
            return {"status.state": "Closed"}
        case "ElasticQuota":
            return {"spec.max": {"cpu": "0", "memory": "0"}}
    return {}
