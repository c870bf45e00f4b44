"""Storage objects in one line each, and three nodes to use them on."""

from hostler.objects import (
    BIND_COMPLETED,
    HOSTNAME_LABEL,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    from_data,
)
from hostler.testing import make_node, make_pod
from tests.plugins.verdicts import examine

NODES = [make_node("a", zone="1"), make_node("b", zone="1"), make_node("c", zone="2")]


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner", **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    return from_data(StorageClass, {"metadata": {"name": name}, **fields})


LOCAL, MADE = storage_class(), storage_class("made", "disk.test")
TRACKED = from_data(CSIDriver, {"metadata": {"name": "disk.test"}, "spec": {"storageCapacity": True}})


def claim(
    name="data", size="1Gi", of="local", *, modes=("ReadWriteOnce",), metadata=None, status=None, **spec
):
    spec = {
        "storageClassName": of,
        "accessModes": modes,
        "resources": {"requests": {"storage": size}},
        **spec,
    }
    metadata = {"name": name, "namespace": "default", **(metadata or {})}
    return from_data(PersistentVolumeClaim, {"metadata": metadata, "spec": spec, "status": status})


def within(key, *values):
    expression = {"key": key, "operator": "In", "values": values}
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}


def volume(name="pv", size="1Gi", on="", *, labels=None, phase="Available", **spec):
    """`on` has the names of the nodes that can reach it, a letter each."""
    usual = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}
    spec = {**usual, "nodeAffinity": within(HOSTNAME_LABEL, *on) if on else None, **spec}
    document = {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": {"phase": phase}}
    return from_data(PersistentVolume, document)


def bound(name="data", **fields):
    """A claim and its volume."""
    held = claim(name, volumeName=f"pv-{name}", metadata={"annotations": {BIND_COMPLETED: "yes"}})
    return [
        held,
        volume(f"pv-{name}", claimRef={"namespace": "default", "name": name}, phase="Bound", **fields),
    ]


def pool(on, **sizes):
    fields = {"storageClassName": "made", "nodeTopology": {"matchLabels": {HOSTNAME_LABEL: on}}, **sizes}
    return from_data(CSIStorageCapacity, {"metadata": {"name": on, "namespace": "default"}, **fields})


def csi_node(name, limits=None, migrated=""):
    drivers = [{"name": driver, "allocatable": {"count": count}} for driver, count in (limits or {}).items()]
    metadata = {"name": name, "annotations": {"storage.alpha.kubernetes.io/migrated-plugins": migrated}}
    return from_data(CSINode, {"metadata": metadata, "spec": {"drivers": drivers}})


def user(*sources, name="pod", **fields):
    """A pod. A source is the name of a claim, or else is written as in a manifest."""
    sources = [{"persistentVolumeClaim": {"claimName": s}} if isinstance(s, str) else s for s in sources]
    return make_pod(name, volumes=[{"name": f"v{n}", **source} for n, source in enumerate(sources)], **fields)


def reasons(plugin, pod, objects, nodes=NODES):
    return examine(plugin, pod, [*nodes, *objects])[0]


def fits(plugin, pod, objects, nodes=NODES):
    """The names of the nodes that pass, run together."""
    found = reasons(plugin, pod, objects, nodes)
    return "".join(node.name for node, against in zip(nodes, found, strict=True) if not against)
