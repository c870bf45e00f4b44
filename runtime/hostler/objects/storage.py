"""The kinds of storage.k8s.io: classes, and what CSI drivers can make and attach."""

import msgspec

from hostler.objects.meta import Object, Record
from hostler.objects.quantity import Quantity
from hostler.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement

CSI_DRIVERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
"""The driver that has taken over from each in-tree provisioner."""


class TopologyRequirement(Record, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Record, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object, frozen=True):
    api_version = "storage.k8s.io/v1"
    plural = "storageclasses"
    namespaced = False

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")

    @property
    def topology(self) -> NodeSelector | None:
        """Where it can make volumes, or None for anywhere."""
        terms = tuple(
            NodeSelectorTerm(
                tuple(Requirement(each.key, "In", each.values) for each in term.match_label_expressions)
            )
            for term in self.allowed_topologies
        )
        return NodeSelector(terms) if terms else None


class VolumeCount(Record, frozen=True):
    count: int | None = None


class CSINodeDriver(Record, frozen=True):
    name: str
    node_id: str = msgspec.field(default="", name="nodeID")
    topology_keys: tuple[str, ...] | None = None
    allocatable: VolumeCount = VolumeCount()


class CSINodeSpec(Record, frozen=True):
    drivers: tuple[CSINodeDriver, ...] = ()


class CSINode(Object, frozen=True):
    api_version = "storage.k8s.io/v1"
    plural = "csinodes"
    namespaced = False

    spec: CSINodeSpec = CSINodeSpec()


class CSIDriverSpec(Record, frozen=True):
    storage_capacity: bool = False
    attach_required: bool = True
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(Object, frozen=True):
    api_version = "storage.k8s.io/v1"
    plural = "csidrivers"
    namespaced = False

    spec: CSIDriverSpec = CSIDriverSpec()


class CSIStorageCapacity(Object, frozen=True):
    api_version = "storage.k8s.io/v1"
    plural = "csistoragecapacities"

    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Record, frozen=True):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(Record, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    api_version = "storage.k8s.io/v1"
    plural = "volumeattachments"
    namespaced = False

    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
