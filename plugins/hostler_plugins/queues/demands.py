"""What a pod would be charged. That depends on the flavors of the node that it gets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

import msgspec
import numpy as np

from hostler import Mask, Nodes, PodInfo, SnapshotView
from hostler.objects import DeviceClass, ResourceClaim, Selector, Toleration
from hostler_plugins.queues.tree import Demand, FlavorGroup, Queue

_MOST_IN_CLAIM = 32


class Option(msgspec.Struct, frozen=True):
    """A node stands for the first of a pod's options whose `selector` it matches. Those with more labels
    come first, or they could never be had. Of the options that would do, the lowest `choice` is wanted."""

    demand: Demand
    selector: Selector = Selector()
    choice: tuple[int, ...] = ()


def amounts_asked(
    snapshot: SnapshotView, pod: PodInfo, device_classes: Mapping[str, str]
) -> Mapping[str, int]:
    """Its requests, with the devices of its claims. A claim with several users is charged to the first."""
    if not pod.spec.resource_claims:
        return pod.requests
    amounts = Counter(pod.requests)
    for claim in snapshot.claims_of(pod):
        if all(user.uid == pod.uid for user in claim.status.reserved_for[:1]):
            for class_name, count in _devices(claim):
                known = snapshot.get(DeviceClass, class_name)
                if resource := (known and known.spec.extended_resource_name) or device_classes.get(
                    class_name
                ):
                    amounts[resource] += count
    return amounts


def _devices(claim: ResourceClaim) -> Iterable[tuple[str, int]]:
    """The count for each class. Until the claim is allocated, it is the most that it could get."""
    allocation = claim.status.allocation
    allocated = Counter(each.request for each in allocation.devices.results) if allocation else None
    for request in claim.spec.devices.requests:
        most: dict[str, int] = {}
        for way in [request.exactly] if request.exactly else request.first_available:
            if allocated is not None:
                count = allocated[request.name if request.exactly else f"{request.name}/{way.name}"]
            else:
                count = _MOST_IN_CLAIM if way.allocation_mode == "All" else way.count
            if not way.admin_access:
                most[way.device_class_name] = max(count, most.get(way.device_class_name, 0))
        yield from most.items()


def options_of(
    queue: Queue, amounts: Mapping[str, int], tolerations: tuple[Toleration, ...]
) -> tuple[Option, ...]:
    return _options(queue.groups, tuple(amounts.items()), tolerations)


@lru_cache(maxsize=4096)
def _options(
    groups: tuple[FlavorGroup, ...], amounts: tuple[tuple[str, int], ...], tolerations: tuple[Toleration, ...]
) -> tuple[Option, ...]:
    options = [Option({})]
    for group in groups:
        if asked := [
            (name, amount) for name, amount in (*amounts, ("pods", 1)) if amount and name in group.resources
        ]:
            options = [
                Option(
                    {**option.demand, **{(flavor.name, name): amount for name, amount in asked}},
                    option.selector & flavor.selector,
                    (*option.choice, position),
                )
                for option in options
                for position, flavor in enumerate(group.flavors)
                if not any(taint.blocks(tolerations) for taint in flavor.taints)
            ]
    return tuple(sorted(options, key=lambda option: -len(option.selector.requirements)))


def uncovered(queue: Queue, amounts: Mapping[str, int]) -> str | None:
    """A resource that keeps the pod out of the queue."""
    for name, amount in amounts.items() if queue.covers_all else ():
        if amount and not any(name in group.resources for group in queue.groups):
            return name
    return None


def option_on(options: Iterable[Option], labels: Mapping[str, str]) -> Option | None:
    return next((option for option in options if option.selector.matches(labels)), None)


def nodes_of(options: Iterable[Option], nodes: Nodes) -> list[Mask]:
    """The nodes that stand for each option, and last those that stand for none."""
    selectors = tuple(option.selector for option in options)

    def divide() -> list[Mask]:
        masks, rest = [], np.ones(len(nodes), bool)
        for selector in selectors:
            masks.append(nodes.matching(selector) & rest)
            rest = rest & ~masks[-1]
        for mask in (masks := [*masks, rest]):
            mask.flags.writeable = False
        return masks

    return nodes.derived(("Queues", selectors), divide)
