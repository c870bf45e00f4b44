"""Why the real cluster may not do with a pod what the explanation says."""

import re
from collections.abc import Iterator

from hostler import objects as o
from hostler.engine.engine import Engines
from hostler.objects.gang_membership import GROUP_KINDS
from hostler.planning.explain.report import Explanation
from hostler.snapshot.store import SnapshotStore

_VOLUMES = o.PersistentVolumeClaim, o.PersistentVolume, o.StorageClass
_KINDS_BY_REASON: dict[str, tuple[type[o.Object], ...]] = {
    "max volume count": (o.CSINode, o.VolumeAttachment, *_VOLUMES),
    "enough free storage": (o.CSIDriver, o.CSIStorageCapacity, *_VOLUMES),
    "persistent ?volume|volume node affinity|volume zone": _VOLUMES,
    "allocate all claims|resourceclaim": (o.ResourceSlice, o.ResourceClaim, o.DeviceClass, o.DeviceTaintRule),
    "affinity rules": (o.Namespace,),
    "pod ?group|gang": GROUP_KINDS,
}
"""By a pattern in the scheduler's message, the kinds that such a refusal rests on."""
_CAUSED_BY_PODS = re.compile("Insufficient |Too many pods|free ports|anti-affinity rules")
_AFTERTHOUGHTS = re.compile(" preemption: | no new claims to deallocate")
_NODE_COUNT = re.compile(r"0/([0-9]{1,9}) nodes are available")
_OTHERWISE = "The cluster may have changed since, or its scheduler may have another profile: see --config."


def notes(pod: o.Pod, found: Explanation, engines: Engines) -> Iterator[str]:
    if pod.spec.node_name:
        if pod.status.phase == "Pending":
            yield "It has a node, so it waits for the kubelet: see kubectl describe pod."
        return
    scheduler, condition = pod.spec.scheduler_name, pod.status.condition("PodScheduled")
    if is_foreign := scheduler not in ("", "default-scheduler", *engines.by_name):
        yield (
            f"It names the scheduler {scheduler}, and stays Pending unless that one runs and places it."
            f" The profile {found.profile} judged it here."
        )
    if not found.node:
        return
    if condition and condition.status == "False":
        said = _AFTERTHOUGHTS.split(condition.message or condition.reason)[0]
        yield f'It fits here, but its PodScheduled condition says: "{said}"'
        yield from list(_gaps(said, engines.first.store)) or ([] if is_foreign else [_OTHERWISE])
    elif pod.status.phase == "Pending" and not (condition or is_foreign):
        yield f"No scheduler has reported on it. If that lasts, see whether {scheduler or 'one'} runs."


def _gaps(message: str, store: SnapshotStore) -> Iterator[str]:
    """What the input lacks that could lie behind the message."""
    causes = (kinds for pattern, kinds in _KINDS_BY_REASON.items() if re.search(pattern, message, re.I))
    absent = (kind for kind in sum(causes, ()) if not store.all(kind))
    has_groups = any(store.all(kind) for kind in GROUP_KINDS)  # one of those kinds is enough
    if lacking := {kind.kind: kind.plural for kind in absent if not (has_groups and kind in GROUP_KINDS)}:
        names, plurals = " or ".join(lacking), ",".join(lacking.values())
        yield f"The input has no {names}, which could be why. Add: kubectl get {plurals} -A -o yaml"
    if _CAUSED_BY_PODS.search(message) and len({each.pod.namespace for each in store.placements}) <= 1:
        yield "The input may lack the pods of other namespaces. Add: kubectl get pods -A -o yaml"
    if (counted := _NODE_COUNT.match(message)) and int(counted[1]) != len(store.nodes):
        yield f"The number of nodes was {counted[1]} then, and is {len(store.nodes)} in the input."
