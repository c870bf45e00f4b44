"""The few changes that a snapshot is made of, each of which can be undone.

While a fork is open, every change logs the call that reverses it. So a fork is a mark in the log, a commit
drops the mark, and a revert replays the log backwards to it. Columns, indexes and cached answers hear of a
revert as of any other change.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import structlog

from hostler.objects import DeviceClass, Node, Object, Pod, ResourceClaim, ResourceSlice
from hostler.objects.gang_membership import gang_of
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.view import Index, SnapshotView

_log = structlog.get_logger()

_Address = tuple[type[Object], str]
_Holders = tuple[tuple[str, Object], ...]


class Fork:
    """What ``with snapshot.forked()`` gives."""

    def __init__(self) -> None:
        self.is_kept = False

    def commit(self) -> None:
        """Keep the changes when the block ends, unless it ends with an exception."""
        self.is_kept = True


class Ledger(SnapshotView):
    """`view` reads the same contents, and has no method that changes them."""

    def __init__(self) -> None:
        self.view = SnapshotView()
        self.__dict__.update(self.view.__dict__)  # both hold the same containers, and neither replaces one
        self._observed: dict[_Address, Object] = {}
        self._holders: dict[_Address, _Holders] = {}
        self._undo: list[tuple[Callable[..., object], *tuple[Any, ...]]] = []
        self._marks: list[int] = []
        self._nomination_changes = 0

    @property
    def fork_depth(self) -> int:
        return len(self._marks)

    def fork(self) -> None:
        """Start changes that `revert` takes back or `commit` keeps. Forks nest, and copy nothing."""
        self._marks.append(len(self._undo))

    def revert(self) -> None:
        """Undo everything since the last open fork. With none open, do nothing."""
        if not self._marks:
            return
        mark = self._marks.pop()
        marks, self._marks = self._marks, []  # so that undoing is not logged
        while len(self._undo) > mark:
            change, *arguments = self._undo.pop()
            change(*arguments)
        self._marks = marks

    def commit(self) -> None:
        """Make the last open fork's changes part of the fork around it. With none open, do nothing."""
        del self._marks[-1:]
        if not self._marks:
            self._undo.clear()

    @contextmanager
    def forked(self) -> Iterator[Fork]:
        """A fork that is reverted when the block ends, unless ``fork.commit()`` was called and succeeds."""
        depth, fork = self.fork_depth, Fork()
        self.fork()
        try:
            yield fork
            if fork.is_kept:
                if self.fork_depth != depth + 1:
                    raise RuntimeError("cannot commit: the forks inside this block were not balanced")
                self.commit()
        finally:
            for _ in range(self.fork_depth - depth):
                self.revert()

    def observed(self, kind: type[Object], key: str) -> Object | None:
        """The cluster's version of an object, even while a placement holds another."""
        return self._observed.get((kind, key))

    def _set_node(self, name: str, node: Node | None, back_at_row: int | None = None) -> None:
        view, row = self._view_of(name), self._table.row_of.get(name)
        if self._marks:
            self._undo.append((self._set_node, name, view.node, row))
        view._set_node(node)
        if node is None:
            if row is not None:
                self._table.remove(name)
            self._drop_if_empty(view)
        elif row is None:
            self._table.insert(view, len(self._table.views) if back_at_row is None else back_at_row)
        else:
            self._table.node_changed(row)

    def _set_placement(self, uid: str, new: Placement | None) -> Placement | None:
        """Returns the record that it replaces."""
        old = self._placed.get(uid) or self._nominated.get(uid)
        if self._marks:
            self._undo.append((self._set_placement, uid, old))
        if new is not None and not new.nominated:
            if old is None:
                self._placed[uid] = new
                self._count(new.pod, new.node_name, 1)
                return None
            if _confirms(new, old):  # which outdates nothing
                self._placed[uid], self._views[new.node_name]._pods[uid] = new, new.pod
                return old
        if old is not None:
            del (self._nominated if old.nominated else self._placed)[uid]
        if old is not None and old.nominated:
            del self._nominees[old.node_name][uid]
            if not self._nominees[old.node_name]:
                del self._nominees[old.node_name]
            self._note_nomination(old.node_name)
        if new is not None and new.nominated:
            self._nominated[uid] = self._nominees.setdefault(new.node_name, {})[uid] = new
            self._note_nomination(new.node_name)
        elif new is not None:
            self._placed[uid] = new
        if old is not None and not old.nominated:
            self._count(old.pod, old.node_name, -1)
        if new is not None and not new.nominated:
            self._count(new.pod, new.node_name, 1)
        return old

    def _set_succeeded(self, uid: str, new: Pod | None) -> bool:
        """Record a gang's member that has succeeded, or forget one. Returns whether it is new."""
        old = self._succeeded.pop(uid, None)
        if self._marks and new is not old:
            self._undo.append((self._set_succeeded, uid, old))
        if old is not None and (gang := gang_of(old)):
            del self._succeeded_by_gang[key := old.sibling_key(gang.name)][uid]
            if not self._succeeded_by_gang[key]:
                del self._succeeded_by_gang[key]
        if new is not None and (gang := gang_of(new)):
            self._succeeded[uid] = self._succeeded_by_gang.setdefault(new.sibling_key(gang.name), {})[uid] = (
                new
            )
        return old is None and new is not None

    def _note_nomination(self, node_name: str) -> None:
        self._nomination_changes += 1
        if (row := self._table.row_of.get(node_name)) is not None:
            self._table.all_changes.record(row)

    def _count(self, pod: PodInfo, node_name: str, sign: int) -> None:
        row = self._table.row_of.get(node_name)
        if row is None:
            (view := self._view_of(node_name))._count(pod, sign)
            self._drop_if_empty(view)
        else:
            self._table.views[row]._count(pod, sign)
            self._table.all_changes.record(row)
        for index in tuple(self._pod_indexes):
            try:
                index.pod_changed(pod, node_name, sign)
            except Exception as error:
                self._drop_index(index, error)

    def _set_object(self, address: _Address, observed: Object | None, holders: _Holders) -> None:
        """What readers see of an object that exists is its last holder's version, or else the cluster's.

        A claim for extended resources is held before it exists, and is seen from then on.
        """
        before = self._observed.pop(address, None), self._holders.pop(address, ())
        if self._marks:
            self._undo.append((self._set_object, address, *before))
        if observed is not None:
            self._observed[address] = observed
        if holders:
            self._holders[address] = holders
        kind, key = address
        old = self._objects[kind].pop(key, None)
        new = holders[-1][1] if holders and (observed or _is_made_by_holder(holders[-1][1])) else observed
        if new is not None:
            self._objects[kind][key] = new
        if new is old:
            return
        self._versions[kind] += 1
        if kind is ResourceSlice:
            self._move_slice(old, new)
        elif kind is DeviceClass:  # it may supply an extended resource, as if each node had changed
            for row in range(len(self._table.views)):
                self._table.node_changed(row)
        for index in tuple(self._indexes.values()):
            try:
                if kind in index.kinds:
                    index.object_changed(old, new)
            except Exception as error:
                self._drop_index(index, error)

    def _move_slice(self, old: Object | None, new: Object | None) -> None:
        for piece, comes in (old, False), (new, True):
            if isinstance(piece, ResourceSlice) and piece.spec.node_name:
                view = self._view_of(piece.spec.node_name)
                slices = [other for other in view.slices if other.name != piece.name]
                if comes:
                    slices.append(piece)
                view.slices = tuple(sorted(slices, key=lambda each: each.name))
                if view.node is None:
                    self._drop_if_empty(view)
                else:
                    self._table.node_changed(self._table.row_of[view.name])

    def _view_of(self, name: str) -> NodeView:
        return self._views.get(name) or self._views.setdefault(name, NodeView(name))

    def _drop_if_empty(self, view: NodeView) -> None:
        if not view.pods and not view.slices:
            del self._views[view.name]

    def _drop_index(self, index: Index, error: Exception) -> None:
        _log.warning("an index failed and will be built anew", index=type(index).__name__, error=repr(error))
        self._indexes.pop(type(index), None)
        self._pod_indexes[:] = [other for other in self._pod_indexes if other is not index]


def _is_made_by_holder(obj: Object) -> bool:
    return isinstance(obj, ResourceClaim) and obj.is_for_extended_resources


def _confirms(new: Placement, old: Placement) -> bool:
    return (
        not old.nominated
        and new.node_name == old.node_name
        and new.pod.template is old.pod.template
        and new.pod.pod.metadata.deletion_timestamp == old.pod.pod.metadata.deletion_timestamp
    )
