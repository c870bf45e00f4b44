"""The reporter: it writes decisions back as conditions and events, in kube-scheduler's words.

Only each pod's latest condition waits to be written, so a slow cluster costs no more memory than its pods do.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import anyio
import structlog

from hostler.cluster.errors import ClusterError, Conflict, NotFound
from hostler.cluster.protocol import Cluster, Notice
from hostler.objects import Condition, Pod
from hostler.scheduling.outcomes import Decision

_log = structlog.get_logger()

_WRITERS = 4
_WRITES_PER_TURN = 128


class Reporter:
    def __init__(self, cluster: Cluster, known_pods: Callable[[], Mapping[str, Pod]]) -> None:
        self._cluster, self._known_pods = cluster, known_pods
        self._unwritten: dict[str, Decision] = {}
        self._news = anyio.Event()

    def hear(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            pod, profile = decision.pod, decision.profile
            if decision.node_name:
                self._unwritten.pop(pod.metadata.uid, None)
                note = f"Successfully assigned {pod.key} to {decision.node_name}"
                self._cluster.notify(Notice(pod, "Normal", "Scheduled", "Binding", note, profile))
            elif not decision.gated:
                self._cluster.notify(
                    Notice(pod, "Warning", "FailedScheduling", "Scheduling", decision.message, profile)
                )
                self._unwritten[pod.metadata.uid] = decision
                self._news.set()
        if self._unwritten and len(self._unwritten) > 2 * len(pods := self._known_pods()):
            present = {pod.metadata.uid for pod in pods.values()}
            self._unwritten = {uid: decision for uid, decision in self._unwritten.items() if uid in present}

    async def run(self) -> NoReturn:
        while True:
            await self._news.wait()
            self._news = anyio.Event()
            while self._unwritten:
                async with anyio.create_task_group() as writers:
                    for _ in range(min(_WRITERS, len(self._unwritten))):
                        writers.start_soon(self._write_some)

    async def _write_some(self) -> None:
        for _ in range(_WRITES_PER_TURN):
            if self._unwritten:
                await self._write(self._unwritten.pop(next(iter(self._unwritten))))

    async def _write(self, decision: Decision) -> None:
        pod, nominated = decision.pod, decision.nominated_node_name
        reason = "SchedulerError" if decision.error else "Unschedulable"
        if (known := self._known_pods().get(pod.key)) and known.spec.node_name:
            return  # it has been bound since, and must not be called unscheduled
        old = pod.status.condition("PodScheduled")
        says_the_same = old is not None and (old.reason, old.message) == (reason, decision.message)
        if says_the_same and pod.status.nominated_node_name == nominated:
            return
        new = Condition("PodScheduled", "False", reason, decision.message)
        try:
            await self._cluster.set_pod_condition(pod, new, nominated_node_name=nominated)
        except (NotFound, Conflict):
            pass
        except ClusterError as error:
            _log.warning("cannot write the PodScheduled condition", pod=pod.key, error=str(error))
