"""A copy of the cluster's objects that watches keep current, and that can be waited on."""

import threading
import time
from contextlib import suppress
from http.client import HTTPException

from tests.cluster.planners.documents import collection_path, uid_of

WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job")
WATCHED_KINDS = (*WORKLOAD_KINDS, "Pod", "PodDisruptionBudget", "ResourceQuota", "LimitRange")
_TIMEOUT_S = 90


class WatchCache:
    """Its threads end with the API server."""

    def __init__(self, plane):
        self._plane, self._changed = plane, threading.Condition()
        self._objects = {kind: {} for kind in WATCHED_KINDS}
        self._versions = {kind: _version(self._list(kind)) for kind in WATCHED_KINDS}
        for kind in WATCHED_KINDS:
            threading.Thread(target=self._follow, args=[kind], daemon=True).start()

    def objects(self, namespace):
        """A list for each kind."""
        with self._changed:
            return {
                kind: [obj for obj in held.values() if obj["metadata"]["namespace"] == namespace]
                for kind, held in self._objects.items()
            }

    def wait(self, namespace, outstanding):
        """The namespace's objects, once `outstanding(objects)` yields nothing more to wait for."""
        deadline = time.monotonic() + _TIMEOUT_S
        while True:
            with self._changed:
                seen, objects = dict(self._versions), self.objects(namespace)
            awaited = next(iter(outstanding(objects)), None)
            if awaited is None:
                return objects
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {_TIMEOUT_S} s in {namespace} for {awaited}")
            with self._changed:
                if self._versions == seen:
                    self._changed.wait(timeout=1)

    def catch_up(self, *kinds):
        """Wait until every object of these kinds is at least as new here as it now is on the server."""
        newest = {kind: max(map(_version, self._list(kind)["items"]), default=0) for kind in kinds}
        self.wait(
            None, lambda _: (f"the {kind} watch" for kind in kinds if self._versions[kind] < newest[kind])
        )

    def _list(self, kind):
        return self._plane.request("GET", collection_path(kind))

    def _follow(self, kind):
        with suppress(OSError, HTTPException):
            while True:
                for event in self._plane.watch(collection_path(kind), self._versions[kind]):
                    self._apply(kind, event["type"], event["object"])

    def _apply(self, kind, change, obj):
        if change == "ERROR":
            raise RuntimeError(f"the {kind} watch failed: {obj['message']}")
        with self._changed:
            if change == "DELETED":
                self._objects[kind].pop(uid_of(obj), None)
            else:
                self._objects[kind][uid_of(obj)] = obj
            self._versions[kind] = _version(obj)
            self._changed.notify_all()


def _version(obj):
    return int(obj["metadata"]["resourceVersion"])
