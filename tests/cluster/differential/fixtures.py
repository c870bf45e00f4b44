"""The names and objects that all generated clusters have in common."""

from hostler.objects import HOSTNAME_LABEL, KINDS, ZONE_LABEL

NAMESPACES = {"default": {}, "red": {"team": "a", "env": "prod"}, "blue": {"team": "b", "env": "prod"}}
ZONES = ["eu-r1-a", "eu-r1-b", "eu-r1-c"]
NODE_LABELS = {
    "rack": ["k1", "k2", "k3", "k4", ""],
    "disk": ["ssd", "hdd"],
    "cores": ["4", "16", "064", "many"],
}
TOPOLOGY_KEYS = [HOSTNAME_LABEL, HOSTNAME_LABEL, ZONE_LABEL, ZONE_LABEL, "rack", "disk"]
POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back"], "rev": ["1", "2"]}
PRIORITIES = {"sunk": -2_000_000_000, "spare": -5, "low": 10, "mid": 100, "high": 1000, "top": 1_000_000_000}
LIMITED, DEFAULT_REQUESTS = "blue", {"cpu": "20m", "memory": "30Mi"}
"""The namespace that has a LimitRange, and what that fills in."""
REGION = "topology.kubernetes.io/region"
EXTENDED = ["example.com/gpu", "example.com/fpga", "vendor.io/nic"]
IMAGE_MEBIBYTES = {
    "app:1": 40,
    "app:latest": 300,
    "reg.test:5000/big:latest": 1900,
    "db@sha256:ab": 700,
    "tiny:2": 3,
}


def document(kind, name, namespace=None, *, metadata=None, **fields):
    api_version = KINDS[kind].api_version
    meta = {"name": name, **({"namespace": namespace} if namespace else {}), **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **fields}


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def node_selector(*expressions):
    return {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}


def named_node(name):
    return {"nodeSelectorTerms": [{"matchFields": [requirement("metadata.name", "In", name)]}]}


DELETED = {"deletionTimestamp": "2025-06-01T00:00:00Z"}
"""In a document's metadata: create the object, then ask for its deletion, which does not complete."""

LASTING = [
    *(
        document("Namespace", name, metadata={"labels": labels})
        for name, labels in NAMESPACES.items()
        if labels
    ),
    *(document("PriorityClass", name, value=value) for name, value in PRIORITIES.items()),
    *(
        document("PriorityClass", f"{name}-meek", value=value, preemptionPolicy="Never")
        for name, value in PRIORITIES.items()
    ),
    document("RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}}),
    document("RuntimeClass", "thin", handler="thin", overhead={"podFixed": {"memory": "33Mi"}}),
    document(
        "RuntimeClass",
        "picky",
        handler="picky",
        scheduling={"nodeSelector": {REGION: "r1"}, "tolerations": [{"key": "spot", "operator": "Exists"}]},
    ),
    document("PriorityClass", "usual", value=7, globalDefault=True),
    document(
        "StorageClass",
        "usual",
        metadata={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        provisioner="a.csi.test",
        volumeBindingMode="WaitForFirstConsumer",
    ),
    document(
        "LimitRange",
        "floor",
        LIMITED,
        spec={"limits": [{"type": "Container", "defaultRequest": DEFAULT_REQUESTS}]},
    ),
]
