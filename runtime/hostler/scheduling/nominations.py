"""Room that is held for a pending pod while its victims leave, and when it is held no longer."""

from collections.abc import Sequence

from hostler.framework.events import Change
from hostler.scheduling.updates import set_record
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore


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


def is_in_the_way(store: SnapshotStore, victim: PodInfo, node_name: str) -> bool:
    """A victim may have gone. One that was only assumed may have failed to bind, and be elsewhere by now."""
    record = store.placement(victim.uid)
    if record is None or record.nominated:
        return False
    return record.node_name in (node_name, victim.spec.node_name)


def awaits_victims(store: SnapshotStore, pod: PodInfo) -> bool:
    record = store.placement(pod.uid)
    if record is None or (row := store.row(record.node_name)) is None:
        return False
    return any(map(record.awaits, store.nodes[row].pods))


def has_lapsed(store: SnapshotStore, pod: PodInfo) -> bool:
    """Whether the pod has a nomination, and no pod is leaving to make room for it.

    Preemption renews or drops its own. Where it has been turned off, one would hold that room for good.
    """
    record = store.placement(pod.uid)
    if record is None or awaits_victims(store, pod):
        return False
    row = store.row(record.node_name)
    return row is None or not any(other.terminating for other in store.nodes[row].pods)
