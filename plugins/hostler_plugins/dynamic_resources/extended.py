"""Extended resources that a DeviceClass supplies, on the nodes that do not list them in ``allocatable``.

The scheduler makes one claim for them, which the pod owns. What it asks for depends on the node.
"""

from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np

from hostler import Features, Ints, Mask, Nodes
from hostler.objects import (
    EXTENDED_RESOURCE_CLAIM,
    DeviceClaim,
    DeviceClass,
    DeviceRequest,
    Document,
    ExactDeviceRequest,
    ObjectMeta,
    OwnerReference,
    Pod,
    PodSpec,
    ResourceClaim,
    ResourceClaimSpec,
)
from hostler_plugins.dynamic_resources.demand import Option, Refusal
from hostler_plugins.dynamic_resources.sites import Site

Backed = Mapping[str, DeviceClass]
"""Resources, and the class that supplies each."""


def by_lacking(nodes: Nodes, backed: Backed) -> list[tuple[Backed, Mask]]:
    """The nodes, grouped by which of the resources they do not have of their own."""
    groups: list[tuple[Backed, Mask]] = [({}, np.ones(len(nodes), bool))]
    for name, of_class in backed.items():
        lacks = nodes.allocatable(name) == 0
        halves = (
            ((some, among & ~lacks), ({**some, name: of_class}, among & lacks)) for some, among in groups
        )
        groups = [group for pair in halves for group in pair if group[1].any()]
    return groups


def claim_for(pod: Pod, backed: Backed, features: Features) -> ResourceClaim:
    counts = {
        name: (resource, count)
        for resource in backed
        for _, name, count in _uses(pod.spec, resource, features)
    }
    requests = tuple(
        DeviceRequest(name, ExactDeviceRequest(backed[resource].name, count=count))
        for name, (resource, count) in sorted(counts.items())
    )
    metadata = ObjectMeta(
        pod.extended_claim_name(),
        namespace=pod.metadata.namespace or "default",
        annotations={EXTENDED_RESOURCE_CLAIM: "true"},
        owner_references=(
            OwnerReference(
                api_version="v1", kind="Pod", name=pod.name, uid=pod.metadata.uid, controller=True
            ),
        ),
    )
    return ResourceClaim(metadata, ResourceClaimSpec(DeviceClaim(requests)))


def pod_status_for(pod: Pod, backed: Backed, features: Features) -> Document:
    """What tells the kubelet which container gets the devices of which request."""
    mappings = [
        {"containerName": container, "resourceName": resource, "requestName": request}
        for resource in sorted(backed)
        for container, request, _ in _uses(pod.spec, resource, features)
    ]
    return {
        "extendedResourceClaimStatus": {
            "resourceClaimName": pod.extended_claim_name(),
            "requestMappings": mappings,
        }
    }


def _uses(spec: PodSpec, resource: str, features: Features) -> Iterator[tuple[str, str, int]]:
    """A container's name, and the name and count of a request whose devices it gets.

    A container that keeps running has a request of its own. A plain init container borrows those of the
    containers that start after it. All that still lack devices share one request, the largest.
    Without the feature, every container has its own.
    """
    borrows = features.has("DRAInitContainersBorrow")
    lasting: list[tuple[int, str, str, int]] = []
    passing: list[tuple[int, str, str, int]] = []
    for position, container in enumerate(spec.init_containers + spec.containers):
        requests = container.resources.requests
        if resource in requests and (count := requests[resource].value):
            name = f"container-{position}-request-{sorted(requests).index(resource)}"
            ends = position < len(spec.init_containers) and not container.is_sidecar
            (passing if ends and borrows else lasting).append((position, container.name, name, count))
    yield from (each[1:] for each in lasting)
    short = []
    for position, container_name, name, count in passing:
        for later, _, lent, lent_count in lasting:
            if later > position and count > 0:
                yield container_name, lent, lent_count
                count -= lent_count
        if count > 0:
            short.append((container_name, name, count))
    for container_name, _, _ in short:
        yield container_name, *max(short, key=lambda each: each[2])[1:]


class ClassCounts:
    """For each site, how many devices are of one class, and how many of those are in use."""

    def __init__(self, of_class: DeviceClass) -> None:
        self._sites, self._counts = list[Site](), np.zeros((0, 2), np.int64)
        self._any_one = cache(
            partial(Option, 0, DeviceClaim(), "", ExactDeviceRequest(of_class.name), of_class)
        )

    def on(self, sites: list[Site], numbers: Ints) -> tuple[Ints, Ints]:
        if sites is not self._sites:
            self._sites, self._counts = sites, self._counts[:0]
        if new := sites[len(self._counts) :]:
            self._counts = np.concatenate([self._counts, np.array([*map(self._count, new)], np.int64)])
        return self._counts[numbers, 0], self._counts[numbers, 1]

    def _count(self, site: Site) -> tuple[int, int]:
        try:
            in_use = [state.in_use for state in site.states if self._any_one().terms(state.model)]
        except Refusal:
            return 0, 0
        return len(in_use), sum(in_use)
