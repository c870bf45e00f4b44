"""Room that is held for a pending pod while its victims leave, and when it is held no longer."""

from collections.abc import Sequence

from hostler.framework.events import Change
from hostler.objects import DeviceClass, Object, ResourceClaim
from hostler.scheduling.updates import set_record
from hostler.scheduling.victim_marks import Terminating, is_going
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore
from hostler.snapshot.view import Index, SnapshotView


def nominate(
    store: SnapshotStore, pod: PodInfo, node_name: str, attempt: int, awaited: Sequence[PodInfo]
) -> list[Change]:
    """Pods of lower priority lose their nominations for the node, as they may no longer fit it."""
    changes = []
    for other in list(store.nominated_for(node_name)):
        if other.pod.priority < pod.priority:
            changes += set_record(store, other.pod.uid, None)
    record = Placement(pod, node_name, attempt, nominated=True, victims=tuple(each.uid for each in awaited))
    return changes + set_record(store, pod.uid, record)


def stands(store: SnapshotStore, uid: str, attempt: int) -> bool:
    """Whether the nomination that this attempt made is still the pod's record."""
    record = store.placement(uid)
    return record is not None and record.attempt == attempt


def is_still_on(store: SnapshotStore, victim: PodInfo, node_name: str) -> bool:
    """A victim may have gone. One that was only assumed may have failed to bind, and be elsewhere by now."""
    record = store.placement(victim.uid)
    return record is not None and not record.nominated and record.node_name == node_name


def awaits_victims(snapshot: SnapshotView, pod: PodInfo, *, devices: bool = False) -> bool:
    """Whether the pod is nominated, and its preemption victims are still on their nodes.

    With `devices`, a pod that may need a device also waits until the victims' claims are released.
    """
    record = snapshot.placement(pod.uid)
    if record is None or (row := snapshot.row(record.node_name)) is None:
        return False
    node = snapshot.nodes[row]
    if any(each and not each.nominated for each in map(snapshot.placement, record.victims)):
        return True
    if not record.attempt and pod.uid in snapshot.index(Terminating).by_preemptor:  # the last leader's
        return True
    if not record.attempt and any(is_going(snapshot, other) for other in node.pods):
        return True
    if any(other.terminating and record.awaits(other) for other in node.pods):
        return True
    may_need_device = pod.spec.resource_claims or (snapshot.all(DeviceClass) and "/" in "".join(pod.requests))
    if not (devices and may_need_device):
        return False
    allocations = (claim.status.allocation for claim in snapshot.index(_ClaimUsers).abandoned())
    selectors = (allocation.node_selector for allocation in allocations if allocation)
    return any(selector is None or selector.matches(node.name, node.labels) for selector in selectors)


class _ClaimUsers(Index):
    """The claims that are reserved for each pod, and which of those pods have no node."""

    kinds = (ResourceClaim,)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self._claims: dict[str, dict[str, ResourceClaim]] = {}
        self._unplaced: set[str] = set()

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        for user in old.status.reserved_for if isinstance(old, ResourceClaim) else ():
            if old and self._claims.get(user.uid, {}).pop(old.key, None) and not self._claims[user.uid]:
                del self._claims[user.uid]
                self._unplaced.discard(user.uid)
        if isinstance(new, ResourceClaim):
            for user in new.status.reserved_for:
                if user.resource == "pods":
                    self._claims.setdefault(user.uid, {})[new.key] = new
                    if (record := self.snapshot.placement(user.uid)) is None or record.nominated:
                        self._unplaced.add(user.uid)

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if pod.uid in self._claims:
            (self._unplaced.discard if sign > 0 else self._unplaced.add)(pod.uid)

    def abandoned(self) -> list[ResourceClaim]:
        gone = (uid for uid in self._unplaced if not self.snapshot.placement(uid))
        return [claim for uid in gone for claim in self._claims[uid].values()]


def has_lapsed(store: SnapshotStore, pod: PodInfo) -> bool:
    """Whether the pod has a nomination, and no pod is leaving to make room for it.

    Preemption renews or drops its own. Where it has been turned off, one would hold that room for good.
    """
    record = store.placement(pod.uid)
    if record is None or awaits_victims(store, pod, devices=True):
        return False
    row = store.row(record.node_name)
    return row is None or not any(other.terminating for other in store.nodes[row].pods)
