"""One run of a change in the world. Give each a fork of its own."""

from collections.abc import Iterable
from typing import Any

import msgspec

from hostler.cluster.errors import Refused
from hostler.manifests.decoding import Manifest
from hostler.objects import DaemonSet, HorizontalPodAutoscaler, Job, Object, Pod
from hostler.planning.rollout.applying import apply, autoscale, stored
from hostler.planning.rollout.hooks import Phases, is_made_anew
from hostler.planning.rollout.judging import Subject
from hostler.planning.rollout.short_jobs import run_to_end
from hostler.planning.rollout.status import WorkloadStatus, status_of
from hostler.planning.rollout.timing import Timing
from hostler.planning.rollout.victims import losses
from hostler.planning.sandbox import Sandbox
from hostler.planning.simulate import Placed, Preempted, preempted_in
from hostler.workloads.ownership import WORKLOADS, Scalable, address_of

_MAKERS = *WORKLOADS, Pod


class Outcome(msgspec.Struct):
    """`refused` and `failures` go by the address of an object. `placed` are the pods that got a node, and
    `started` the new pods of what was applied that run in the end.

    `try_count` counts the `placed`, and each time that a pod which the run made found no node.
    """

    workloads: list[WorkloadStatus] = []
    refused: dict[str, str] = {}
    failures: dict[str, str] = {}
    preempted: list[Preempted] = []
    placed: list[Pod] = []
    started: list[Placed] = []
    try_count: int = 0
    round_count: int = 0


class Play:
    """`autoscalers` are those that will be in force, by the address of the workload that each scales."""

    def __init__(
        self, sandbox: Sandbox, autoscalers: dict[str, HorizontalPodAutoscaler], timing: Timing
    ) -> None:
        self._sandbox, self._autoscalers, self._timing = sandbox, autoscalers, timing
        self._ownership = sandbox.world.controllers.workloads.ownership
        self._outcome = Outcome()
        self._own_pods: set[str] = set()  # the UIDs of the pods of what is applied

    async def run(self, phases: Phases) -> Outcome:
        sandbox, outcome, decided = self._sandbox, self._outcome, len(self._sandbox.decisions)
        outcome.refused |= phases.refused
        waiting = set(sandbox.world.scheduler.pending)
        subjects = self._subjects(phases.main)
        judged = {address: Subject(sandbox, obj) for address, obj in subjects.items()}
        for obj in subjects.values():
            self._note_own_pods(obj)
        for hook in phases.before:
            await self._run_hook(hook)
        await self._apply_all(phases.main, subjects)
        await self._timing.settle()
        for hook in phases.after:
            await self._run_hook(hook)
        for address, subject in judged.items():
            self._record(*await subject.judge(self._timing, outcome.refused.get(address, "")))
        decisions = sandbox.decisions[decided:]
        outcome.preempted = preempted_in(sandbox.world, decisions)
        outcome.failures |= losses(sandbox, outcome.preempted, self._own_pods)
        outcome.placed = [each.pod for each in decisions if each.node_name]
        own = (pod for obj in subjects.values() for pod in self._pods_of(obj))
        outcome.started = [
            Placed(pod.key, pod.spec.node_name)
            for pod in own
            if pod.ready and pod.metadata.uid not in self._own_pods
        ]
        outcome.try_count = sum(bool(d.node_name) or d.pod.metadata.uid not in waiting for d in decisions)
        outcome.round_count = self._timing.round_count
        return outcome

    def _subjects(self, manifests: Iterable[Manifest]) -> dict[str, Any]:
        """The workloads and pods that are applied, and the workloads whose autoscalers are."""
        objects = [each.obj for each in manifests]
        subjects: dict[str, Any] = {address_of(obj): obj for obj in objects if isinstance(obj, _MAKERS)}
        applied = {obj.key for obj in objects if isinstance(obj, HorizontalPodAutoscaler)}
        for address, autoscaler in self._autoscalers.items() if applied else ():
            if autoscaler.key in applied and address in self._ownership.workloads:
                subjects.setdefault(address, self._ownership.workloads[address])
        return subjects

    def _pods_of(self, obj: Object) -> Iterable[Pod]:
        if (there := stored(self._sandbox, obj)) is None:
            return ()
        return [there] if isinstance(there, Pod) else self._ownership.all_pods(address_of(there))

    def _note_own_pods(self, obj: Object) -> None:
        self._own_pods.update(pod.metadata.uid for pod in self._pods_of(obj))

    async def _apply_all(self, manifests: list[Manifest], subjects: dict[str, Any]) -> None:
        """Policies and claims come first, as with Helm."""
        makers = [each for each in manifests if isinstance(each.obj, _MAKERS)]
        self._timing.shuffle(makers)
        for manifest in manifests:
            if not isinstance(manifest.obj, _MAKERS):
                await self._apply(manifest)
        for manifest in makers:
            await self._apply(manifest)
            self._autoscale(subjects[manifest.subject])
            await self._timing.make_pods()
        for subject in subjects.values():
            self._autoscale(subject)

    def _autoscale(self, subject: Object) -> None:
        autoscaler = self._autoscalers.get(address_of(subject))
        if autoscaler and isinstance(workload := stored(self._sandbox, subject), Scalable):
            autoscale(self._sandbox, autoscaler, workload)

    async def _apply(self, manifest: Manifest) -> Object | None:
        if not isinstance(manifest.obj, Object) or manifest.subject in self._outcome.refused:
            return None
        try:
            return await apply(self._sandbox, manifest)
        except Refused as error:
            self._outcome.refused[manifest.subject] = str(error).removeprefix(f"{manifest.subject}: ")
            return None

    async def _run_hook(self, hook: Manifest) -> None:
        if not isinstance(hook.obj, DaemonSet | Job | Pod | Scalable):
            await self._apply(hook)
            return
        if (old := stored(self._sandbox, hook.obj)) is not None:
            if not is_made_anew(hook):
                reason = "it exists already, and its hook-delete-policy lacks before-hook-creation"
                self._outcome.refused[hook.subject] = reason
                return
            self._note_own_pods(old)
            self._sandbox.world.cluster.remove(old)
            await self._timing.settle()
        if isinstance(new := await self._apply(hook), Job | Pod):
            status = await run_to_end(self._sandbox, new, self._timing)
        elif isinstance(new, DaemonSet | Scalable):
            await self._timing.settle()
            status = status_of(self._sandbox, new)
        else:
            return
        self._record(status, not status.complete)

    def _record(self, status: WorkloadStatus, fails: bool) -> None:
        self._outcome.workloads.append(status)
        if fails:
            self._outcome.failures[f"{status.kind} {status.name}"] = status.reason
