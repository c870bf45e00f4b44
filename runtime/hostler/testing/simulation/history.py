"""Every state that nodes and pods have had, to tell what a scheduler could know."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from hostler.cluster.protocol import WatchEvent
from hostler.objects import Node, Pod


class Horizon(NamedTuple):
    """The resource versions up to which a scheduler had been told of nodes and of pods."""

    nodes: int
    pods: int


class History:
    """`nodes` are by name, and `pods` by UID."""

    def __init__(self) -> None:
        self.nodes: dict[str, list[WatchEvent[Node]]] = defaultdict(list)
        self.pods: dict[str, list[WatchEvent[Pod]]] = defaultdict(list)

    async def record(self, events: Sequence[WatchEvent[Any]]) -> None:
        for event in events:
            obj = event.object
            (self.nodes[obj.name] if type(obj) is Node else self.pods[obj.metadata.uid]).append(event)

    def node_versions(self, name: str, horizon: Horizon) -> list[Node]:
        """The node as it was at the horizon, and ever since."""
        return [event.object for event in self._since(name, horizon) if not event.deleted]

    def steady_nodes(self, horizon: Horizon) -> dict[str, Node]:
        since = {name: self._since(name, horizon) for name in self.nodes}
        return {name: first.object for name, (first, *later) in since.items() if not (later or first.deleted)}

    def told_of(self, uid: str, horizon: Horizon) -> list[WatchEvent[Pod]]:
        return [each for each in self.pods[uid] if int(each.object.metadata.resource_version) <= horizon.pods]

    def _since(self, name: str, horizon: Horizon) -> list[WatchEvent[Node]]:
        events = self.nodes[name]
        told = sum(int(event.object.metadata.resource_version) <= horizon.nodes for event in events)
        return events[told - 1 :] if told else [WatchEvent(Node(), deleted=True), *events]
