"""What advisers work with: a pod before a cluster, and the changes that they propose."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from hostler.objects import Node, Object, PodSpec, Requirement, Selector
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.view import SnapshotView
from hostler.wording import some


@dataclass(frozen=True)
class Change:
    """One step of a remedy: a new `spec` for the pod, objects to `put`, or pods to `release` by UID.

    `cost` ranks remedies, and is 1 for a small edit. Changes of one `kind` differ only in degree or in node.
    """

    text: str
    kind: str
    cost: float = 1.0
    spec: PodSpec | None = None
    put: tuple[Object, ...] = ()
    release: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    pod: PodInfo
    snapshot: SnapshotView

    def edit(self, text: str, cost: float = 1.0, *, kind: str = "", **fields: Any) -> Change:
        """A change to these fields of the pod's spec."""
        return Change(text, kind or text, cost, spec=replace(self.pod.spec, **fields))

    def nominated(self) -> dict[str, list[PodInfo]]:
        """The pods that hold room against this one, by node."""
        holders = defaultdict(list)
        for each in self.snapshot.nominations:
            if each.pod.priority >= self.pod.priority and each.pod.uid != self.pod.uid:
                holders[each.node_name].append(each.pod)
        return holders

    def moving(self, others: Sequence[PodInfo]) -> Iterator[Change]:
        """Taking a few pods out of the way, unless that only hands the problem to a replica or a daemon."""
        owners = [other.template.controller for other in others]
        stuck = any(o and (o.kind == "DaemonSet" or o == self.pod.template.controller) for o in owners)
        if 0 < len(others) <= 3 and not stuck:
            text = f"move or delete {some([other.key for other in others])}"
            yield Change(text, "move pods", 2 + len(others), release=tuple(other.uid for other in others))


Details = Iterable[tuple[str, Sequence[NodeView]]]


class Adviser:
    """Knows one plugin's reasons. It may be wrong at no risk: its changes are tried before they are shown."""

    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        """The reason in real terms, each wording with its nodes. Nodes left out keep the plugin's words."""
        return ()

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterable[Change]:
        """Alternatives, each of which removes one cause. It is asked again while the node still fails."""
        return ()


def grouped(nodes: Iterable[NodeView], details: Callable[[NodeView], Iterable[str]]) -> Details:
    groups = defaultdict(list)
    for node in nodes:
        for detail in details(node):
            groups[detail].append(node)
    return groups.items()


def relabelled(node: NodeView, key: str, value: str) -> Node:
    assert node.node is not None
    return replace(node.node, metadata=replace(node.node.metadata, labels={**node.labels, key: value}))


def selector_text(selector: Selector) -> str:
    """As kubectl's ``-l`` takes it."""
    return ",".join(map(requirement_text, selector.requirements)) or "any labels"


def requirement_text(requirement: Requirement) -> str:
    key, values = requirement.key, ",".join(requirement.values)
    forms = {
        "In": f"{key}={values}" if len(requirement.values) == 1 else f"{key} in ({values})",
        "NotIn": f"{key}!={values}" if len(requirement.values) == 1 else f"{key} notin ({values})",
        "Exists": key,
        "DoesNotExist": f"!{key}",
        "Gt": f"{key}>{values}",
        "Lt": f"{key}<{values}",
    }
    return forms.get(requirement.operator, f"{key} {requirement.operator} {values}")
