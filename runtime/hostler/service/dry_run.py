"""Where would these objects' pods go, on top of all that the cluster has now?

A fork ends with its lease, and a lease must be short. So a long trial takes several, and starts each by
repeating what it has done so far, which is much quicker than deciding it was.
"""

from collections.abc import Sequence

import anyio

from hostler.engine.engine import Engines
from hostler.objects import Object, Pod
from hostler.planning.simulate import Pending, Placed, Preempted
from hostler.scheduling.offline import OfflineLoop
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.updates import evict
from hostler.service.editing import UNCHANGEABLE
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore
from hostler.wording import some

_LEASE_S = 0.02


class DryRun:
    """Call `advance` with one fork after another until it is `done`.

    The `pinned` pods have a ``nodeName``. They take their room, and are not judged.
    """

    def __init__(self, objects: Sequence[Object]) -> None:
        pods = [obj for obj in objects if isinstance(obj, Pod) and not obj.finished]
        self.pinned = [pod.key for pod in pods if pod.spec.node_name]
        self._pods = {pod.metadata.uid: PodInfo(pod) for pod in pods if not pod.spec.node_name}
        self._others = [obj for obj in objects if obj.metadata.uid not in self._pods]
        self._loop: OfflineLoop | None = None
        self._placed: dict[str, Placement] = {}
        self._refused: dict[str, str] = {}
        self._preempted: dict[str, Preempted] = {}
        self.done = False

    def outcome(self) -> dict[str, object]:
        return {
            "placed": [Placed(each.pod.key, each.node_name) for each in self._placed.values()],
            "pending": [Pending(self._pods[uid].key, message) for uid, message in self._refused.items()],
            "preempted": list(self._preempted.values()),
        }

    def warnings(self) -> list[str]:
        return (
            [f"only ?apply=true judges pods that have a nodeName: {some(self.pinned)}"] if self.pinned else []
        )

    async def advance(self, engines: Engines) -> None:
        self._repeat(engines.first.store)
        if self._loop is None:
            self._loop = OfflineLoop(engines, self._hear, raises=False)
            self._loop.add(self._pods.values())
        self._loop.placer.engines, deadline = engines, anyio.current_time() + _LEASE_S
        while batch := await self._loop.advance():
            self._placed |= {attempt.placement.pod.uid: attempt.placement for attempt in batch.attempts}
            if not batch.nominated and anyio.current_time() >= deadline:
                return
        self.done = True

    def _repeat(self, store: SnapshotStore) -> None:
        for obj in self._others:
            if not (isinstance(obj, UNCHANGEABLE) and store.get(type(obj), obj.key)):
                store.put(obj)
        for record in filter(None, map(store.placement, self._preempted)):
            evict(store, record.pod)
        for placement in self._placed.values():
            store.place(placement)

    def _hear(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if decision.node_name:
                self._refused.pop(decision.pod.metadata.uid, None)
            else:
                self._refused[decision.pod.metadata.uid] = decision.message
            for victim in decision.victims:
                uid = victim.metadata.uid
                self._preempted[uid] = Preempted(victim.key, victim.spec.node_name, decision.pod.key)
                self._placed.pop(uid, None)
