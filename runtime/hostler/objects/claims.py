"""Dynamic resource allocation: the devices that pods ask for, and what they were given."""

import msgspec

from hostler.objects.devices import API_VERSION, OTHER_VERSIONS, DeviceSelector
from hostler.objects.meta import Condition, Document, Object, ObjectMeta, Record
from hostler.objects.node import Toleration
from hostler.objects.quantity import ResourceList
from hostler.objects.selectors import NodeSelector

EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"


class CapacityRequests(Record, frozen=True):
    requests: ResourceList = {}


class ExactDeviceRequest(Record, frozen=True):
    """A request under ``exactly``, or, with a name, one of the choices under ``firstAvailable``."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests = CapacityRequests()


class DeviceRequest(Record, frozen=True):
    name: str
    exactly: ExactDeviceRequest | None = None
    first_available: tuple[ExactDeviceRequest, ...] = ()


class DeviceConstraint(Record, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Record, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[Document, ...] = ()


class ResourceClaimSpec(Record, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Record, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    share_id: str = msgspec.field(default="", name="shareID")
    consumed_capacity: ResourceList = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class AllocatedDevices(Record, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()
    config: tuple[Document, ...] = ()


class Allocation(Record, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None
    allocation_timestamp: str = ""


class ClaimConsumer(Record, frozen=True):
    resource: str
    name: str
    uid: str = ""
    api_group: str = ""


class AllocatedDeviceStatus(Record, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    conditions: tuple[Condition, ...] = ()


class ResourceClaimStatus(Record, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[ClaimConsumer, ...] = ()
    devices: tuple[AllocatedDeviceStatus, ...] = ()


class ResourceClaim(Object, frozen=True):
    api_version = API_VERSION
    other_versions = OTHER_VERSIONS
    plural = "resourceclaims"

    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()

    @property
    def is_for_extended_resources(self) -> bool:
        """Whether a scheduler made it, for those of its owner's requests that a DeviceClass supplies."""
        return self.metadata.annotations.get(EXTENDED_RESOURCE_CLAIM) == "true"


class ResourceClaimTemplateSpec(Record, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(Object, frozen=True):
    api_version = API_VERSION
    other_versions = OTHER_VERSIONS
    plural = "resourceclaimtemplates"

    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
