"""What the evictor writes to a victim: its mark, and its deletion."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
import structlog

from hostler.actors.informer import Informer
from hostler.actors.messages import Barrier, Mailboxes
from hostler.cluster.errors import ClusterError, Conflict, NotFound, Unavailable
from hostler.cluster.protocol import Cluster, Notice
from hostler.objects import Pod
from hostler.scheduling.outcomes import Rejection
from hostler.scheduling.victim_marks import SPARED, mark
from hostler.snapshot.placement import is_marked
from hostler.snapshot.pod_info import PodInfo

_log = structlog.get_logger()

_WATCH_S = 30.0
_FINISHING_PAUSES_S = (1, 2, 4, 8, 15, 30, 60)
"""Between tries to delete the rest of a gang."""

_Deletion = tuple[Pod, Notice | None]


class VictimWrites:
    def __init__(self, cluster: Cluster, mail: Mailboxes, informer: Informer) -> None:
        self._cluster, self._mail, self._informer = cluster, mail, informer

    async def until_mark_is_seen(self, victim: PodInfo) -> None:
        """Else a later preemption could count it as staying, and take one more than its gang can spare."""

        def is_done(pod: Pod | None) -> bool:
            return pod is None or pod.metadata.uid != victim.uid or pod.finished or is_marked(pod)

        with anyio.move_on_after(_WATCH_S) as waiting:
            await self._informer.until(Pod, victim.key, is_done)
        if waiting.cancelled_caught:
            raise Unavailable(f"the watch has not shown that {victim.key} is marked")
        await self._mail.modeler.ask(Barrier)

    @asynccontextmanager
    async def unmarking_on_failure(self, members: Sequence[PodInfo]) -> AsyncIterator[None]:
        """A marked member does not count toward its gang, so one that stays must lose its mark."""
        try:
            yield
        except Exception:
            for victim in members:
                with suppress(ClusterError):
                    await self._cluster.set_pod_condition(victim.pod, SPARED)
            raise

    async def finish(self, members: list[_Deletion]) -> None:
        for pause_s in _FINISHING_PAUSES_S:
            if not (members := await self.delete_each(members)):
                return
            await anyio.sleep(pause_s)
        for pod, _ in await self.delete_each(members):
            _log.warning("a member of an evicted gang could not be deleted", pod=pod.key)

    async def delete_each(self, members: list[_Deletion]) -> list[_Deletion]:
        """Returns those that failed."""
        failed = []
        for member in members:
            try:
                await self.delete(*member)
            except ClusterError:
                failed.append(member)
        return failed

    async def delete(self, victim: Pod, notice: Notice | None) -> None:
        with suppress(NotFound, Conflict):
            await self._cluster.delete(Pod, victim.key, uid=victim.metadata.uid)
            if notice:
                self._cluster.notify(notice)

    async def mark(self, victim: PodInfo, rejection: Rejection, first_of_gang: PodInfo | None) -> None:
        pod, decision = rejection.pod, rejection.decision
        is_plain = victim.priority < pod.priority and victim.spec.node_name in (
            "",
            decision.nominated_node_name,
        )
        condition = mark(decision.profile, None if is_plain else pod, first_of_gang)
        await self._cluster.set_pod_condition(victim.pod, condition)


def notice_of(victim: PodInfo, rejection: Rejection) -> Notice:
    decision = rejection.decision
    note = f"Preempted by pod {rejection.pod.uid} on node {decision.nominated_node_name}"
    return Notice(victim.pod, "Normal", "Preempted", "Preempting", note, decision.profile, decision.pod)
