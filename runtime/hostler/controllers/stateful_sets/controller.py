"""The StatefulSet controller's reads and writes. `rollout` decides."""

from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from msgspec.structs import replace

from hostler.cluster.errors import Conflict, NotFound
from hostler.cluster.follow import Transition
from hostler.controllers.groups import PodGroups
from hostler.controllers.loop import ControlLoop
from hostler.controllers.pinning import waiting_for
from hostler.controllers.stateful_sets.baseline import Baseline
from hostler.controllers.stateful_sets.ownership import by_ordinal, owning
from hostler.controllers.stateful_sets.rollout import Rollout
from hostler.controllers.stateful_sets.status import write_replica_count
from hostler.manifests.stateful_sets import stateful_claims, stateful_pod
from hostler.objects import Object, Pod, StatefulSet, from_data


@dataclass
class _Progress:
    """What is remembered of a set. All of it can be found again after a restart."""

    baseline: Baseline
    rollout: Rollout | None = None
    blocker: Pod | None = None
    """The blocking pod as we last saw or wrote it, which may be ahead of the watch."""
    ordinals_seen: set[int] = field(default_factory=set)
    ready_since_s: dict[tuple[str, str], float] = field(default_factory=dict)


class StatefulSets:
    """With `offline`, ``minReadySeconds`` is ignored, and no baseline is written to the sets."""

    def __init__(self, loop: ControlLoop, *, offline: bool = False) -> None:
        self._cluster, self._offline = loop.cluster, offline
        self._groups: PodGroups | None = None
        self._progress: dict[str, _Progress] = {}
        self._sets = loop.follow(StatefulSet, self._observe_sets)
        self._pods = loop.follow(Pod, self._observe_pods)
        self._agenda = loop.agenda(self._reconcile)

    def blockers(self) -> dict[str, str]:
        """The key of each blocked set's blocking pod, by the key of the set."""
        return {key: each.blocker.key for key, each in sorted(self._progress.items()) if each.blocker}

    def waiting(self) -> dict[str, str]:
        """For each replica that is not made yet, the key of the pod that it waits on."""
        return {
            f"{key}-{ordinal}": blocker
            for key, blocker in self.blockers().items()
            if (rollout := self._progress[key].rollout)
            for ordinal in rollout.missing()
            if f"{key}-{ordinal}" != blocker
        }

    def _observe_sets(self, transitions: list[Transition[StatefulSet]]) -> None:
        for old, new in transitions:
            if new is not None:
                self._agenda.mark(new.key)
            elif old is not None:
                self._progress.pop(old.key, None)
            if old is None or new is None or old.spec.selector != new.spec.selector:
                self._groups = None
                if old is not None:
                    self._mark_all()  # Its pods may fall to another set.

    def _observe_pods(self, transitions: list[Transition[Pod]]) -> None:
        if self._groups is None:
            self._mark_all()
        else:
            for key in self._groups.apply(transitions):
                self._agenda.mark(key)

    def _mark_all(self) -> None:
        for key in self._sets:
            self._agenda.mark(key)

    async def _reconcile(self, key: str) -> None:
        if (stateful_set := self._sets.get(key)) is None:
            return
        self._groups = self._groups or PodGroups(owning(self._sets.values()), self._pods.values())
        pods = self._groups.members(key)
        if not stateful_set.metadata.deletion_timestamp:
            await self._advance(stateful_set, pods)
        await write_replica_count(self._cluster, stateful_set, len(pods))

    async def _advance(self, stateful_set: StatefulSet, seen: list[Pod]) -> None:
        key = stateful_set.key
        if key not in self._progress:
            baseline = Baseline.stored_in(stateful_set) or Baseline.of(stateful_set, seen)
            self._progress[key] = _Progress(baseline)
        progress = self._progress[key]
        if progress.blocker and await self._is_ahead(progress.blocker, seen):
            seen = [*seen, progress.blocker]
        pods = by_ordinal(stateful_set, seen)
        progress.ordinals_seen.update(pods)
        healthy = self._healthy(stateful_set, pods, progress)
        rollout = progress.rollout = Rollout(stateful_set, progress.baseline, pods, healthy)
        if rollout.complete:
            progress.baseline = Baseline.of(stateful_set, list(pods.values()))
        if not self._offline and progress.baseline != Baseline.stored_in(stateful_set):
            metadata = {"uid": stateful_set.metadata.uid, "annotations": progress.baseline.as_annotation()}
            await self._cluster.patch(StatefulSet, key, {"metadata": metadata})
        await self._take_steps(stateful_set, rollout, dict(pods), progress)

    async def _take_steps(
        self, stateful_set: StatefulSet, rollout: Rollout, pods: dict[int, Pod], progress: _Progress
    ) -> None:
        """The blocking pod is noted before the writes, which may fail, and again after them."""
        blocking_uid = progress.blocker and progress.blocker.metadata.uid
        steps = rollout.steps(next((n for n, pod in pods.items() if pod.metadata.uid == blocking_uid), None))
        progress.blocker = None if steps.blocker is None else pods.get(steps.blocker)
        for ordinal in steps.create:
            pods[ordinal] = await self._create(stateful_set, ordinal, rollout, progress)
        for ordinal in steps.delete:
            pods[ordinal] = await self._delete(pods[ordinal])
        progress.blocker = None if steps.blocker is None else pods[steps.blocker]

    async def _is_ahead(self, blocker: Pod, seen: list[Pod]) -> bool:
        """Whether the watch has yet to show that we created or deleted this pod."""
        uid = blocker.metadata.uid
        if any(pod.metadata.uid == uid for pod in seen):
            return bool(blocker.metadata.deletion_timestamp)
        if (other := self._pods.get(blocker.key)) and other.metadata.uid == uid:
            return False  # It has left the set.
        try:
            return (await self._cluster.get(Pod, blocker.key)).metadata.uid == uid
        except NotFound:
            return False

    def _healthy(self, stateful_set: StatefulSet, pods: dict[int, Pod], progress: _Progress) -> set[int]:
        ready = {n: pod for n, pod in pods.items() if pod.ready and not pod.metadata.deletion_timestamp}
        if self._offline or not stateful_set.spec.min_ready_seconds:
            return set(ready)
        # Spells of readiness are timed on our own clock, since a kubelet's may differ.
        now_s, spells = anyio.current_time(), {n: _spell(pod) for n, pod in ready.items()}
        progress.ready_since_s = {each: progress.ready_since_s.get(each, now_s) for each in spells.values()}
        wait_s = stateful_set.spec.min_ready_seconds
        due_s = {ordinal: progress.ready_since_s[spell] + wait_s for ordinal, spell in spells.items()}
        if later_s := [each for each in due_s.values() if each > now_s]:
            self._agenda.mark_after(stateful_set.key, min(later_s) - now_s)
        return {ordinal for ordinal, each in due_s.items() if each <= now_s}

    async def _create(
        self, stateful_set: StatefulSet, ordinal: int, rollout: Rollout, progress: _Progress
    ) -> Pod:
        for claim in stateful_claims(stateful_set, ordinal):
            with suppress(Conflict):
                await self._cluster.create(claim)
        if rollout.is_held_back(ordinal):
            baseline = progress.baseline
            document = stateful_pod(baseline.applied_to(stateful_set), ordinal, baseline.revision)
        else:
            document = stateful_pod(stateful_set, ordinal)
        node_name = document["spec"].get("nodeName")
        if node_name and self._offline and ordinal in progress.ordinals_seen:
            pod: Object = await self._cluster.create(waiting_for(node_name, from_data(Pod, document)))
        else:
            pod = await self._cluster.create(document)
        assert isinstance(pod, Pod)
        return pod

    async def _delete(self, pod: Pod) -> Pod:
        with suppress(NotFound, Conflict):
            await self._cluster.delete(Pod, pod.key, uid=pod.metadata.uid)
        return replace(pod, metadata=replace(pod.metadata, deletion_timestamp="now"))


def _spell(pod: Pod) -> tuple[str, str]:
    ready = pod.status.condition("Ready")
    return pod.metadata.uid, ready.last_transition_time if ready else ""
