"""Pods and nodes in one line each."""

from collections.abc import Mapping, Sequence
from typing import Any

from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL, Node, Pod, PodSpec, from_data, to_data

Amount = str | int | float


def make_pod(
    name: str = "pod",
    *,
    namespace: str = "default",
    cpu: Amount | None = None,
    memory: Amount | None = None,
    requests: Mapping[str, Amount] | None = None,
    image: str = "app:1",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    status: Mapping[str, Any] | None = None,
    **spec: Any,
) -> Pod:
    """A pod with one container.

    Other keywords are fields of `PodSpec`, such as ``node_name="a"`` or ``tolerations=[{"key": "gpu"}]``.
    Their values, like `metadata` and `status`, are written as in a manifest.
    """
    wire_names = dict(zip(PodSpec.__struct_fields__, PodSpec.__struct_encode_fields__, strict=True))
    if unknown := spec.keys() - wire_names.keys():
        raise TypeError(f"a pod's spec has no field {min(unknown)!r}")
    resources = {"requests": {"cpu": cpu, "memory": memory, **(requests or {})}}
    meta = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    document = {
        "metadata": {**meta, **(metadata or {})},
        "spec": {
            "containers": [{"name": "main", "image": image, "resources": resources}],
            **{wire_names[field]: value for field, value in spec.items()},
        },
        "status": status,
    }
    return from_data(Pod, to_data(document))


def make_node(
    name: str = "node",
    *,
    cpu: Amount = 4,
    memory: Amount = "16Gi",
    pods: int = 110,
    allocatable: Mapping[str, Amount] | None = None,
    zone: str | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    taints: Sequence[str] = (),
    unschedulable: bool = False,
    images: Mapping[str, int] | None = None,
) -> Node:
    """A node with its hostname label. Taints read ``key=value:Effect``, and `images` gives sizes in bytes."""
    room = {"cpu": cpu, "memory": memory, "pods": pods, **(allocatable or {})}
    labels = {HOSTNAME_LABEL: name, **({ZONE_LABEL: zone} if zone else {}), **(labels or {})}
    held = [{"names": [image], "sizeBytes": size} for image, size in (images or {}).items()]
    document = {
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"unschedulable": unschedulable, "taints": [_taint(text) for text in taints]},
        "status": {"capacity": room, "allocatable": room, "images": held},
    }
    return from_data(Node, document)


def _taint(text: str) -> dict[str, str]:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect or "NoSchedule"}
