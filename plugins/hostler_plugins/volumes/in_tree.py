"""Disks from before CSI, as the CSI drivers that now serve them see them."""

from typing import NamedTuple

from msgspec.structs import replace

from hostler.objects import (
    ZONE_LABEL,
    CSINode,
    InTreeDisks,
    NodeSelector,
    NodeSelectorTerm,
    PersistentVolume,
    Requirement,
)

_OLD_ZONE, _OLD_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
SUCCESSORS = {_OLD_ZONE: ZONE_LABEL, _OLD_REGION: "topology.kubernetes.io/region"}

PORTWORX = "kubernetes.io/portworx-volume"


class _Source(NamedTuple):
    field: str
    id_field: str
    zone_label: str = ""


_SOURCES = {
    "kubernetes.io/aws-ebs": _Source("aws_elastic_block_store", "volumeID", "topology.ebs.csi.aws.com/zone"),
    "kubernetes.io/gce-pd": _Source("gce_persistent_disk", "pdName", "topology.gke.io/zone"),
    "kubernetes.io/cinder": _Source("cinder", "volumeID", "topology.cinder.csi.openstack.org/zone"),
    "kubernetes.io/azure-disk": _Source("azure_disk", "diskURI"),
    PORTWORX: _Source("portworx_volume", "volumeID"),
}
COUNTED_PLUGINS = _SOURCES.keys()
"""The in-tree plugins whose disks count against their driver's limit."""


def listed_in(label_value: str) -> list[str]:
    """A volume that spans zones has them all in one label."""
    return [zone.strip() for zone in label_value.split("__")]


def plugin_of(source: InTreeDisks) -> str | None:
    return next((plugin for plugin, each in _SOURCES.items() if getattr(source, each.field)), None)


def disk_id(plugin: str, source: InTreeDisks, labels: dict[str, str]) -> str:
    """The volume handle under which the driver knows the disk. `labels` are its PersistentVolume's."""
    field, id_field, _ = _SOURCES[plugin]
    name = str(getattr(source, field).get(id_field))
    if field == "gce_persistent_disk":
        zones = listed_in(labels.get(_OLD_ZONE) or labels.get(ZONE_LABEL) or "UNSPECIFIED")
        place = f"zones/{zones[0]}" if len(zones) == 1 else f"regions/{zones[0].rpartition('-')[0]}"
        return f"projects/UNSPECIFIED/{place}/disks/{name}"
    return name.rstrip("/").rpartition("/")[2] if name.startswith("aws://") else name


def has_migrated(csi_node: CSINode | None, plugin: str) -> bool:
    """Whether the node says that it hands this plugin's disks to the CSI driver."""
    annotations = csi_node.metadata.annotations if csi_node else {}
    return plugin in annotations.get("storage.alpha.kubernetes.io/migrated-plugins", "").split(",")


def migrated_affinity(volume: PersistentVolume) -> tuple[str, NodeSelector | None] | None:
    """The volume's plugin and its affinity in the driver's own labels, if the driver has any."""
    plugin = plugin_of(volume.spec)
    if plugin is None or not (driver_zone := _SOURCES[plugin].zone_label):
        return None
    required, labels = volume.spec.node_affinity.required, volume.metadata.labels
    terms = required.node_selector_terms if required else ()
    keys = {each.key for term in terms for each in term.match_expressions}
    zone = next((k for known in (keys, labels) for k in (ZONE_LABEL, _OLD_ZONE) if k in known), ZONE_LABEL)
    renames, added = {zone: driver_zone}, tuple[Requirement, ...]()
    if zone == _OLD_ZONE:
        renames[_OLD_REGION] = SUCCESSORS[_OLD_REGION]
    if zone in labels and zone not in keys:
        added = (Requirement(driver_zone, "In", tuple(listed_in(labels[zone]))),)
        terms = terms or (NodeSelectorTerm(),)
    translated = tuple(_renamed(term, renames, added) for term in terms)
    return plugin, NodeSelector(translated) if translated else required


def _renamed(
    term: NodeSelectorTerm, renames: dict[str, str], added: tuple[Requirement, ...]
) -> NodeSelectorTerm:
    kept = tuple(replace(each, key=renames.get(each.key, each.key)) for each in term.match_expressions)
    return replace(term, match_expressions=kept + added)
