"""Looking into a running scheduler, without changing what it does."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
import msgspec

from hostler.actors.binder import Binder
from hostler.actors.informer import Informer
from hostler.actors.messages import Barrier, Mailboxes, run_on
from hostler.actors.snapshot import SnapshotActor, lease
from hostler.cluster.follow import Transition
from hostler.cluster.protocol import K
from hostler.engine.engine import Engines
from hostler.engine.meters import PluginStatistics
from hostler.framework.backlog import QueueUse
from hostler.objects import Object
from hostler.scheduling.modeler import Modeler
from hostler.scheduling.placer import Placer
from hostler.scheduling.queue import SchedulingQueue
from hostler.scheduling.waiting import QueueStatistics, Traffic, Waiting


class Statistics(msgspec.Struct, frozen=True):
    """`foreign_pods` wait for other schedulers. `lease_age_s` is how long the snapshot has been on loan.

    `plugins` has calls, time and errors by plugin and extension point, over all profiles and reloads.
    `kubernetes_version` is the release that it decides as.
    """

    queue: QueueStatistics
    nodes: int
    placed_pods: int
    assumed_pods: int
    foreign_pods: int
    bindings_in_flight: int
    mailbox_depths: dict[str, int]
    messages_received: dict[str, int]
    lease_age_s: float
    cache_hits: int
    cache_misses: int
    plugins: list[PluginStatistics] = []
    kubernetes_version: str = ""


@dataclass(frozen=True)
class Inspection:
    """For Hostler's own service; unlike `Scheduler`, it may change between versions.

    What is not async reads without a message, so that it still answers when an actor is stuck.
    """

    _mail: Mailboxes
    _informer: Informer
    _queue: SchedulingQueue
    _modeler: Modeler
    _snapshot: SnapshotActor
    _placer: Placer
    _binder: Binder
    _queue_use: dict[str, list[QueueUse]] = field(default_factory=dict)

    @asynccontextmanager
    async def query(self) -> AsyncIterator[Engines]:
        """The engines over a fork of the snapshot, which has all that the informer has passed on.

        Scheduling waits meanwhile, so be brief.
        """
        await self._mail.modeler.ask(Barrier)
        async with lease(self._mail, is_query=True):
            yield self._placer.engines

    async def waiting(self) -> list[Waiting]:
        """The queue's pods, in the order of their arrival."""
        return await run_on(self._mail.queue, SchedulingQueue.pods)

    def known(self, kind: type[K]) -> Mapping[str, K]:
        """The objects of a followed kind by key, as the cluster last showed them."""
        return self._informer.known(kind)

    def follows(self, kind: type[Object]) -> bool:
        return self._informer.follows(kind)

    def listen(self, listener: Callable[[Sequence[Transition[Object]]], None]) -> None:
        """The one listener hears of each change in the same step in which `known` shows it."""
        self._informer.listener = listener

    def follow_finished_pods(self) -> anyio.Event:
        """From now on, know and tell of finished pods too. The event is set once all are known."""
        return self._informer.follow_finished_pods()

    @property
    def traffic(self) -> Traffic:
        return self._queue.traffic

    def queue_use(self) -> Mapping[str, list[QueueUse]]:
        """By profile. While the snapshot is on loan, and so in flux, it is as it was last read."""
        if self._snapshot.lent_since is None:
            self._queue_use.clear()
            self._queue_use.update({each.profile.name: each.queue_use() for each in self._placer.engines})
        return self._queue_use

    def statistics(self) -> Statistics:
        mailboxes, lent_since, engines = self._mail.by_name(), self._snapshot.lent_since, self._placer.engines
        return Statistics(
            queue=self._queue.statistics(),
            nodes=len(engines.first.store.nodes),
            placed_pods=len(engines.first.store.placements),
            assumed_pods=self._modeler.assumed_count,
            foreign_pods=len(self._informer.foreign),
            bindings_in_flight=self._binder.in_flight,
            mailbox_depths={name: mailbox.depth for name, mailbox in mailboxes.items()},
            messages_received={name: mailbox.received for name, mailbox in mailboxes.items()},
            lease_age_s=0.0 if lent_since is None else anyio.current_time() - lent_since,
            cache_hits=sum(engine.filtering.hits for engine in engines),
            cache_misses=sum(engine.filtering.misses for engine in engines),
            plugins=engines.first.driver.meters.statistics(),
            kubernetes_version=engines.first.features.version,
        )
