"""The plugin's arguments, with the queues that a profile defines itself."""

import re
from typing import Annotated, Literal

import msgspec

from hostler.objects import Quantity

Policy = Literal["never", "lower_priority", "lower_or_newer", "any"]
"""Which pods may be evicted, by how their priority compares with the waiting pod's."""

GPU = "nvidia.com/gpu"

_RESOURCE = r"cpu|memory|pods|ephemeral-storage|hugepages-\w+|[\w.-]+/[\w.-]+"
_NAMESPACE = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


class QuotaArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    resource: str = GPU
    flavor: str = ""
    guarantee: Quantity | None = None
    limit: Quantity | None = None
    lending_limit: Quantity | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(_RESOURCE, self.resource):
            raise ValueError(f"{self.resource!r} is not a resource such as cpu, memory or {GPU}")
        zero = Quantity(0)
        if any(each is not None and each < zero for each in (self.guarantee, self.limit, self.lending_limit)):
            raise ValueError("an amount cannot be negative")
        if self.limit is not None and self.limit < (self.guarantee or zero):
            raise ValueError(f"the limit {self.limit} is below the guarantee {self.guarantee}")
        if self.lending_limit is not None and (self.guarantee or zero) < self.lending_limit:
            raise ValueError(f"the lending_limit {self.lending_limit} is more than the guarantee")


class QueueArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    parent: str = ""
    namespaces: tuple[str, ...] = ()
    quotas: tuple[QuotaArgs, ...] = ()
    weight: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    reclaim: Literal["never", "lower_priority", "any"] = "any"
    preempt: Literal["never", "lower_priority", "lower_or_newer"] = "lower_priority"
    strict: bool = False


class QueuesArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    order: Literal["response_ratio", "fifo"] = "response_ratio"
    strict: bool = False
    """Whether, in every queue, no job passes one that is ahead of it."""
    reserve_after_s: Annotated[float, msgspec.Meta(ge=0)] | None = None
    defer_to_kueue: bool = True
    """Whether what Kueue seems to have admitted is left unchecked."""
    queues: dict[str, QueueArgs] = {}
    flavors: dict[str, dict[str, str]] = {}
    """The node labels of each flavor. A node that matches several is of the one with most labels."""
    device_classes: dict[str, str] = msgspec.field(default_factory=lambda: {"gpu.nvidia.com": GPU})
    """The resource that a class's devices are charged as, unless the class names one itself."""

    def __post_init__(self) -> None:
        owners: dict[str, str] = {}
        is_by_flavor: dict[str, bool] = {}
        for name, queue in self.queues.items():
            self._check_parents(name)
            for namespace in queue.namespaces:
                if not re.fullmatch(_NAMESPACE, namespace):
                    raise ValueError(f"queue {name} lists {namespace!r}, which is not a namespace's name")
                if owners.setdefault(namespace, name) != name:
                    raise ValueError(f"the queues {owners[namespace]} and {name} both list {namespace}")
            if len({(each.flavor, each.resource) for each in queue.quotas}) < len(queue.quotas):
                raise ValueError(f"queue {name} has two quotas for one resource and flavor")
            for quota in queue.quotas:
                if quota.flavor and quota.flavor not in self.flavors:
                    raise ValueError(
                        f"queue {name} names the flavor {quota.flavor!r}, which is not in flavors"
                    )
                if is_by_flavor.setdefault(quota.resource, bool(quota.flavor)) != bool(quota.flavor):
                    raise ValueError(f"either all quotas of {quota.resource} must name a flavor, or none")

    def _check_parents(self, name: str) -> None:
        seen = {name}
        while parent := self.queues[name].parent:
            if parent not in self.queues:
                raise ValueError(f"queue {name} names the parent {parent!r}, which is not in queues")
            if parent in seen:
                raise ValueError(f"queue {parent} is its own ancestor")
            seen.add(name := parent)
