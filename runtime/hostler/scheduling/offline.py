"""The scheduling loop without its actors: the same queue and placer, run by the caller on a store or a fork.

Nothing is reserved or bound, and time plays no part. A pod that fails waits for an event that could help it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from hostler.engine.engine import Engines
from hostler.framework.events import Change
from hostler.framework.settings import Settings
from hostler.scheduling.dispatching import dispatch
from hostler.scheduling.groups import Steer
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.placer import Batch, Placer
from hostler.scheduling.queue import SchedulingQueue
from hostler.scheduling.rules import QueueRules
from hostler.scheduling.updates import evict
from hostler.snapshot.pod_info import PodInfo

_SETTINGS = Settings()


class OfflineLoop:
    """`hear` is told every decision. With `raises`, a plugin's failure is raised, and is not one of those.

    `placer` may be given other engines between two turns. Only a loop that has all of the cluster's pending
    pods may let plugins `dispatch`, since they take its backlog for the whole.
    """

    def __init__(
        self,
        engines: Engines,
        hear: Callable[[Sequence[Decision]], None],
        *,
        raises: bool = True,
        preempt: bool = True,
        steer: Steer | None = None,
        dispatch: bool = False,
    ) -> None:
        self._hear = hear
        self.queue = SchedulingQueue(
            QueueRules(engines, raises=raises, dispatch=dispatch), _SETTINGS, hear, rounds=True
        )
        self.placer = Placer(engines, dry_run=True, raises=raises, preempt=preempt, steer=steer)

    def add(self, pods: Iterable[PodInfo]) -> None:
        """They take their turns in this order, unless the profile sorts them otherwise."""
        for pod in pods:
            self.queue.put(pod, 0)
        self.queue.admit(0, in_order=True)

    def notice(self, changes: Sequence[Change]) -> None:
        """The store has changed so."""
        self.queue.wake(0, changes, 0)

    async def take_turn(self) -> Batch | None:
        """Try the next pod or group. None once the round is over, as it is after a nomination."""
        batch = Batch()
        if backlog := self.queue.take_backlog(0):
            self.queue.take_back(await dispatch(self.placer, backlog, batch, partial(_holds_objects, batch)))
        elif turns := self.queue.take(1):
            await self.placer.place(turns[0], batch)
        else:
            return None
        self.queue.finish(0, batch.events, (), 0)
        for attempt in (attempts := batch.attempts):
            self.queue.remove(attempt.placement.pod.uid)
        refusals = (rejection.decision for rejection in batch.rejections())
        self._hear([*(attempt.decision() for attempt in attempts), *refusals])
        return batch

    async def show_backlogs(self) -> None:
        """Let the dispatching plugins see who waits, and have nobody tried."""
        while backlog := self.queue.take_backlog(0):
            only_shown = replace(backlog, ready=frozenset(), backing_off=backlog.waiting)
            await dispatch(self.placer, only_shown, Batch(), lambda: False)

    async def advance(self) -> Batch | None:
        """Take a turn, in a new round if need be. Victims leave at once. None when no pod can be tried."""
        batch = await self.take_turn() or (await self.take_turn() if self.queue.admit(0) else None)
        for victim in batch.victims() if batch else ():
            self.notice(evict(self.placer.engines.first.store, victim))
        return batch


def _holds_objects(batch: Batch) -> bool:
    """The world's controllers must answer a claim on a volume before the next pod is tried."""
    return bool(batch.runs and batch.runs[-1].attempts[-1].placement.held)
