"""Check that a plugin does not go on counting pods that have left.

``unreserve`` is called only for a pod that was not bound. So a ledger that ``reserve`` charges is never paid
back when a pod ends, and sooner or later refuses all. The check places the same pods on the same cluster
again and again, and takes them away in between.
"""

from collections.abc import Sequence

import anyio
from msgspec.structs import replace

from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.framework.profile import DEFAULT_PLUGINS, Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.scheduling.offline import OfflineLoop
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.placer import Placer
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore

_BETWEEN_WAVES_S = 86_400
"""Of virtual time, so that a limit on the rate of pods is not taken for a leak."""


async def check_ledger(
    profile: Profile, objects: Sequence[Object], pods: Sequence[PodInfo], pod_count: int
) -> None:
    """Raises AssertionError. It tries about `pod_count` pods in all."""
    reserving = {
        use.name for use in profile.at("reserve") if hasattr(use.plugin, "reserve")
    } - DEFAULT_PLUGINS.keys()
    if not (reserving and pod_count):
        return
    engines = Engines([profile], SnapshotStore(objects), AsyncDriver(), Settings())
    first = await _wave(engines, pods, 0)
    placed = [key for key, decision in first.items() if decision.node_name]
    for number in range(1, max(2, pod_count // len(pods))) if placed else ():
        await anyio.sleep(_BETWEEN_WAVES_S)
        later = await _wave(engines, pods, number)
        if sum(bool(decision.node_name) for decision in later.values()) >= len(placed):
            continue  # other pods may have got the room, if the plugin's scores take turns
        for decision in filter(None, map(later.get, placed)):
            if at_fault := decision.plugins & reserving:
                raise AssertionError(
                    f"{min(at_fault)} still counts pods that have left: pod {decision.pod.key} fitted "
                    f"at first, and no longer does on the same cluster ({decision.message}). unreserve "
                    "is not called when a bound pod ends, so count pods in an Index, not in reserve"
                )


async def _wave(engines: Engines, pods: Sequence[PodInfo], number: int) -> dict[str, Decision]:
    """Place new copies of the pods, with ``reserve``, on a fork. Returns the last decision on each."""
    decisions: list[Decision] = []
    loop = OfflineLoop(engines, decisions.extend, raises=False)
    loop.placer = Placer(engines, preempt=False)
    copies = (replace(pod.pod, metadata=replace(pod.pod.metadata, uid=f"{pod.uid}-{number}")) for pod in pods)
    with engines.first.store.forked():
        loop.add(map(PodInfo, copies))
        while await loop.advance():
            pass
    return {decision.pod.key: decision for decision in decisions}
