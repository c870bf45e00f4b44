"""Node groups, and the nodes that they would add."""

import copy
import math
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import count
from typing import Self

from hostler.controllers.refusals import unfit_for
from hostler.engine.engine import Fit
from hostler.errors import InputError, did_you_mean
from hostler.objects import (
    CSINode,
    CSIStorageCapacity,
    DaemonSet,
    Node,
    Object,
    Pod,
    ResourceClaimTemplate,
    ResourceSlice,
    amounts_of,
)
from hostler.planning.node_templates import capacities_for, drivers_like, is_for_templates, node_like
from hostler.planning.packing import unplaced
from hostler.planning.prices import PRICE, price_of
from hostler.planning.sandbox import Sandbox
from hostler.planning.scale_up.daemons import daemon_sets, new_daemon_pod, static_pods
from hostler.snapshot.pod_info import PodInfo
from hostler.workloads.claims import claims_for
from hostler.workloads.ownership import owner_address

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
MAX_COUNT = "hostler/max-count"


class NodeGroup:
    """A template, whose new nodes get their own names, slices, CSINode and DaemonSet pods.

    Slices and a CSINode are those of the template's name, among the groups' objects or else in the cluster.
    Failing that, the CSINode is that of a node of the same instance type.
    `cost` is the price, or 1 where no group has one. `nonzero_cost` is for dividing by.
    """

    def __init__(
        self, sandbox: Sandbox, template: Node, others: list[Object], daemons: list[DaemonSet]
    ) -> None:
        _refuse_misspellings(template)
        self._sandbox, self._store, self._template, self._daemons = sandbox, sandbox.store, template, daemons
        self.name, self.price, self.max_count = template.name, price_of(template), _max_count(template)
        self.limit, self.has_daemons = self.max_count, bool(daemons)
        self.cost = 1.0 if self.price is None else self.price
        self.nonzero_cost = max(self.cost, 1e-9)
        self.allocatable = amounts_of(template.status.allocatable)
        if not self.allocatable.get("pods"):
            raise InputError(f"Node {self.name}: status.allocatable.pods: missing, so the group holds no pod")
        self._slices = self._own_slices(others) or self._own_slices(self._store.all(ResourceSlice).values())
        csi_nodes = (obj for obj in others if isinstance(obj, CSINode) and obj.name == self.name)
        self.csi_node = (
            next(csi_nodes, None) or self._store.get(CSINode, self.name) or self._borrowed_csi_node()
        )
        published = (
            obj
            for obj in (*self._store.all(CSIStorageCapacity).values(), *others)
            if isinstance(obj, CSIStorageCapacity)
        )
        self._capacities = [each for each in published if is_for_templates(each)]
        self._sample = node_like(template, self.name)
        self._made: dict[str, tuple[list[Object], list[Pod]]] = {}

    def _own_slices(self, objects: Iterable[Object]) -> list[ResourceSlice]:
        return [obj for obj in objects if isinstance(obj, ResourceSlice) and obj.spec.node_name == self.name]

    def _borrowed_csi_node(self) -> CSINode | None:
        kind = self._template.metadata.labels.get(_INSTANCE_TYPE)
        alike = (node for node in self._store.nodes if kind and node.labels.get(_INSTANCE_TYPE) == kind)
        return next(filter(None, (self._store.get(CSINode, node.name) for node in alike)), None)

    def unfit_for(self, pod: PodInfo) -> str | None:
        """Why the pod would not run on a new node, even if it were scheduled there."""
        return unfit_for(pod.pod, self._sample)

    def with_fewer(self, count: int) -> Self:
        """The group once it has added so many nodes. `limit` stays its maximum as written."""
        fewer = copy.copy(self)
        fewer.max_count -= count
        return fewer

    def free_names(self, after: int = 0) -> Iterator[str]:
        names = (f"{self.name}-new-{number}" for number in count(after + 1))
        return (name for name in names if self._store.row(name) is None)

    def arrivals(self, name: str) -> list[Object]:
        """What comes into the world with a new node. The cluster's DaemonSets make their own pods."""
        objects, pods = self._parts(name)
        owners = self._sandbox.world.controllers.workloads.ownership.workloads
        return [*objects, *(pod for pod in pods if owner_address(pod) not in owners)]

    async def add(self, name: str) -> None:
        """Put a new node in the snapshot alone, with those of its static and DaemonSet pods that fit."""
        objects, pods = self._parts(name)
        for obj in objects:
            self._store.put(obj)
        for pod in pods:
            if pod.spec.resource_claims:
                pod, claims = claims_for(pod, self._store.all(ResourceClaimTemplate))
                for claim in claims:
                    self._store.put(claim)
            if isinstance(fit := await self._sandbox.fit_newest(info := unplaced(PodInfo(pod))), Fit):
                self._sandbox.take(info, fit)

    async def add_next(self, after: int = 0) -> str:
        """As `add`, under the first free name with a number above `after`. Returns the name."""
        name = next(self.free_names(after))
        await self.add(name)
        return name

    def _parts(self, name: str) -> tuple[list[Object], list[Pod]]:
        if name not in self._made:
            node = node_like(self._template, name)
            pods = [pod for daemon in self._daemons if (pod := new_daemon_pod(self._sandbox, daemon, node))]
            pods.sort(key=lambda pod: -(pod.spec.priority or 0))
            capacities = capacities_for(node, self._capacities)
            objects = [node, *drivers_like(name, self._slices, self.csi_node), *capacities]
            self._made[name] = objects, static_pods(self._sandbox, self.name, name) + pods
        return self._made[name]


def node_groups(sandbox: Sandbox, objects: Iterable[Object]) -> list[NodeGroup]:
    """A group for each Node among the objects. Raises `InputError`."""
    others = list(objects)
    daemons = daemon_sets(sandbox, others)
    groups = [NodeGroup(sandbox, obj, others, daemons) for obj in others if isinstance(obj, Node)]
    if not groups:
        raise InputError("there is no node group: give a Node as the template of each")
    unpriced = [group.name for group in groups if group.price is None]
    if 0 < len(unpriced) < len(groups):
        field = f"metadata.annotations[{PRICE}]"
        raise InputError(f"Node {unpriced[0]}: {field}: missing, though other groups have it")
    return groups


def _max_count(template: Node) -> float:
    text = template.metadata.annotations.get(MAX_COUNT)
    if text is not None and not (text.isascii() and text.isdigit()):
        field = f"metadata.annotations[{MAX_COUNT}]"
        raise InputError(f"Node {template.name}: {field}: {text!r} is not a whole number from 0 up")
    return math.inf if text is None else float(text)


def _refuse_misspellings(template: Node) -> None:
    """They would lift a maximum or drop a price in silence."""
    meta, known = template.metadata, (PRICE, MAX_COUNT)
    for key in known:
        if key in meta.labels and key not in meta.annotations:
            raise InputError(f"Node {template.name}: metadata.labels[{key}]: it must be an annotation")
    for key in meta.annotations:
        if key not in known and get_close_matches(key.lower(), known, cutoff=0.85):
            field = f"metadata.annotations[{key}]"
            raise InputError(f"Node {template.name}: {field}: unknown{did_you_mean(key, known)}")
