"""What a StatefulSet does next. No I/O.

A pod is healthy when it is Running and Ready, has been for ``minReadySeconds``, and is not terminating.
An ordered set takes one step at a time, and the pod of that step blocks it until gone or healthy.
With nothing blocking it, the set creates its lowest missing replica; else deletes its highest surplus
one; else deletes its highest outdated one, which the first rule then brings back. A Parallel set
creates and deletes all at once, but is updated one pod at a time too.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from hostler.controllers.stateful_sets.baseline import Baseline, revision_label
from hostler.manifests.stateful_sets import revision_of
from hostler.objects import Pod, StatefulSet


@dataclass(frozen=True)
class Steps:
    """The ordinals to create and to delete, and the one that blocks the set once that is done."""

    create: tuple[int, ...] = ()
    delete: tuple[int, ...] = ()
    blocker: int | None = None


class Rollout:
    """One look at a set. `pods` go by rising ordinal, and `healthy` holds ordinals."""

    def __init__(
        self, stateful_set: StatefulSet, baseline: Baseline, pods: Mapping[int, Pod], healthy: Collection[int]
    ) -> None:
        self._spec = spec = stateful_set.spec
        self._baseline, self._pods, self._healthy = baseline, pods, healthy
        self.revision = revision_of(stateful_set)
        self._latest = baseline.labels if self.revision == baseline.revision else {self.revision}
        self._rolling = spec.update_strategy.type != "OnDelete"
        self._wanted = range(spec.ordinals.start, spec.ordinals.start + spec.replicas)

    @property
    def complete(self) -> bool:
        """Whether every pod is healthy and has the latest template."""
        return len(self._pods) == len(self._wanted) and all(
            ordinal in self._healthy and revision_label(pod) in self._latest
            for ordinal, pod in self._pods.items()
        )

    def is_held_back(self, ordinal: int) -> bool:
        """Whether a partition keeps this replica on the old template."""
        partition = self._spec.update_strategy.rolling_update.partition
        return self._rolling and ordinal < self._wanted.start + partition

    def missing(self) -> list[int]:
        return [ordinal for ordinal in self._wanted if ordinal not in self._pods]

    def steps(self, last_blocker: int | None) -> Steps:
        surplus = [ordinal for ordinal in sorted(self._pods, reverse=True) if ordinal not in self._wanted]
        if self._spec.pod_management_policy == "Parallel":
            finished = [ordinal for ordinal, pod in self._pods.items() if pod.finished]
            doomed = dict.fromkeys((*surplus, *finished, *self._next_to_update()))
            return Steps(tuple(self.missing()), tuple(filter(self._is_staying, doomed)))
        unhealthy = [ordinal for ordinal in self._pods if ordinal not in self._healthy]
        if unhealthy:
            blocker = last_blocker if last_blocker is not None and last_blocker in unhealthy else unhealthy[0]
            return Steps(delete=(blocker,) if self._is_hopeless(blocker) else (), blocker=blocker)
        missing = next((ordinal for ordinal in self._wanted if ordinal not in self._pods), None)
        if missing is not None:
            return Steps(create=(missing,), blocker=missing)
        if unwanted := surplus or self._next_to_update():
            return Steps(delete=(unwanted[0],), blocker=unwanted[0])
        return Steps()

    def _is_staying(self, ordinal: int) -> bool:
        return not self._pods[ordinal].metadata.deletion_timestamp

    def _is_outdated(self, ordinal: int) -> bool:
        updatable = self._rolling and not self.is_held_back(ordinal)
        return updatable and revision_label(self._pods[ordinal]) not in self._latest

    def _next_to_update(self) -> list[int]:
        """The highest outdated replica, if all above it are healthy."""
        for ordinal in reversed(self._wanted):
            if ordinal in self._pods and self._is_outdated(ordinal):
                return [ordinal]
            if ordinal not in self._healthy:
                break
        return []

    def _is_hopeless(self, ordinal: int) -> bool:
        """Whether to delete a blocking pod rather than wait for it.

        An outdated pod goes if it never started or comes from a rollout that was given up. One that
        ran the old template gets its turn like the rest, as it may well recover.
        """
        pod = self._pods[ordinal]
        abandoned = pod.status.phase == "Pending" or revision_label(pod) not in self._baseline.labels
        stuck = abandoned and not pod.ready and self._is_outdated(ordinal)
        return self._is_staying(ordinal) and (pod.finished or ordinal not in self._wanted or stuck)
