"""Dynamic resource allocation: the devices that nodes offer."""

from collections.abc import Mapping

import msgspec

from hostler.objects.meta import Document, Object, Record
from hostler.objects.node import Taint
from hostler.objects.quantity import Quantity, ResourceList
from hostler.objects.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1"
OTHER_VERSIONS = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1", "resource.k8s.io/v1alpha3")
_CLASS_AS_RESOURCE = "deviceclass.resource.kubernetes.io/"


class DeviceAttribute(Record, frozen=True):
    """Exactly one field is set."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class RequestRange(Record, frozen=True):
    min: Quantity
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Record, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: RequestRange | None = None


class DeviceCapacity(Record, frozen=True):
    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Record, frozen=True):
    value: Quantity


class CounterSet(Record, frozen=True):
    name: str
    counters: dict[str, Counter] = {}


class CounterConsumption(Record, frozen=True):
    counter_set: str
    counters: dict[str, Counter] = {}


class Device(Record, frozen=True):
    name: str
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class DeviceCandidate(msgspec.Struct, frozen=True):
    """A device that a request could have, as ``order_devices`` sees it. It is no Kubernetes object.

    `left` is what other claims leave of each of its capacities, and `takes` what the request would take.
    """

    driver: str
    pool: str
    device: Device
    left: ResourceList
    takes: ResourceList


class ResourcePool(Record, frozen=True, omit_defaults=False):
    """Written in full, since an API server has no default for the count."""

    name: str
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Record, frozen=True):
    driver: str
    pool: ResourcePool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Object, frozen=True, kw_only=True):
    api_version = API_VERSION
    other_versions = OTHER_VERSIONS
    plural = "resourceslices"
    namespaced = False

    spec: ResourceSliceSpec


class CELSelector(Record, frozen=True):
    expression: str


class DeviceSelector(Record, frozen=True):
    cel: CELSelector


class DeviceClassSpec(Record, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Document, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    api_version = API_VERSION
    other_versions = OTHER_VERSIONS
    plural = "deviceclasses"
    namespaced = False

    spec: DeviceClassSpec = DeviceClassSpec()


def backing_class(resource: str, classes: Mapping[str, DeviceClass]) -> DeviceClass | None:
    """The class that would supply an extended resource. Of several, the newest, then the first by name."""
    if resource.startswith(_CLASS_AS_RESOURCE):
        return classes.get(resource.removeprefix(_CLASS_AS_RESOURCE))
    offers = sorted(
        (each for each in classes.values() if each.spec.extended_resource_name == resource),
        key=lambda each: each.name,
    )
    return max(offers, key=lambda each: each.metadata.creation_timestamp, default=None)


class DeviceTaintSelector(Record, frozen=True):
    """A device must meet every field that is set."""

    device_class_name: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(Record, frozen=True):
    taint: Taint
    device_selector: DeviceTaintSelector = DeviceTaintSelector()


class DeviceTaintRule(Object, frozen=True, kw_only=True):
    api_version = "resource.k8s.io/v1alpha3"
    other_versions = (API_VERSION, "resource.k8s.io/v1beta2")
    plural = "devicetaintrules"
    namespaced = False

    spec: DeviceTaintRuleSpec
