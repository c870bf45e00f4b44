"""Where would these objects' pods go, on top of all that the cluster has now?

A fork ends with its lease, and a lease must be short. So a long trial takes several, and starts each by
repeating what it has done so far, which is much quicker than deciding it was.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

import anyio

from hostler.engine.engine import Engines
from hostler.objects import Object, Pod
from hostler.planning.simulate import Pending, Placed, Preempted
from hostler.scheduling.outcomes import Decision, Rejection
from hostler.scheduling.placer import Batch, Placer
from hostler.scheduling.rules import Group, QueueRules
from hostler.service.editing import UNCHANGEABLE
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore

_LEASE_S = 0.02


class DryRun:
    """Call `advance` with one fork after another until it is `done`.

    Pods go in the queue's order. Those that failed get another round as long as the last one placed any.
    """

    def __init__(self, objects: Sequence[Object]) -> None:
        pods = [
            obj for obj in objects if isinstance(obj, Pod) and not obj.spec.node_name and not obj.finished
        ]
        self._pods = {pod.metadata.uid: PodInfo(pod) for pod in pods}
        self._others = [obj for obj in objects if obj.metadata.uid not in self._pods]
        self._round: deque[PodInfo | Group] = deque()
        self._placed: dict[str, Placement] = {}
        self._refused: dict[str, str] = {}
        self._preempted: dict[str, Preempted] = {}
        self._placed_before_round = -1
        self.done = False

    def outcome(self) -> dict[str, object]:
        return {
            "placed": [Placed(each.pod.key, each.node_name) for each in self._placed.values()],
            "pending": [Pending(self._pods[uid].key, message) for uid, message in self._refused.items()],
            "preempted": list(self._preempted.values()),
        }

    async def advance(self, engines: Engines) -> None:
        self._repeat(engines.first.store)
        placer, deadline = Placer(engines, dry_run=True), anyio.current_time() + _LEASE_S
        while self._round or self._begin_round(QueueRules(engines)):
            await self._place(placer, self._round.popleft())
            if self._round and anyio.current_time() >= deadline:
                return
        self.done = True

    def _repeat(self, store: SnapshotStore) -> None:
        for obj in self._others:
            if not (isinstance(obj, UNCHANGEABLE) and store.get(type(obj), obj.key)):
                store.put(obj)
        for uid in self._preempted:
            store.release(uid)
        for placement in self._placed.values():
            store.place(placement)

    def _begin_round(self, rules: QueueRules) -> bool:
        if len(self._placed) == self._placed_before_round:
            return False
        self._placed_before_round = len(self._placed)
        admitted: list[tuple[Any, tuple[str, str, str] | None, PodInfo]] = []
        for uid, pod in self._pods.items():
            if uid not in self._placed and uid not in self._preempted:
                if isinstance(verdict := rules.admit(pod), Decision):
                    self._refused[uid] = verdict.message
                else:
                    admitted.append((*verdict, pod))
        groups: dict[tuple[str, str, str], Group] = {}
        for _, group, pod in sorted(admitted, key=lambda entry: entry[0]):
            if group is None:
                self._round.append(pod)
                continue
            if group not in groups:
                self._round.append(groups.setdefault(group, Group(group, [])))
            groups[group].pods.append(pod)
        return bool(self._round)

    async def _place(self, placer: Placer, unit: PodInfo | Group) -> None:
        """Victims leave at once, and their preemptor is the next to be tried."""
        batch, store = Batch(), placer.engines.first.store
        await (placer.place_group(unit, batch) if isinstance(unit, Group) else placer.place(unit, batch))
        for attempt in batch.attempts:
            self._placed[attempt.placement.pod.uid] = attempt.placement
            self._refused.pop(attempt.placement.pod.uid, None)
        rejections = [event for event in batch.events if isinstance(event, Rejection)]
        for rejection in rejections:
            pod, decision = rejection.pod, rejection.decision
            self._refused[pod.uid] = decision.message
            for victim in rejection.victims:
                self._preempted[victim.uid] = Preempted(victim.key, decision.nominated_node_name, pod.key)
                self._placed.pop(victim.uid, None)
                store.release(victim.uid)
        if any(rejection.victims for rejection in rejections):
            await self._place(placer, unit)
