"""What counts as a GPU, and how much of one a pod asks for."""

from collections.abc import Iterable

import msgspec

from hostler import PodInfo
from hostler.objects import Device, DeviceCandidate, DeviceCapacity, ResourceClaim, ResourceList, to_json

WHOLE = 1000
"""Amounts of GPU are in thousandths."""


class GpuArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """GPUs are the devices of `driver`, asked for through one of `device_classes`, and told apart by
    `model_attribute`. On a node with no such devices they are the count of `resource`, told apart by
    `model_label`."""

    driver: str = "gpu.nvidia.com"
    device_classes: tuple[str, ...] = ("gpu.nvidia.com",)
    model_attribute: str = "productName"
    resource: str = "nvidia.com/gpu"
    model_label: str = "nvidia.com/gpu.product"


class Model(msgspec.Struct, frozen=True, cache_hash=True):
    """A kind of GPU. It has `capacities` only if pods can share it."""

    name: str
    capacities: tuple[tuple[str, DeviceCapacity], ...] = ()

    @classmethod
    def of(cls, device: Device, args: GpuArgs) -> "Model":
        named = device.attributes.get(args.model_attribute)
        capacities = sorted(device.capacity.items()) if device.allow_multiple_allocations else []
        return cls((named and named.string) or "", tuple(capacities))


class GpuRequest(msgspec.Struct, frozen=True):
    """`count` GPUs, each in `shares` of its capacities or, with None, whole.

    Pods with equal `constraints` may use the same models.
    """

    count: int
    shares: tuple[tuple[str, int], ...] | None
    cpu_milli: int
    memory_bytes: int
    constraints: bytes

    @classmethod
    def of(cls, pod: PodInfo, claims: Iterable[ResourceClaim], args: GpuArgs) -> "GpuRequest":
        """Several requests count as one for all of their GPUs, whole unless they agree on the share.
        Of ``firstAvailable``, the first counts."""
        ways = [
            way
            for claim in claims
            for request in claim.spec.devices.requests
            for way in ([request.exactly] if request.exactly else request.first_available[:1])
            if way.device_class_name in args.device_classes and not way.admin_access
        ]
        plain, spec = pod.requests.get(args.resource, 0), pod.spec
        shares = {_in_nano(way.capacity.requests) for way in ways}
        selectors = [(way.device_class_name, way.selectors) for way in ways]
        return cls(
            plain + sum(way.count for way in ways),
            shares.pop() if len(shares) == 1 and not plain else None,
            pod.requests.get("cpu", 0),
            pod.requests.get("memory", 0),
            to_json([selectors, spec.node_selector, spec.affinity.node_affinity.required, spec.tolerations]),
        )

    def size(self, model: Model) -> int:
        """How much it takes of each GPU of this model: its largest share of any capacity."""
        if self.shares is None or not model.capacities:
            return WHOLE
        wanted, size = dict(self.shares), 1
        for name, capacity in model.capacities:
            default = (capacity.request_policy and capacity.request_policy.default) or capacity.value
            size = max(size, thousandths(wanted.get(name, default.nano), capacity))
        return size


def thousandths(amount_nano: int, capacity: DeviceCapacity) -> int:
    """Rounded down, so that shares which fit together still do."""
    return max(0, min(WHOLE, WHOLE * amount_nano // max(1, capacity.value.nano)))


def _in_nano(amounts: ResourceList) -> tuple[tuple[str, int], ...]:
    return tuple(sorted((name, amount.nano) for name, amount in amounts.items()))


def left_and_taken(candidate: DeviceCandidate) -> tuple[int, int]:
    """What is free of a device's fullest capacity, and the most that the request takes of any."""
    capacities = candidate.device.capacity.items()
    used = (thousandths(each.value.nano - candidate.left[name].nano, each) for name, each in capacities)
    taken = (thousandths(candidate.takes[name].nano, each) for name, each in capacities)
    return WHOLE - max(used, default=0), max(taken, default=WHOLE)
