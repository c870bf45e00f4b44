"""The cycle: take a batch, borrow the snapshot, place each pod, return the snapshot, and then report.

A batch also ends at a pod about which plugins can be asked ahead. They are, once the snapshot is returned.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NoReturn

import anyio

from hostler.actors.messages import Assume, Mailboxes, Publish, Take, Tried
from hostler.actors.snapshot import lease
from hostler.engine.ahead import Lookahead
from hostler.framework.settings import Settings
from hostler.scheduling.placer import Batch, Placer
from hostler.scheduling.rules import Group
from hostler.snapshot.pod_info import PodInfo

_COSTLY_S = 0.5


async def run_cycle(placer: Placer, settings: Settings, mail: Mailboxes, publish: Publish) -> NoReturn:
    limit, ahead = settings.batch_size, Lookahead()
    while True:
        waiting: list[PodInfo | Group] = await mail.queue.ask(partial(Take, limit))
        batch = Batch()
        async with lease(mail, is_query=False) as generation:
            tried = await _place(placer, waiting, batch, ahead, anyio.current_time() + settings.batch_time_s)
        untried = list(_pods_of(waiting[tried:]))
        ahead.forget(_pods_of(waiting[:tried]))
        # Handing pods back costs time, so ask for little more than the last batch got through.
        limit = min(settings.batch_size, tried + tried // 8 + 1 if untried and not ahead else 2 * limit)

        await mail.queue.send(Tried(generation, batch.events, untried, batch.costs_s))
        if batch.attempts:
            await mail.modeler.send(Assume(batch.attempts))
        if rejections := batch.rejections():
            publish([rejection.decision for rejection in rejections])
        if batch.nominated:
            await mail.evictor.send([rejection for rejection in rejections if rejection.nominated_anew])
        if ahead:
            await ahead.ask()


async def _place(
    placer: Placer, waiting: list[PodInfo | Group], batch: Batch, ahead: Lookahead, deadline: float
) -> int:
    """Returns how many were tried. A nomination ends the batch, so that its evictions start at once."""
    engines, now = placer.engines, anyio.current_time()
    for tried, unit in enumerate(waiting, 1):
        if engines.may_ask_ahead and await ahead.gather(
            engines, [*_pods_of([unit])], _pods_of(islice(waiting, tried, None))
        ):
            return tried - 1
        await placer.place(unit, batch)
        started, now = now, anyio.current_time()
        if now - started > _COSTLY_S:
            batch.costs_s |= {pod.uid: now - started for pod in _pods_of([unit])}
        if batch.nominated or now >= deadline:
            return tried
    return len(waiting)


def _pods_of(units: Iterable[PodInfo | Group]) -> Iterator[PodInfo]:
    return (pod for unit in units for pod in (unit.pods if isinstance(unit, Group) else [unit]))
