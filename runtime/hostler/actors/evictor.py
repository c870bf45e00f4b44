"""The evictor: it deletes the victims of preemption, so that the cycle need not wait for that.

The nomination is written first, so that the next leader finds it beside the victims. Before each write the
snapshot is asked whether the nomination still stands. It ends when its pod is placed or goes, when its node
stops suiting it, and when a more urgent pod claims the room.

A gang that goes whole is different. All its members are marked first. Once one is deleted, so are the rest,
whatever becomes of the nomination, and by the next leader if need be.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial

import anyio
import structlog

from hostler.actors.binder import Binder
from hostler.actors.informer import Informer
from hostler.actors.messages import Mailboxes
from hostler.actors.reporter import Reporter
from hostler.actors.snapshot import SnapshotActor
from hostler.actors.victim_writes import VictimWrites, notice_of
from hostler.cluster.errors import ClusterError, Conflict, NotFound, OutcomeUnknown, Refused, Unavailable
from hostler.cluster.protocol import Cluster
from hostler.cluster.shares import Shares
from hostler.objects import Pod
from hostler.objects.gang_membership import gang_of
from hostler.scheduling.nominations import is_still_on, stands
from hostler.scheduling.outcomes import Rejection
from hostler.scheduling.updates import Released
from hostler.scheduling.victim_marks import left_behind
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore

_log = structlog.get_logger()

_MAX_PREEMPTIONS = 8
"""At once, for the victims of one namespace. That leaves it connections for other writes."""
_RETRIES, _RETRY_S = 4, 1.0


class _NotNeeded(Exception):
    """A pod is no longer pending, or no longer nominated."""


class Evictor:
    """A preemption is the nomination of one pod, or those of one group, whose members wait for each other's
    victims. If an eviction fails, or one of the nominations ends, all of them are released.

    A stalled cluster could pile up preemptions without end, so one also fails if more wait than pods exist.
    """

    def __init__(
        self,
        cluster: Cluster,
        mail: Mailboxes,
        binder: Binder,
        informer: Informer,
        snapshot: SnapshotActor,
        reporter: Reporter,
    ) -> None:
        self._informer, self._snapshot, self._reporter = informer, snapshot, reporter
        self._cluster, self._mail, self._binder = cluster, mail, binder
        self._victims = VictimWrites(cluster, mail, informer)
        self._shares = Shares(_MAX_PREEMPTIONS)

    async def run(self) -> None:
        async with anyio.create_task_group() as self._tasks:
            while True:
                self._tasks.start_soon(self._in_order, await self._mail.evictor.receive())

    async def take_over(self) -> None:
        """Finish evicting the gangs that the last leader began on."""
        await self._victims.finish([(pod, None) for pod in left_behind(self._informer.known(Pod).values())])

    async def _in_order(self, preemptions: list[list[Rejection]]) -> None:
        for nominated in preemptions:
            await self._make_room(nominated)

    async def _make_room(self, nominated: list[Rejection]) -> None:
        victims = (victim for rejection in nominated for victim in rejection.victims)
        share = self._shares.of(next(victims, nominated[0].pod).namespace)
        try:
            if share.statistics().tasks_waiting > len(self._informer.known(Pod)):
                raise Unavailable("too many evictions are waiting for the cluster")
            async with share:
                for rejection in nominated:
                    await self._check_pending(rejection.pod)
                    with suppress(Refused):  # as by a webhook, which must not keep the pod from its room
                        await _until_answered(partial(self._reporter.write_now, rejection.pod.uid))
                # Members above a gang's minimum go first, in case a later one takes the rest of that gang.
                for rejection in nominated:
                    in_units = {victim.uid for unit in rejection.units for victim in unit}
                    for victim in rejection.victims:
                        if victim.uid not in in_units:
                            await _until_answered(partial(self._evict, victim, rejection, nominated))
                for rejection in nominated:
                    for unit in rejection.units:
                        await self._evict_whole(unit, rejection, nominated)
                return
        except (NotFound, _NotNeeded):
            pass
        except ClusterError as error:
            _log.warning("preemption failed", pod=nominated[0].pod.key, error=str(error))
        await self._mail.snapshot.send([Released(each.pod.uid, each.decision.sequence) for each in nominated])

    async def _check_pending(self, pod: PodInfo) -> None:
        current = await self._cluster.get(Pod, pod.key)
        has_gone = current.metadata.uid != pod.uid or current.metadata.deletion_timestamp or current.finished
        if has_gone or current.spec.node_name or pod.uid in self._informer.foreign:
            raise _NotNeeded

    async def _is_needed(self, victim: PodInfo, rejection: Rejection, nominated: list[Rejection]) -> bool:
        """Whether this victim must go. Raises `_NotNeeded` if none must."""

        node_name = rejection.decision.victims[rejection.victims.index(victim)].spec.node_name

        def look(store: SnapshotStore) -> bool:
            if not all(stands(store, each.pod.uid, each.decision.sequence) for each in nominated):
                raise _NotNeeded
            if victim.terminating and store.features.has("PreemptionSkipsTerminatingVictims"):
                return False
            return is_still_on(store, victim, node_name)

        return await self._snapshot.read(look)

    async def _evict(self, victim: PodInfo, rejection: Rejection, nominated: list[Rejection]) -> None:
        if not await self._is_needed(victim, rejection, nominated):
            return
        if self._binder.preempt(victim, f"preempted by pod {rejection.pod.key}"):
            return
        in_gang = gang_of(victim.pod) is not None
        async with self._victims.unmarking_on_failure([victim]) if in_gang else nullcontext():
            with suppress(NotFound, Conflict):
                await self._victims.mark(victim, rejection, None)
                if in_gang:
                    await self._victims.until_mark_is_seen(victim)
                if await self._is_needed(victim, rejection, nominated):
                    await self._victims.delete(victim.pod, notice_of(victim, rejection))

    async def _evict_whole(
        self, unit: Sequence[PodInfo], rejection: Rejection, nominated: list[Rejection]
    ) -> None:
        members = [victim for victim in unit if await self._is_needed(victim, rejection, nominated)]
        marked: list[PodInfo] = []
        async with self._victims.unmarking_on_failure(marked):
            for victim in members:
                with suppress(NotFound, Conflict):
                    await _until_answered(partial(self._victims.mark, victim, rejection, members[0]))
                    marked.append(victim)
            if not marked:
                return
            await self._is_needed(marked[0], rejection, nominated)
            with suppress(OutcomeUnknown):  # then it may have gone, and so all must
                await self._victims.delete(marked[0].pod, notice_of(marked[0], rejection))
                del marked[0]
        rest = (
            each for each in marked if not self._binder.preempt(each, f"preempted by pod {rejection.pod.key}")
        )
        if failed := await self._victims.delete_each(
            [(each.pod, notice_of(each, rejection)) for each in rest]
        ):
            self._tasks.start_soon(self._victims.finish, failed)
            raise Unavailable(f"{failed[0][0].key} could not be deleted")


async def _until_answered(write: Callable[[], Awaitable[None]]) -> None:
    """To start over after a write that may have landed could cost a second victim."""
    for _ in range(_RETRIES):
        with suppress(OutcomeUnknown):
            return await write()
        await anyio.sleep(_RETRY_S)
    return await write()
