"""Reading a snapshot, and its indexes: summaries that it keeps current, so that no cycle walks all pods."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

from hostler.objects import Node, Object, Pod, ResourceClaim
from hostler.snapshot.counts import PodCounts, PodQuery
from hostler.snapshot.errors import NodeNotFound
from hostler.snapshot.node_info import NodeInfo, NodeView
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.table import NodeTable
from hostler.snapshot.tally import Tally

K = TypeVar("K", bound=Object)
IndexT = TypeVar("IndexT", bound="Index")


class Index:
    """A summary that the snapshot keeps current. Subclass it, and get it with ``snapshot.index(YourIndex)``.

    On first use, the index is told of everything in the snapshot, and then of every change. A revert arrives
    as the opposite changes, so an index needs no undo log. An index that raises is dropped and rebuilt, so
    call ``snapshot.index`` each time rather than keep the instance.
    """

    kinds: ClassVar[tuple[type[Object], ...]] = ()
    """The kinds that `object_changed` hears of."""

    def __init__(self, snapshot: "SnapshotView") -> None:
        self.snapshot = snapshot

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        """A pod was added to a node (`sign` is 1) or removed from it (-1). The node may not exist.

        A pod that changes its template or starts terminating is removed and added again. A status change
        causes no call.
        """

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        """An object was added, replaced or removed."""


class PodCountIndex(PodCounts, Index):
    """The index behind `SnapshotView.count`."""

    def __init__(self, snapshot: "SnapshotView") -> None:
        Index.__init__(self, snapshot)
        PodCounts.__init__(self, snapshot)


class SnapshotView:
    """The read-only side of a snapshot. Plugins get this. `nodes` has all nodes, as arrays."""

    def __init__(self) -> None:
        self._table = NodeTable()
        self._views: dict[str, NodeView] = {}  # also those of absent nodes that have pods or slices
        self._placed: dict[str, Placement] = {}
        self._nominated: dict[str, Placement] = {}
        self._nominees: dict[str, dict[str, Placement]] = {}
        self._succeeded: dict[str, Pod] = {}  # by UID
        self._succeeded_by_gang: dict[str, dict[str, Pod]] = {}
        self._objects: defaultdict[type[Object], dict[str, Any]] = defaultdict(dict)
        self._versions: defaultdict[type[Object], int] = defaultdict(int)
        self._indexes: dict[type[Index], Any] = {}
        self._pod_indexes: list[Index] = []  # those that follow pods
        self.nodes = Nodes(self._table)
        self.nominations: Collection[Placement] = self._nominated.values()
        self.placements: Collection[Placement] = self._placed.values()

    def row(self, node_name: str) -> int | None:
        """Where a node is in `nodes`, or None if there is no such node."""
        return self._table.row_of.get(node_name)

    def node(self, name: str) -> NodeView:
        """The node as it is from moment to moment. Raises `NodeNotFound`."""
        if name not in self._table.row_of:
            raise NodeNotFound(f"there is no node {name!r}")
        return self._views[name]

    def find_node(self, name: str) -> Node | None:
        """The Node object of that name, if there is one."""
        view = self._views.get(name)
        return None if view is None else view.node

    def get_node_info(self, name: str) -> NodeInfo:
        """A copy of the node, with its slices, its pods and their claims. Raises `NodeNotFound`."""
        view = self.node(name)
        pods = (
            PodInfo(pod.pod, self.claims_of(pod)) if pod.spec.resource_claims else pod for pod in view.pods
        )
        return NodeInfo(view.node, pods, view.slices)

    def list_node_infos(self) -> list[NodeInfo]:
        return [self.get_node_info(view.name) for view in self.nodes]

    def placement(self, uid: str) -> Placement | None:
        """Where the pod with this UID is, or is nominated for."""
        return self._placed.get(uid) or self._nominated.get(uid)

    def nominated_for(self, node_name: str) -> Collection[Placement]:
        nominees = self._nominees.get(node_name)
        return nominees.values() if nominees else ()

    def succeeded_members(self, gang: str) -> Collection[Pod]:
        """The pods that have succeeded and still exist, of the gang with this ``namespace/name``."""
        members = self._succeeded_by_gang.get(gang)
        return members.values() if members else ()

    def _nominated_rows(self) -> list[int]:
        return [row for row in map(self._table.row_of.get, self._nominees) if row is not None]

    def get(self, kind: type[K], key: str) -> K | None:
        """An object other than a node or a pod, by ``namespace/name`` or name."""
        found: K | None = self._objects[kind].get(key)
        return found

    def all(self, kind: type[K]) -> Mapping[str, K]:
        """The objects of a kind by key, in no particular order."""
        return MappingProxyType(self._objects[kind])

    def version(self, kind: type[Object]) -> int:
        """A number that rises whenever an object of the kind changes."""
        return self._versions[kind]

    def claims_of(self, pod: PodInfo) -> list[ResourceClaim]:
        """Those of the pod's ResourceClaims that exist, as they are now."""
        claims = (self.get(ResourceClaim, f"{pod.namespace}/{name}") for name in pod.pod.claim_names())
        return [claim for claim in claims if claim is not None]

    def count(self, query: PodQuery, asked_by: PodTemplate) -> Tally:
        """Where the pods that match are. It stays cheap to ask again for as long as such a pod exists."""
        return self.index(PodCountIndex).matching(query, asked_by)

    def index(self, kind: type[IndexT]) -> IndexT:
        """The snapshot's instance of an `Index`, up to date."""
        index: IndexT | None = self._indexes.get(kind)
        if index is None:
            index = kind(self)
            for watched in kind.kinds:
                for obj in self._objects[watched].values():
                    index.object_changed(None, obj)
            if kind.pod_changed is not Index.pod_changed:
                for placement in self._placed.values():
                    index.pod_changed(placement.pod, placement.node_name, 1)
                self._pod_indexes.append(index)
            self._indexes[kind] = index
        return index
