"""What the searches of `scale_up` share: the groups on offer, and the check of a proposal."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from hostler.engine.engine import Fit
from hostler.planning.packing import Floats, Packer
from hostler.planning.sandbox import Placing, Sandbox
from hostler.planning.scale_up.node_groups import NodeGroup
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.store import SnapshotStore
from hostler.snapshot.table import Mask


class Proposal(msgspec.Struct, frozen=True):
    """New nodes by name, the placements in an order that works, and why each other pod has none."""

    nodes: dict[str, NodeGroup]
    placements: list[Placement]
    left_out: dict[PodInfo, str]

    @property
    def rank(self) -> tuple[list[int], float, int]:
        """Lower is better. Pods come before money, and high priority before any number of lower."""
        missed = sorted((pod.priority for pod in self.left_out), reverse=True)
        return missed, self.cost, len(self.nodes)

    @property
    def cost(self) -> float:
        return cost_of(self.nodes.values())

    async def carry_out(self, store: SnapshotStore) -> None:
        """Add the nodes and place the pods, without asking the filters again."""
        for name, group in self.nodes.items():
            await group.add(name)
        for placement in self.placements:
            store.place(placement)


def cost_of(groups: Iterable[NodeGroup]) -> float:
    return round(sum(group.cost for group in groups), 9)


class Problem:
    """The `pods` that need nodes, and the `groups` that offer them.

    After `survey`, `rooms` has what a new node of each group leaves free beside its DaemonSet pods.
    The heuristics give the pods of the templates in `on_new_nodes` none of the room that the cluster has.
    """

    def __init__(self, sandbox: Sandbox, groups: list[NodeGroup], pods: list[PodInfo]) -> None:
        self.sandbox, self.store, self.pods = sandbox, sandbox.store, pods
        self.groups = [group for group in groups if group.max_count]
        self.packer = Packer(sandbox, pods, (group.allocatable for group in groups))
        self.rooms = {group: self.packer.vector(group.allocatable) for group in self.groups}
        self.on_new_nodes: set[PodTemplate] = set()
        self._worths: dict[PodTemplate, float] = {}

    async def survey(self) -> None:
        for group in self.groups:
            with self.store.forked():
                await group.add_next()
                self.rooms[group] = self.packer.free()[:, -1]

    def worth(self, pod: PodInfo) -> float:
        """The least that the pod's share of a node could cost."""
        if pod.template not in self._worths:
            self._worths[pod.template] = self._least_share(self.packer.size(pod))
        return self._worths[pod.template]

    def _least_share(self, size: Floats) -> float:
        shares = (
            group.nonzero_cost * float((size / np.maximum(room, 1)).max())
            for group, room in self.rooms.items()
            if (size <= room).all()
        )
        return min(shares, default=0.0)

    async def confirm(self, nodes: Mapping[str, NodeGroup], placements: Sequence[Placement]) -> Proposal:
        """What a proposal comes to when the nodes that it uses all exist before any pod is placed.

        That can differ from how it was made, since a new node may be a new place to spread over. Groups of
        pods are placed as groups here. The result has no empty node, and no gap in the nodes' names.
        """
        while True:
            used = {placement.node_name for placement in placements}
            free = {group: group.free_names() for group in self.groups}
            names = {name: next(free[group]) for name, group in nodes.items() if name in used}
            nodes = {new: nodes[old] for old, new in names.items()}
            wishes = {each.pod: names.get(each.node_name, each.node_name) for each in placements}
            with self.store.forked():
                for name, group in nodes.items():
                    await group.add(name)
                placements, left_out = await self._grant(wishes)
            if nodes.keys() <= {placement.node_name for placement in placements}:
                return Proposal(dict(nodes), placements, left_out)

    async def _grant(self, wishes: dict[PodInfo, str]) -> Placing:
        """Place each pod on the node wished for it, and then those that failed wherever they fit."""

        async def as_wished(pod: PodInfo, allowed: Mask | None) -> Fit | None:
            row = self.store.row(wishes.get(pod, ""))
            fit = (
                await self.sandbox.fit(pod, [row])
                if row is not None and (allowed is None or allowed[row])
                else None
            )
            return fit if isinstance(fit, Fit) else None

        async def anywhere(pod: PodInfo, allowed: Mask | None) -> Fit | None:
            return await as_wished(pod, allowed) or await self.packer.best(pod, allowed)

        placements, left_out = await self.sandbox.schedule([*dict.fromkeys([*wishes, *self.pods])], as_wished)
        more, left_out = await self.sandbox.schedule(list(left_out), anywhere)
        return placements + more, left_out
