"""One stand-in for the kubelets of all nodes: pods start, become ready, finish and stop."""

import math
from contextlib import suppress

import structlog

from hostler.cluster.errors import Conflict, NotFound
from hostler.cluster.follow import Transition
from hostler.controllers.loop import ControlLoop
from hostler.objects import Condition, Pod

_log = structlog.get_logger()

LIFETIME_ANNOTATION = "hostler/lifetime-seconds"
READY_ANNOTATION = "hostler/ready"


class Kubelet:
    """It leaves alone the pods of a dump that a real kubelet was starting or stopping."""

    def __init__(self, loop: ControlLoop, *, start_delay_s: float, stop_delay_s: float, finish: bool) -> None:
        self._loop, self._cluster = loop, loop.cluster
        self._start_delay_s, self._stop_delay_s, self._finish = start_delay_s, stop_delay_s, finish
        self._pods = loop.follow(Pod, self._observe)
        self._starts, self._probes = loop.agenda(self._start), loop.agenda(self._probe)
        self._ends, self._stops = loop.agenda(self._end), loop.agenda(self._stop)

    def _observe(self, transitions: list[Transition[Pod]]) -> None:
        for old, new in transitions:
            if new is None:
                assert old is not None
                for agenda in (self._starts, self._ends, self._stops):
                    agenda.cancel_timer(old.key)
            elif not new.spec.node_name:
                continue
            elif new.metadata.deletion_timestamp:
                if self._loop.listed and not (old and old.metadata.deletion_timestamp):
                    self._stops.mark_after(new.key, self._stop_delay_s)
            elif new.status.phase == "Pending":
                if not (new.status.start_time or (old and old.spec.node_name)):
                    self._starts.mark_after(new.key, self._start_delay_s)
            elif new.status.phase == "Running" and (_is_annotated(new) or _is_annotated(old)):
                self._observe_running(old if old and old.status.phase == "Running" else None, new)

    def _observe_running(self, running_before: Pod | None, pod: Pod) -> None:
        if _passes_probe(pod) != (running_before is None or _passes_probe(running_before)):
            self._probes.mark(pod.key)
        if self._finish and running_before is None and LIFETIME_ANNOTATION in pod.metadata.annotations:
            if (lifetime_s := _seconds(pod.metadata.annotations[LIFETIME_ANNOTATION])) is None:
                _log.warning("not a number of seconds", pod=pod.key, annotation=LIFETIME_ANNOTATION)
            else:
                self._ends.mark_after(pod.key, lifetime_s)

    async def _start(self, key: str) -> None:
        if (pod := self._pods.get(key)) and not pod.metadata.deletion_timestamp:
            scheduled = pod.status.condition("PodScheduled")
            now = scheduled.last_transition_time if scheduled else pod.metadata.creation_timestamp
            await self._set_status(pod, phase="Running", startTime=now)
            await self._probe(key)

    async def _probe(self, key: str) -> None:
        if pod := self._pods.get(key):
            await self._set_ready(pod, _passes_probe(pod))

    async def _end(self, key: str) -> None:
        if pod := self._pods.get(key):
            await self._set_status(pod, phase="Succeeded")
            await self._set_ready(pod, False)

    async def _stop(self, key: str) -> None:
        if pod := self._pods.get(key):
            with suppress(NotFound, Conflict):
                await self._cluster.delete(Pod, key, uid=pod.metadata.uid, grace_period_s=0)

    async def _set_status(self, pod: Pod, **status: str) -> None:
        changes = {"metadata": {"uid": pod.metadata.uid}, "status": status}
        with suppress(NotFound, Conflict):
            await self._cluster.patch(Pod, pod.key, changes, status=True)

    async def _set_ready(self, pod: Pod, ready: bool) -> None:
        with suppress(NotFound, Conflict):
            await self._cluster.set_pod_condition(pod, Condition("Ready", str(ready)))


def _is_annotated(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.metadata.annotations)


def _passes_probe(pod: Pod) -> bool:
    return pod.metadata.annotations.get(READY_ANNOTATION) != "false"


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    return None
