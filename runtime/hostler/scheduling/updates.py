"""News for the snapshot, which waits here while the snapshot is on loan.

Only the last piece of news about each object is kept, so the buffer is bounded by the objects that exist.
"""

from collections.abc import Hashable, Iterable
from itertools import islice

import msgspec
from msgspec.structs import replace

from hostler.engine.claim_release import ClaimRelease
from hostler.framework.events import Change, Event, node_changes, pod_changed
from hostler.objects import Node, Object, Pod, ResourceClaim
from hostler.objects.gang_membership import is_succeeded_member
from hostler.scheduling.premises import why_ruled_out
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore


class Gone(msgspec.Struct, frozen=True, gc=False):
    """A pod was deleted, or has `finished` and is still there."""

    uid: str
    finished: Pod | None = None


class Released(msgspec.Struct, frozen=True, gc=False):
    """An attempt failed. It frees nothing if the pod's record is by now another attempt's."""

    uid: str
    attempt: int


class Nominated(msgspec.Struct, frozen=True, gc=False):
    """A pending pod's nomination by the cluster's word, or None. It never replaces a placement."""

    uid: str
    record: Placement | None


class Watched(msgspec.Struct, frozen=True, gc=False):
    """The watch showed an object other than a pod."""

    object: Object
    deleted: bool = False


class Written(msgspec.Struct, frozen=True, gc=False):
    """The answer to our own write, ahead of the watch."""

    object: Object


class Pin(msgspec.Struct, frozen=True, gc=False):
    """A write begins. Until `Unpin`, the object stays as the pod that holds it has made it look."""

    name: str
    kind: type[Object]
    key: str


class Unpin(msgspec.Struct, frozen=True, gc=False):
    pin: Pin


Update = Placement | Gone | Released | Nominated | Watched | Written | Pin | Unpin


class Applied(msgspec.Struct):
    """What the queue must hear: the changes, the records that `Released` took away, and the UIDs of the pods
    that are nominated for nodes which a pod has left, or that waited for it elsewhere. The `displaced` pods
    have lost their nominations, as their nodes no longer suit them."""

    changes: list[Change] = []
    released: list[Placement] = []
    nominees: list[str] = []
    displaced: list[str] = []


class Updates:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, Update] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def extend(self, updates: Iterable[Update]) -> None:
        for update in updates:
            key: Hashable
            if isinstance(update, Placement):
                key = update.pod.uid
            elif isinstance(update, Nominated):
                key = update.uid, None
            elif isinstance(update, Gone):
                key = update.uid
            elif isinstance(update, Released | Pin | Unpin):
                key = update
            else:
                key = type(update), type(update.object), update.object.key
                if isinstance(update, Written):
                    key = key, update.object.metadata.resource_version  # answers may come out of order
            self._waiting[key] = update

    def apply(self, store: SnapshotStore, limit: int) -> Applied:
        """Apply the oldest updates, up to the limit."""
        applied = Applied()
        for update in self._take(limit):
            if isinstance(update, Placement):
                applied.changes += set_record(store, update.pod.uid, update)
            elif isinstance(update, Nominated):
                applied.changes += _set_nomination(store, update)
            elif isinstance(update, Gone):
                applied.changes += _set_gone(store, update)
            elif isinstance(update, Released):
                record = store.placement(update.uid)
                if record and record.attempt == update.attempt:
                    applied.changes += set_record(store, update.uid, None)
                    applied.released.append(record)
            elif isinstance(update, Pin):
                store._hold(update.name, update.kind, update.key, store.get(update.kind, update.key))
            elif isinstance(update, Unpin):
                applied.changes += _unpin(store, update.pin)
            else:
                if isinstance(update, Watched) and isinstance(update.object, Node):
                    _displace(store, update.object, update.deleted, applied)
                applied.changes += _set_object(store, update)
        if store.nominations:
            applied.nominees = _nominees_helped_by(store, applied.changes)
        return applied

    def _take(self, limit: int) -> Iterable[Update]:
        if len(self._waiting) > limit:
            return [self._waiting.pop(key) for key in list(islice(self._waiting, limit))]
        updates, self._waiting = self._waiting.values(), {}
        return updates


def set_record(store: SnapshotStore, uid: str, new: Placement | None) -> list[Change]:
    """Replace a pod's record. Returns the events that this amounts to."""
    old, changes = store._replace(uid, new), []
    stays = old is not None and new is not None and old.node_name == new.node_name
    if old is not None:
        for obj in old.held:
            changes.append(Change(type(obj), obj, store.get(type(obj), obj.key)))
        if not stays:
            changes.append(Change(Event.POD_REMOVED, old.pod.pod, None, store.find_node(old.node_name)))
            _stop_awaiting(store, old)
    if new is not None and not new.nominated:
        if old is None or not stays or old.nominated:
            changes.append(Change(Event.POD_ADDED, None, new.pod.pod, store.find_node(new.node_name)))
        elif pod_changed(old.pod, new.pod):
            changes.append(
                Change(Event.POD_CHANGED, old.pod.pod, new.pod.pod, store.find_node(new.node_name))
            )
    return changes


