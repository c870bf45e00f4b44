"""Nodes, their taints, and the tolerations that answer them."""

import re
from collections.abc import Iterable

from hostler.objects.meta import Object, Record
from hostler.objects.quantity import ResourceList

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
UNREACHABLE_TAINT = "node.kubernetes.io/unreachable"


def decimal_integer(text: str) -> int | None:
    """As ``Gt`` and ``Lt`` tolerations read one: 64 bits, with no plus sign or leading zero."""
    return int(text) if re.fullmatch("0|-?[1-9][0-9]{0,18}", text) and -(2**63) <= int(text) < 2**63 else None


class Toleration(Record, frozen=True, gc=False):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: "Taint") -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            bound, value = decimal_integer(self.value), decimal_integer(taint.value)
            if bound is None or value is None:
                return False
            return value > bound if self.operator == "Gt" else value < bound
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class Taint(Record, frozen=True, gc=False):
    key: str
    effect: str
    value: str = ""

    def tolerated_by(self, tolerations: Iterable[Toleration]) -> bool:
        return any(toleration.tolerates(self) for toleration in tolerations)

    def blocks(self, tolerations: Iterable[Toleration]) -> bool:
        """Whether the taint keeps a new pod with these tolerations away."""
        return self.effect in ("NoSchedule", "NoExecute") and not self.tolerated_by(tolerations)

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class NodeSpec(Record, frozen=True, gc=False):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class ContainerImage(Record, frozen=True, gc=False):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeSystemInfo(Record, frozen=True, gc=False):
    kubelet_version: str = ""


class NodeStatus(Record, frozen=True, gc=False):
    """Conditions are left out: the scheduler reads only the taints that stand for them."""

    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    images: tuple[ContainerImage, ...] = ()
    declared_features: tuple[str, ...] = ()
    node_info: NodeSystemInfo = NodeSystemInfo()


class Node(Object, frozen=True, gc=False):
    plural = "nodes"
    namespaced = False

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def is_unreachable(self) -> bool:
        """Whether its kubelet has stopped answering."""
        return any(taint.key == UNREACHABLE_TAINT for taint in self.spec.taints)
