"""What advisers work with: a pod and a snapshot, and the remedy steps that they propose."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from hostler.objects import Node, NodeSelector, Object, PodSpec, Requirement, Selector
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.view import SnapshotView
from hostler.wording import some


@dataclass(frozen=True)
class RemedyStep:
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

    def edit(self, text: str, cost: float = 1.0, *, kind: str = "", **fields: Any) -> RemedyStep:
        """A change to these fields of the pod's spec."""
        return RemedyStep(text, kind or text, cost, spec=replace(self.pod.spec, **fields))

    def nominated(self) -> dict[str, list[PodInfo]]:
        """The pods that hold room against this one, by node."""
        holders = defaultdict(list)
        for each in self.snapshot.nominations:
            if each.pod.priority >= self.pod.priority and each.pod.uid != self.pod.uid:
                holders[each.node_name].append(each.pod)
        return holders

    def movable(self, other: PodInfo) -> bool:
        """A daemon or a static pod would come back, and a replica would only inherit the problem."""
        owner = other.template.controller
        if owner is None:
            return True
        return owner.kind not in ("DaemonSet", "Node") and owner != self.pod.template.controller

    def moving(self, others: Sequence[PodInfo], cause: str) -> Iterator[RemedyStep]:
        """Taking pods out of the way, if they are few and movable."""
        if 0 < len(others) <= 3 and all(map(self.movable, others)):
            text = f"move or delete {some([other.key for other in others])}"
            uids = tuple(other.uid for other in others)
            yield RemedyStep(text, f"move for {cause}", 2.1 + len(others), release=uids)


Details = Iterable[tuple[str, Sequence[NodeView]]]


class Adviser:
    """Knows one plugin's reasons. It may be wrong at no risk: its changes are tried before they are shown."""

    def describe(self, case: Case, reason: str, nodes: Sequence[NodeView]) -> Details:
        """The reason in real terms, each wording with its nodes. Nodes left out keep the plugin's words."""
        return ()

    def changes(self, case: Case, reason: str, node: NodeView) -> Iterable[RemedyStep]:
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


def place_text(place: NodeSelector) -> str:
    terms = (term.match_expressions + term.match_fields for term in place.node_selector_terms)
    return " or ".join(",".join(map(requirement_text, term)) for term in terms)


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