def _set_gone(store: SnapshotStore, update: Gone) -> list[Change]:
    """A gang must hear that a member has succeeded, even if that one was never seen to run."""
    changes, pod = set_record(store, update.uid, None), update.finished
    if store._set_succeeded(update.uid, pod if pod and is_succeeded_member(pod) else None) and not changes:
        return [Change(Event.POD_REMOVED, pod, None)]
    return changes


def evict(store: SnapshotStore, victim: PodInfo) -> list[Change]:
    """Where no controller runs: the victim goes at once, and gives up its claims."""
    changes, claims = set_record(store, victim.uid, None), store.claims_of(victim)
    if made := store.get(ResourceClaim, victim.pod.sibling_key(victim.pod.extended_claim_name())):
        claims.append(made)
    ClaimRelease(store).release(victim)
    return changes + [Change(ResourceClaim, old, store.get(ResourceClaim, old.key)) for old in claims]


def _stop_awaiting(store: SnapshotStore, left: Placement) -> None:
    """A victim that was only assumed still exists, and if it gets a node again it is not leaving."""
    uid = left.pod.uid
    for record in () if left.nominated or left.pod.spec.node_name else list(store.nominations):
        if uid in record.victims:
            store.place(replace(record, victims=tuple(each for each in record.victims if each != uid)))


def _nominees_helped_by(store: SnapshotStore, changes: list[Change]) -> list[str]:
    removals = [change for change in changes if change.event is Event.POD_REMOVED]
    nodes = dict.fromkeys(change.node.name for change in removals if change.node)
    nominees = [each.pod.uid for name in nodes for each in store.nominated_for(name)]
    if gone := {change.old.metadata.uid for change in removals if change.old}:
        elsewhere = (each for each in store.nominations if each.node_name not in nodes)
        nominees += [each.pod.uid for each in elsewhere if not gone.isdisjoint(each.victims)]
    return nominees


def _set_nomination(store: SnapshotStore, update: Nominated) -> list[Change]:
    old, new = store.placement(update.uid), update.record
    is_kept = old is not None and (not old.nominated or (new is not None and new.node_name == old.node_name))
    return [] if is_kept else set_record(store, update.uid, new)


def _displace(store: SnapshotStore, new: Node, deleted: bool, applied: Applied) -> None:
    """Drop the nominations that the coming change to a node makes useless. A doubt is not enough: a pod
    without its nomination would pick new victims."""
    old = store.find_node(new.name)
    for record in list(store.nominated_for(new.name)):
        if old and (deleted or old.metadata.uid != new.metadata.uid or why_ruled_out(record.pod, old, new)):
            applied.changes += set_record(store, record.pod.uid, None)
            applied.displaced.append(record.pod.uid)


def _unpin(store: SnapshotStore, pin: Pin) -> list[Change]:
    old = store.get(pin.kind, pin.key)
    store._hold(pin.name, pin.kind, pin.key, None)
    new = store.get(pin.kind, pin.key)
    return [] if new == old else [Change(pin.kind, old, new)]


def _set_object(store: SnapshotStore, update: Watched | Written) -> Iterable[Change]:
    obj, kind = update.object, type(update.object)
    old = store.find_node(obj.name) if kind is Node else store.observed(kind, obj.key)
    new = None if isinstance(update, Watched) and update.deleted else obj
    is_same = old is not None and old.metadata.uid == obj.metadata.uid
    if isinstance(update, Written) and not is_same:
        return ()  # it was deleted in the meantime
    if new is None:
        old = store.get(kind, obj.key) or old  # what goes is the version that a pod held, with all it took
        store.delete(obj)
    elif old is not None and is_same and (_is_older(new, old) or _same_but_for_version(old, new)):
        return ()
    else:
        store.put(new)
    if isinstance(old, Node | None) and isinstance(new, Node | None) and kind is Node:
        return list(node_changes(old, new))
    return [Change(kind, old, new)]


def _is_older(one: Object, other: Object) -> bool:
    versions = one.metadata.resource_version, other.metadata.resource_version
    return all(map(str.isdigit, versions)) and int(versions[0]) < int(versions[1])


def _same_but_for_version(old: Object, new: Object) -> bool:
    """A kubelet's heartbeat must not outdate any column. Other kinds keep their version, for writing back."""
    if not isinstance(old, Node):
        return old == new
    metadata = msgspec.structs.replace(new.metadata, resource_version=old.metadata.resource_version)
    return old == msgspec.structs.replace(new, metadata=metadata)
