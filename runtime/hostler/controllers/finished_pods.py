"""The collection of finished pods."""

from collections import OrderedDict
from contextlib import suppress

from hostler.cluster.errors import Conflict, NotFound
from hostler.controllers.loop import ControlLoop, Time
from hostler.objects import Pod

MAX_FINISHED_PODS = 12_500


class FinishedPods:
    """In real time, the oldest are deleted once there are more than kube-controller-manager keeps."""

    def __init__(self, loop: ControlLoop) -> None:
        self._cluster, self._pods = loop.cluster, OrderedDict[str, Pod]()
        self._queue = loop.queue(self._collect)
        if loop.time is Time.REAL:
            loop.follow(Pod, self._observe)

    def _observe(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and new.finished:
            self._pods[new.key] = new
            if len(self._pods) > MAX_FINISHED_PODS:
                self._queue.mark("pods")
        elif old is not None and old.finished:
            self._pods.pop(old.key, None)

    async def _collect(self, _: str) -> None:
        while len(self._pods) > MAX_FINISHED_PODS:
            key, pod = self._pods.popitem(last=False)
            with suppress(NotFound, Conflict):
                await self._cluster.delete(Pod, key, uid=pod.metadata.uid)
