"""Node groups, and the nodes that they would add."""

import math
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import count

from hostler.engine.engine import Fit
from hostler.errors import InputError, did_you_mean
from hostler.manifests.daemon_sets import daemon_pod
from hostler.objects import CSINode, DaemonSet, Node, Object, Pod, ResourceSlice, amounts_of
from hostler.planning.prices import PRICE, price_of
from hostler.planning.sandbox import Sandbox
from hostler.planning.scale_up.daemons import daemon_sets, static_pods
from hostler.planning.twins import twin, twin_drivers

MAX_COUNT = "hostler/max-count"


class NodeGroup:
    """A template, whose new nodes get their own names, slices, CSINode and DaemonSet pods.

    Slices and a CSINode are those of the template's name, among the groups' objects or else in the cluster.
    `cost` is the price, or 1 where no group has one. `nonzero_cost` is for dividing by.
    """

    def __init__(
        self, sandbox: Sandbox, template: Node, others: list[Object], daemons: list[DaemonSet]
    ) -> None:
        _refuse_misspellings(template)
        self._sandbox, self._store, self._template, self._daemons = sandbox, sandbox.store, template, daemons
        self.name, self.price, self.max_count = template.name, price_of(template), _max_count(template)
        self.cost = 1.0 if self.price is None else self.price
        self.nonzero_cost = max(self.cost, 1e-9)
        self.allocatable = amounts_of(template.status.allocatable)
        if not self.allocatable.get("pods"):
            raise InputError(f"Node {self.name}: status.allocatable.pods: missing, so the group holds no pod")
        self._slices = self._own_slices(others) or self._own_slices(self._store.all(ResourceSlice).values())
        csi_nodes = (obj for obj in others if isinstance(obj, CSINode) and obj.name == self.name)
        self._csi_node = next(csi_nodes, self._store.get(CSINode, self.name))
        self._made: dict[str, tuple[list[Object], list[Pod]]] = {}

    def _own_slices(self, objects: Iterable[Object]) -> list[ResourceSlice]:
        return [obj for obj in objects if isinstance(obj, ResourceSlice) and obj.spec.node_name == self.name]

    def free_names(self, after: int = 0) -> Iterator[str]:
        names = (f"{self.name}-new-{number}" for number in count(after + 1))
        return (name for name in names if self._store.row(name) is None)

    async def add(self, name: str) -> None:
        """Put a new node in the sandbox, with those of its static and DaemonSet pods that fit."""
        if name not in self._made:
            self._made[name] = self._make(name)
        objects, pods = self._made[name]
        for obj in objects:
            self._store.put(obj)
        for pod in map(self._sandbox.upkeep.with_claims, pods):
            if isinstance(fit := await self._sandbox.fit_newest(pod), Fit):
                self._sandbox.take(pod, fit)

    async def add_next(self, after: int = 0) -> str:
        """As `add`, under the first free name with a number above `after`. Returns the name."""
        name = next(self.free_names(after))
        await self.add(name)
        return name

    def _make(self, name: str) -> tuple[list[Object], list[Pod]]:
        node = twin(self._template, name)
        pods = [self._admitted(pod) for daemon in self._daemons if (pod := daemon_pod(daemon, node))]
        pods.sort(key=lambda pod: -(pod.spec.priority or 0))
        objects = [node, *twin_drivers(name, self._slices, self._csi_node)]
        return objects, static_pods(self._sandbox, self.name, name) + pods

    def _admitted(self, pod: Pod) -> Pod:
        try:
            return self._sandbox.upkeep.admit(pod)
        except InputError:  # a dump may lack the class that the pod names, and the pod still takes its room
            return pod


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
