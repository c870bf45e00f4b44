"""Node groups, and the nodes that they would add."""

import math
from collections.abc import Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from hostler.engine.engine import Fit
from hostler.errors import InputError
from hostler.manifests.daemon_sets import daemon_pod
from hostler.manifests.templates import uid_for
from hostler.objects import (
    HOSTNAME_LABEL,
    CSINode,
    DaemonSet,
    DaemonSetSpec,
    Node,
    NodeSpec,
    Object,
    ObjectMeta,
    Pod,
    PodTemplateSpec,
    ResourceSlice,
    amounts_of,
)
from hostler.planning.prices import PRICE, price_of
from hostler.planning.sandbox import Sandbox

MAX_COUNT = "hostler/max-count"

_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedBy",
    "DeletionCandidateOf",
)
"""A template may be a dump of a node that was ailing, starting or about to go."""


class NodeGroup:
    """A template, whose new nodes get their own names, slices, CSINode and DaemonSet pods.

    Slices and a CSINode are those of the template's name, among the groups' objects or else in the cluster.
    `cost` is the price, or 1 where no group has one.
    """

    def __init__(
        self, sandbox: Sandbox, template: Node, others: list[Object], daemons: list[DaemonSet]
    ) -> None:
        self._sandbox, self._store, self._template, self._daemons = sandbox, sandbox.store, template, daemons
        self.name, self.price, self.max_count = template.name, price_of(template), _max_count(template)
        self.cost = 1.0 if self.price is None else self.price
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
        """Put a new node in the sandbox, with those of its DaemonSet pods that fit."""
        if name not in self._made:
            self._made[name] = self._make(name)
        objects, pods = self._made[name]
        for obj in objects:
            self._store.put(obj)
        for pod in map(self._sandbox.upkeep.with_claims, pods):
            if isinstance(fit := await self._sandbox.fit(pod, [len(self._store.nodes) - 1]), Fit):
                self._sandbox.take(pod, fit)

    def _make(self, name: str) -> tuple[list[Object], list[Pod]]:
        template = self._template
        labels = template.metadata.labels | {HOSTNAME_LABEL: name}
        taints = tuple(taint for taint in template.spec.taints if not taint.key.startswith(_PASSING_TAINTS))
        meta = ObjectMeta(name, labels=labels, annotations=template.metadata.annotations)
        node = Node(meta, NodeSpec(taints=taints), template.status)
        objects: list[Object] = [node]
        for piece in self._slices:
            pool = replace(piece.spec.pool, name=f"{name}/{piece.spec.pool.name}")
            spec = replace(piece.spec, node_name=name, pool=pool)
            objects.append(ResourceSlice(metadata=ObjectMeta(f"{name}-{piece.name}"), spec=spec))
        if self._csi_node:
            objects.append(replace(self._csi_node, metadata=replace(self._csi_node.metadata, name=name)))
        pods = [self._admitted(pod) for daemon in self._daemons if (pod := daemon_pod(daemon, node))]
        return objects, sorted(pods, key=lambda pod: -(pod.spec.priority or 0))

    def _admitted(self, pod: Pod) -> Pod:
        try:
            return self._sandbox.upkeep.admit(pod)
        except InputError:  # a dump may lack the class that the pod names, and the pod still takes its room
            return pod


def node_groups(sandbox: Sandbox, objects: Iterable[Object]) -> list[NodeGroup]:
    """A group for each Node among the objects. Raises `InputError`."""
    others, daemons = list(objects), _daemon_sets(sandbox)
    groups = [NodeGroup(sandbox, obj, others, daemons) for obj in others if isinstance(obj, Node)]
    if not groups:
        raise InputError("there is no node group: give a Node as the template of each")
    unpriced = [group.name for group in groups if group.price is None]
    if 0 < len(unpriced) < len(groups):
        raise InputError(
            f"Node {unpriced[0]}: metadata.annotations[{PRICE}]: missing, though other groups have it"
        )
    return groups


def _max_count(template: Node) -> float:
    text = template.metadata.annotations.get(MAX_COUNT)
    if text is not None and not (text.isascii() and text.isdigit()):
        field = f"metadata.annotations[{MAX_COUNT}]"
        raise InputError(f"Node {template.name}: {field}: {text!r} is not a whole number from 0 up")
    return math.inf if text is None else float(text)


def _daemon_sets(sandbox: Sandbox) -> list[DaemonSet]:
    """The cluster's, and those that a dump shows only by their pods."""
    found = dict(sandbox.store.all(DaemonSet))
    for info in (*(placement.pod for placement in sandbox.store.placements), *sandbox.unplaced):
        pod, owner = info.pod, info.template.controller
        if owner and owner.kind == "DaemonSet" and pod.sibling_key(owner.name) not in found:
            affinity = pod.spec.affinity
            anywhere = replace(affinity, node_affinity=replace(affinity.node_affinity, required=None))
            template = PodTemplateSpec(pod.metadata, replace(pod.spec, node_name="", affinity=anywhere))
            daemon = DaemonSet(
                ObjectMeta(owner.name, namespace=info.namespace), DaemonSetSpec(template=template)
            )
            found[daemon.key] = replace(
                daemon, metadata=replace(daemon.metadata, uid=owner.uid or uid_for(daemon))
            )
    return [daemon for _, daemon in sorted(found.items()) if not daemon.metadata.deletion_timestamp]
