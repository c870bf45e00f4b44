"""The cycle: take a batch, borrow the snapshot, place each pod, return the snapshot, and then report.

A batch also ends at a pod about which plugins can be asked ahead. They are, once the snapshot is returned.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from time import perf_counter
from typing import NoReturn

import anyio

from hostler.actors.messages import Assume, Mailboxes, Publish, Take, Tried, run_on
from hostler.actors.snapshot import lease
from hostler.cluster.embedded.clock import virtual_clock
from hostler.engine.ahead import Lookahead
from hostler.framework.handle import Nomination
from hostler.framework.settings import Settings
from hostler.scheduling.backlog import Dispatch
from hostler.scheduling.dispatching import dispatch
from hostler.scheduling.outcomes import Rejection
from hostler.scheduling.placer import Batch, Placer
from hostler.scheduling.preemption_series import Foresight, preempt_in_series
from hostler.scheduling.rules import Group
from hostler.snapshot.pod_info import PodInfo

_COSTLY_S = 0.5
_MAX_SERIES = 128
_WORK_PER_START = 8


class Cycle:
    """In rounds, one that is given `foresight` makes many preemptions in each."""

    def __init__(self, placer: Placer, settings: Settings, mail: Mailboxes, publish: Publish) -> None:
        self._placer, self._settings, self._mail, self._publish = placer, settings, mail, publish
        self._ahead = Lookahead()
        self.foresight: Foresight | None = None

    async def run(self) -> NoReturn:
        mail, ahead, most = self._mail, self._ahead, self._settings.batch_size
        limit = most
        while True:
            waiting: list[PodInfo | Group] | Dispatch = await mail.queue.ask(partial(Take, limit))
            batch = Batch()
            if isinstance(waiting, Dispatch):
                await self._dispatch(waiting, batch)
            else:
                async with lease(mail, is_query=False) as generation:
                    tried = await self._place(waiting, batch)
                untried = list(_pods_of(waiting[tried:]))
                ahead.forget(_pods_of(waiting[:tried]))
                # Handing pods back costs time, so ask for little more than the last batch got through.
                limit = min(most, tried + tried // 8 + 1 if untried and not ahead else 2 * limit)
                await mail.queue.send(Tried(generation, batch.events, untried, batch.costs_s))
            series = await self._preempt_more(*batch.sure_nomination) if batch.sure_nomination else []
            if batch.runs:
                await mail.modeler.send(Assume(batch.runs))
            if rejections := batch.rejections():
                self._publish([rejection.decision for rejection in rejections + series])
            if batch.nominated:
                nominated = [rejection for rejection in rejections if rejection.nominated_anew]
                await mail.evictor.send([nominated, *([rejection] for rejection in series)])
            if series:
                limit = most
            if ahead:
                await ahead.ask()

    async def _place(self, waiting: list[PodInfo | Group], batch: Batch) -> int:
        """Returns how many were tried. A nomination ends the batch, so that its evictions start at once."""
        placer, engines = self._placer, self._placer.engines
        clock = anyio.current_time if virtual_clock() else perf_counter  # anyio's costs ten times as much
        now = clock()
        deadline = now + self._settings.batch_time_s
        for tried, unit in enumerate(waiting, 1):
            if engines.may_ask_ahead and await self._ahead.gather(
                engines, [*_pods_of([unit])], _pods_of(islice(waiting, tried, None))
            ):
                return tried - 1
            await placer.place(unit, batch)
            started, now = now, clock()
            if now - started > _COSTLY_S:
                batch.costs_s |= {pod.uid: now - started for pod in _pods_of([unit])}
            if batch.nominated or now >= deadline:
                return tried
        return len(waiting)

    async def _dispatch(self, backlog: Dispatch, batch: Batch) -> None:
        """Each batch has the plugin go through the backlog anew, so one that starts slowly lasts longer."""
        began, deadline = anyio.current_time(), 0.0

        def is_full() -> bool:
            nonlocal deadline
            now = anyio.current_time()
            deadline = deadline or now + max(
                self._settings.batch_time_s, min(_WORK_PER_START * (now - began), _COSTLY_S)
            )
            return now >= deadline

        async with lease(self._mail, is_query=False) as generation:
            dispatched = await dispatch(self._placer, backlog, batch, is_full)
        batch.sure_nomination = None
        await self._mail.queue.send(Tried(generation, batch.events, [], {}, dispatched))

    async def _preempt_more(self, pod: PodInfo, nomination: Nomination) -> list[Rejection]:
        """It takes a batch of its own, so that where a series ends does not depend on timing."""
        if self.foresight is None or not self.foresight(pod, nomination):
            return []
        peers = await run_on(self._mail.queue, lambda queue: queue.take_peers(pod, _MAX_SERIES))
        if not peers:
            return []
        batch = Batch()
        async with lease(self._mail, is_query=False) as generation:
            series = await preempt_in_series(self._placer.engines, pod, nomination, peers, self.foresight)
            self._placer.record(series, batch)
        await self._mail.queue.send(Tried(generation, batch.events, peers[len(series) :], {}))
        return batch.rejections()


def _pods_of(units: Iterable[PodInfo | Group]) -> Iterator[PodInfo]:
    return (pod for unit in units for pod in (unit.pods if isinstance(unit, Group) else [unit]))
