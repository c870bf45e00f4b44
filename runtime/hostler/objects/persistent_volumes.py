"""PersistentVolumes, and which claims each can serve."""

from hostler.objects.meta import Document, Object, Record
from hostler.objects.quantity import ResourceList
from hostler.objects.selectors import NodeSelector
from hostler.objects.volumes import (
    InTreeDisks,
    ObjectReference,
    PersistentVolumeClaim,
    StorageStatus,
    storage_bytes,
    storage_class_of,
)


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
        return storage_class_of(self.metadata, self.spec.storage_class_name)

    @property
    def size_bytes(self) -> int:
        return storage_bytes(self.spec.capacity)

    @property
    def is_free(self) -> bool:
        """Whether any claim may have it. A volume as typed has no phase yet."""
        is_taken = self.spec.claim_ref or self.metadata.deletion_timestamp
        return not is_taken and self.status.phase in ("", "Available")

    def is_promised_to(self, claim: PersistentVolumeClaim) -> bool:
        named = self.spec.claim_ref
        return named is not None and named.key == claim.key and named.uid in ("", claim.metadata.uid)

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
