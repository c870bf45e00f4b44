"""The volume that a provisioner would make for a claim."""

from hostler.objects import (
    CSI_DRIVERS,
    HOSTNAME_LABEL,
    ZONE_LABEL,
    CSINode,
    CSISource,
    Node,
    NodeSelector,
    NodeSelectorTerm,
    ObjectMeta,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
    Requirement,
    StorageClass,
    VolumeNodeAffinity,
)

PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


def can_provision(storage_class: StorageClass, claim: PersistentVolumeClaim) -> bool:
    return storage_class.provisions and not claim.spec.selector


def provision(
    claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node | None, csi_node: CSINode | None
) -> PersistentVolume:
    """A volume that can be reached from near `node`, or, with none, from wherever the class allows."""
    name = f"pvc-{claim.metadata.uid or claim.key.replace('/', '.')}"
    terms = _near(node, csi_node, storage_class) if node else _allowed(storage_class)
    spec = PersistentVolumeSpec(
        access_modes=claim.spec.access_modes,
        capacity=claim.spec.resources.requests,
        csi=CSISource(_driver(storage_class), name),
        node_affinity=VolumeNodeAffinity(NodeSelector(terms) if terms else None),
        storage_class_name=storage_class.name,
        volume_attributes_class_name=claim.spec.volume_attributes_class_name,
        volume_mode=claim.spec.volume_mode,
    )
    return PersistentVolume(ObjectMeta(name, annotations={PROVISIONED_BY: storage_class.provisioner}), spec)


def _driver(storage_class: StorageClass) -> str:
    return CSI_DRIVERS.get(storage_class.provisioner, storage_class.provisioner)


def _allowed(storage_class: StorageClass) -> tuple[NodeSelectorTerm, ...]:
    return storage_class.topology.node_selector_terms if storage_class.topology else ()


def _near(node: Node, csi_node: CSINode | None, storage_class: StorageClass) -> tuple[NodeSelectorTerm, ...]:
    labels = node.metadata.labels
    drivers = {driver.name: driver for driver in csi_node.spec.drivers} if csi_node else {}
    if driver := drivers.get(_driver(storage_class)):
        keys = set(driver.topology_keys or ())
    else:
        keys = {each.key for term in _allowed(storage_class) for each in term.match_expressions}
        keys = keys or {ZONE_LABEL if ZONE_LABEL in labels else HOSTNAME_LABEL}
    same = tuple(Requirement(key, "In", (labels[key],)) for key in sorted(keys & labels.keys()))
    return (NodeSelectorTerm(same),) if same else ()
