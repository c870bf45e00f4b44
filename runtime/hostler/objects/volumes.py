"""A pod's volumes, and the storage objects behind them."""

import msgspec

from hostler.objects.meta import Document, Object, ObjectMeta, Record
from hostler.objects.quantity import Quantity, ResourceList
from hostler.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"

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


class VolumeResources(Record, frozen=True):
    requests: ResourceList = {}


class PersistentVolumeClaimSpec(Record, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: VolumeResources = VolumeResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class StorageStatus(Record, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(Object, frozen=True):
    plural = "persistentvolumeclaims"

    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()
    status: StorageStatus = StorageStatus()

    @property
    def storage_class(self) -> str:
        return _storage_class(self.metadata, self.spec.storage_class_name)

    @property
    def size_bytes(self) -> int:
        return _size_bytes(self.spec.resources.requests)

    @property
    def is_bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations

    @property
    def selected_node(self) -> str | None:
        """The node for which a scheduler has asked that its volume be made."""
        return self.metadata.annotations.get(SELECTED_NODE)

    @property
    def reference(self) -> "ObjectReference":
        """What the ``claimRef`` of its volume says."""
        meta = self.metadata
        return ObjectReference(
            "PersistentVolumeClaim", "v1", meta.namespace or "default", meta.name, meta.uid
        )


class InTreeDisks(Record, frozen=True):
    """The disk sources from before CSI, which a pod and a PersistentVolume can both name."""

    aws_elastic_block_store: Document | None = None
    azure_disk: Document | None = None
    azure_file: Document | None = None
    cinder: Document | None = None
    gce_persistent_disk: Document | None = None
    iscsi: Document | None = None
    portworx_volume: Document | None = None
    rbd: Document | None = None
    vsphere_volume: Document | None = None


class ClaimSource(Record, frozen=True):
    claim_name: str
    read_only: bool = False


class PersistentVolumeClaimTemplate(Record, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class EphemeralSource(Record, frozen=True):
    volume_claim_template: PersistentVolumeClaimTemplate


class Volume(InTreeDisks, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: Document | None = None
    host_path: Document | None = None

    @property
    def bears_on_placement(self) -> bool:
        """False for ConfigMaps, Secrets, tokens and the like, of which only the name is decoded."""
        return self != Volume(name=self.name)

    def claim_name(self, pod_name: str) -> str | None:
        """The name of the claim behind it, if it has one."""
        if self.persistent_volume_claim:
            return self.persistent_volume_claim.claim_name
        return f"{pod_name}-{self.name}" if self.ephemeral else None


class ObjectReference(Record, frozen=True):
    kind: str = ""
    api_version: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace or 'default'}/{self.name}"


class CSISource(Record, frozen=True):
    driver: str
    volume_handle: str


class VolumeNodeAffinity(Record, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(InTreeDisks, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = {}
    claim_ref: ObjectReference | None = None
    csi: CSISource | None = None
    host_path: Document | None = None
    local: Document | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"


class PersistentVolume(Object, frozen=True):
    plural = "persistentvolumes"
    namespaced = False

    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: StorageStatus = StorageStatus()

    @property
    def storage_class(self) -> str:
        return _storage_class(self.metadata, self.spec.storage_class_name)

    @property
    def size_bytes(self) -> int:
        return _size_bytes(self.spec.capacity)

    @property
    def is_free(self) -> bool:
        """Whether any claim may have it. A volume as typed has no phase yet."""
        is_taken = self.spec.claim_ref or self.metadata.deletion_timestamp
        return not is_taken and self.status.phase in ("", "Available")

    def is_promised_to(self, claim: PersistentVolumeClaim) -> bool:
        reference = self.spec.claim_ref
        return (
            reference is not None and reference.key == claim.key and reference.uid in ("", claim.metadata.uid)
        )

    def holds(self, claim: PersistentVolumeClaim) -> bool:
        """Whether it has the size and the mode that the claim asks for."""
        return self.size_bytes >= claim.size_bytes and self.spec.volume_mode == claim.spec.volume_mode

    def serves(self, claim: PersistentVolumeClaim) -> bool:
        """Whether it is the sort of volume that the claim asks for, size and labels apart."""
        return (
            self.storage_class == claim.storage_class
            and self.spec.volume_mode == claim.spec.volume_mode
            and self.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
            and set(claim.spec.access_modes) <= set(self.spec.access_modes)
        )


def _size_bytes(resources: ResourceList) -> int:
    return resources["storage"].value if "storage" in resources else 0


def _storage_class(metadata: ObjectMeta, named_in_spec: str | None) -> str:
    return metadata.annotations.get("volume.beta.kubernetes.io/storage-class", named_in_spec or "")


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
