"""A scheduler that reads and writes an embedded cluster directly, and so can be forked along with it."""

from collections.abc import Awaitable, Callable, Sequence

import anyio.lowlevel

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.embedded.storage import Journal
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.framework.events import Change, Event
from hostler.framework.plugin import ROW
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.manifests.quotas import OverQuota
from hostler.objects import Condition, Object, Pod
from hostler.scheduling.offline import OfflineLoop
from hostler.scheduling.outcomes import Attempt, Decision, Rejection
from hostler.scheduling.premises import CORDON
from hostler.scheduling.updates import Gone, Updates, Watched
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore

_PREEMPTED = Condition("DisruptionTarget", "True", "PreemptionByScheduler")
_TURNS_PER_PAUSE = 128


class DirectScheduler:
    """It takes every pending pod. Plugins run as in any dry run, and what a pod holds is written for them.

    A planner may try things on a fork of `store`, if it reverts that before the cluster next changes.
    """

    def __init__(
        self,
        cluster: EmbeddedCluster,
        profiles: Sequence[Profile],
        settings: Settings,
        hear: Callable[[Sequence[Decision]], None],
    ) -> None:
        self._cluster, self._journal, self._updates, self._turn_count = cluster, Journal(), Updates(), 0
        self.store = SnapshotStore(cluster.objects())
        self.engines = Engines(profiles, self.store, AsyncDriver(), settings, clock=cluster.clock)
        cluster.storage.features = self.engines.first.features
        self.loop, self._hear = OfflineLoop(self.engines, hear, dispatch=True), hear
        self.pending: dict[str, PodInfo] = {}
        """By UID."""
        self._not_confined: set[str] = set()
        self._tried: list[set[str]] = []  # for each open fork
        for pod in cluster.objects(Pod):
            if not pod.spec.node_name:
                self._queue(None, pod)
                if (name := pod.status.nominated_node_name) and (info := self.pending.get(pod.metadata.uid)):
                    self.store.place(Placement(info, name, nominated=True))
        cluster.storage.journals.append(self._journal)

    async def settle(self, between_rounds: Callable[[], Awaitable[bool]]) -> None:
        """As `Scheduler.settle`."""
        while True:
            await between_rounds()
            self.catch_up()
            if not self.pending or not self.loop.queue.admit(0):
                return
            while batch := await self.loop.take_turn():
                for attempt in (attempts := batch.attempts):
                    await self._bind(attempt)
                for victim in batch.victims():
                    await self._cluster.disrupt(victim.pod, _PREEMPTED)
                for rejection in batch.rejections():
                    if self._tried:
                        self._tried[-1].add(rejection.pod.uid)
                    if not self._is_confined(rejection):
                        self._not_confined.add(rejection.pod.uid)
                if any(attempt.placement.held for attempt in attempts):
                    await between_rounds()  # so that the next pod sees what these volumes have used up
                    self.catch_up()
                self._turn_count += 1
                if self._turn_count % _TURNS_PER_PAUSE == 0:
                    await anyio.lowlevel.checkpoint()

    async def _bind(self, attempt: Attempt) -> None:
        placement = attempt.placement
        if placement.held:
            try:
                self._cluster.add(placement.held)
            except OverQuota as error:  # As with the actors in rounds, a failed binding has no retry.
                self.store.release(placement.pod.uid)
                self._hear([attempt.decision(str(error))])
                return
        await self._cluster.bind(placement.pod.pod, placement.node_name)

    def catch_up(self) -> None:
        """Bring the store and the queue up to date with the cluster."""
        unread, store, updates = self._journal.unread, self.store, self._updates
        while unread:
            old, new = unread.popleft()
            obj: Object = new or old  # type: ignore[assignment]
            if type(obj) is not Pod:
                updates.extend([Watched(obj, new is None)])
                continue
            uid, known = obj.metadata.uid, self.pending.get(obj.metadata.uid)
            self._queue(old, new)
            if new is None or new.finished:
                updates.extend([Gone(uid, new)])
            elif new.spec.node_name:
                known = known or (record.pod if (record := store.placement(uid)) else None)
                updates.extend([Placement(known.updated(new) if known else PodInfo(new), new.spec.node_name)])
        if updates:
            changes = (applied := updates.apply(store, len(updates))).changes
            self.loop.queue.retry(applied.displaced, 0)
            self.loop.notice(useful := [change for change in changes if not _frees_cordoned_room(change)])
            if len(useful) < len(changes):
                self.loop.queue.retry(self._not_confined, 0)

    def _is_confined(self, rejection: Rejection) -> bool:
        """Whether a pod that leaves a cordoned node cannot help this one. A drain would else retry it at each
        step."""
        plugins = self.engines.of(rejection.pod).plans.plugins
        reaches = (plugins[name].depends if name in plugins else None for name in rejection.decision.plugins)
        is_local = all(depends and (depends.reach == ROW or not depends.pods) for depends in reaches)
        return is_local and "NodeUnschedulable" in plugins and CORDON.blocks(rejection.pod.spec.tolerations)

    def _queue(self, old: Pod | None, new: Pod | None, turn: int = -1) -> None:
        if new is not None and not (new.spec.node_name or new.finished or new.metadata.deletion_timestamp):
            info = self.pending[new.metadata.uid] = PodInfo(new)
            self.loop.queue.put(info, 0, turn)
        elif old is not None and self.pending.pop(old.metadata.uid, None) is not None:
            self.loop.queue.remove(old.metadata.uid)
            self._not_confined.discard(old.metadata.uid)

    def fork(self) -> None:
        self.catch_up()
        self.store.fork()
        if not self._tried:
            self.loop.queue.former_turns = {}
        self._tried.append(set())

    def commit(self) -> None:
        self.store.commit()
        tried = self._tried.pop()
        if self._tried:
            self._tried[-1] |= tried

    def revert(self) -> None:
        """Call it once the cluster is reverted. Pods that failed in the fork are filed by why, so they are
        tried again. Those that it placed get their turns back."""
        self.store.revert()
        turns = self.loop.queue.former_turns or {}
        while self._journal.unread:
            old, new = self._journal.unread.popleft()
            if isinstance(pod := new or old, Pod):
                self._queue(old, new, turns.get(pod.metadata.uid, -1))
        self.loop.queue.retry(self._tried.pop(), 0)
        self.loop.queue.admit(0, in_order=True)


def _frees_cordoned_room(change: Change) -> bool:
    return change.event is Event.POD_REMOVED and change.node is not None and change.node.spec.unschedulable
