"""The evictor: it deletes the victims of preemption, so that the cycle need not wait for that."""

from collections.abc import Callable, Mapping, Sized
from contextlib import suppress

import anyio
import structlog

from hostler.actors.messages import Mailboxes
from hostler.cluster.errors import ClusterError, Conflict, NotFound, Unavailable
from hostler.cluster.protocol import Cluster, Notice
from hostler.framework.handle import WaitingPod
from hostler.objects import Condition, Pod
from hostler.scheduling.outcomes import Rejection
from hostler.scheduling.updates import Released
from hostler.snapshot.pod_info import PodInfo

_log = structlog.get_logger()

_MAX_PREEMPTIONS = 16


class Evictor:
    """A message has the nomination of one pod, or those of one group, whose members wait for each other's
    victims. If an eviction fails, or a pod is no longer pending, all of them are released.

    A stalled cluster could pile up preemptions without end, so one also fails if more wait than pods exist.
    """

    def __init__(
        self,
        cluster: Cluster,
        mail: Mailboxes,
        waiting_pods: Mapping[str, WaitingPod],
        known_pods: Callable[[], Sized],
    ) -> None:
        self._known_pods = known_pods
        self._cluster, self._mail, self._waiting_pods = cluster, mail, waiting_pods
        self._limit = anyio.CapacityLimiter(_MAX_PREEMPTIONS)

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                tasks.start_soon(self._make_room, await self._mail.evictor.receive())

    async def _make_room(self, nominated: list[Rejection]) -> None:
        try:
            if self._limit.statistics().tasks_waiting > len(self._known_pods()):
                raise Unavailable("too many evictions are waiting for the cluster")
            async with self._limit:
                if all([await self._is_pending(each.pod) for each in nominated]):
                    for rejection in nominated:
                        for victim in rejection.victims:
                            await self._evict(victim, rejection)
                    return
        except NotFound:
            pass
        except ClusterError as error:
            _log.warning("preemption failed", pod=nominated[0].pod.key, error=str(error))
        await self._mail.snapshot.send([Released(each.pod.uid, each.decision.sequence) for each in nominated])

    async def _is_pending(self, pod: PodInfo) -> bool:
        current = await self._cluster.get(Pod, pod.key)
        return current.metadata.uid == pod.uid and not current.spec.node_name

    async def _evict(self, victim: PodInfo, rejection: Rejection) -> None:
        decision = rejection.decision
        if waiting := self._waiting_pods.get(victim.uid):
            waiting.reject(f"preempted by pod {rejection.pod.key}")
            return
        reason = f"{decision.profile}: preempting to accommodate a higher priority pod"
        with suppress(NotFound, Conflict):
            await self._cluster.set_pod_condition(
                victim.pod, Condition("DisruptionTarget", "True", "PreemptionByScheduler", reason)
            )
            await self._cluster.delete(Pod, victim.key, uid=victim.uid)
            note = f"Preempted by pod {rejection.pod.uid} on node {decision.nominated_node_name}"
            self._cluster.notify(
                Notice(victim.pod, "Normal", "Preempted", "Preempting", note, decision.profile, decision.pod)
            )
