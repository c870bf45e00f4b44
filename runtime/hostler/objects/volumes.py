"""A pod's volumes, and the storage objects behind them."""

import msgspec

from hostler.objects.meta import Document, Object, ObjectMeta, Record
from hostler.objects.quantity import Quantity, ResourceList
from hostler.objects.selectors import LabelSelector, NodeSelector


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


class ObjectReference(Record, frozen=True):
    kind: str = ""
    api_version: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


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
