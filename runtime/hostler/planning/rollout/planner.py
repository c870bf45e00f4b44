"""The questions about rollouts."""

from collections.abc import Iterable, Sequence
from itertools import count

import msgspec
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.manifests.change_sets import ChangeSet, change_of
from hostler.manifests.decoding import Manifest
from hostler.manifests.merging import RESTARTED_AT
from hostler.objects import HorizontalPodAutoscaler, Object
from hostler.planning import ties
from hostler.planning.departing import empty_departing
from hostler.planning.rollout import review
from hostler.planning.rollout.absent_owners import restore_owners
from hostler.planning.rollout.applying import restarted, stored, target_of
from hostler.planning.rollout.hooks import Phases, phases_of
from hostler.planning.rollout.operator_jobs import with_job_pods
from hostler.planning.rollout.play import Outcome, Play
from hostler.planning.rollout.status import WorkloadStatus
from hostler.planning.rollout.timing import MIN_DRAWS, Timing
from hostler.planning.rollout.unknown_rules import unknown_rules
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Placed, Preempted
from hostler.wording import some
from hostler.workloads.metadata import generated_name
from hostler.workloads.revisions import Revised

_BY_CHANCE = f"{ties.DEPENDS_ON_A_TIE}, or on timing"


class Rollout(msgspec.Struct, frozen=True):
    """The change rolls out if there are no `failures` and nothing is `unchecked`.

    `workloads` are those that it applies or autoscales. `failures` are what it causes: an object that the
    server refuses, a workload that stalls, or another that loses a pod for good. With `depends_on_tie`, they
    came about in some runs and not in others. `unchecked` are its objects that make pods in ways unknown.
    `placed` says where the new pods of its workloads run in the end, in one of the runs.
    """

    workloads: list[WorkloadStatus]
    preempted: list[Preempted]
    failures: list[str]
    depends_on_tie: bool = False
    unchecked: list[str] = []
    warnings: list[str] = []
    placed: list[Placed] = []


async def rollout(
    objects: Iterable[Object] | Sandbox,
    change: ChangeSet | Iterable[Object],
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    on_progress: Progress | None = None,
) -> Rollout:
    """Where each workload ends if the change is applied, and what stops it.

    Get the `change` from `manifests.load_change`, which knows the fields that a manifest leaves out. Plain
    objects replace the stored ones whole. Raises `InputError` if it is empty or not valid.
    """
    change = change if isinstance(change, ChangeSet) else change_of(change)
    if not change.manifests:
        raise InputError("the change holds no objects")
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    jobs = with_job_pods(sandbox, change)
    manifests = [_named(each, at) for at, each in enumerate(jobs.manifests)]
    with sandbox.question(on_progress):
        restored = await restore_owners(sandbox, manifests)
        await empty_departing(sandbox)
        phases = phases_of(manifests, sandbox)
        applied = [*phases.before, *phases.main, *phases.after]
        autoscalers = _autoscalers(sandbox, applied)
        result = await _play(sandbox, replace(phases, refused=review.refusals(sandbox, applied)), autoscalers)
        warnings = [*change.warnings, *jobs.warnings, *review.warnings(sandbox, applied, autoscalers)]
        makers, unknown = review.unchecked(sandbox, applied), list(unknown_rules(sandbox, applied))
    unchecked = list(dict.fromkeys([*makers, *jobs.unchecked, *(subject for subject, _ in unknown)]))
    warnings += [f"{subject}: {what}" for subject, what in unknown]
    if restored:
        warnings.append(f"taken to get a new template, as the input has only their pods: {some(restored)}")
    if left_out := [each.subject for each in phases.left_out]:
        warnings.append(f"hooks that would not run are left out: {some(left_out)}")
    return replace(result, unchecked=unchecked, warnings=warnings)


async def next_rollout(sandbox: Sandbox, workload: Revised) -> Rollout:
    """As after ``kubectl rollout restart``: a new revision with the same needs. The world stays as it was.

    It is for asking of many workloads, so one with room to spare is played only once.
    """
    manifest = Manifest("", workload.api_version, restarted(stored(sandbox, workload), RESTARTED_AT), None)
    return await _play(sandbox, Phases(main=[manifest]), {}, trusts_room=True)


def _autoscalers(sandbox: Sandbox, manifests: list[Manifest]) -> dict[str, HorizontalPodAutoscaler]:
    """Those in force after the change, by the address of the workload that each scales."""
    own = (each.obj for each in manifests if isinstance(each.obj, HorizontalPodAutoscaler))
    by_key = {each.key: each for each in (*sandbox.world.cluster.objects(HorizontalPodAutoscaler), *own)}
    return {target_of(each): each for each in by_key.values()}


async def _play(
    sandbox: Sandbox,
    phases: Phases,
    autoscalers: dict[str, HorizontalPodAutoscaler],
    *,
    trusts_room: bool = False,
) -> Rollout:
    """Once, and then with other draws. If any run fails, that is the result."""
    draws = count()

    async def play() -> Outcome:
        with Timing(sandbox, next(draws)).in_force() as timing:
            return await Play(sandbox, autoscalers, timing).run(phases)

    with sandbox.forked():
        first = await play()
        if first.refused or not first.try_count:
            return _result(first)
        is_smooth = not (first.failures or first.preempted or first.try_count > len(first.placed))
        if trusts_room and is_smooth and await ties.is_roomy(sandbox, first.placed):
            return _result(first)
    draw_count = max(MIN_DRAWS, ties.draw_count(first.try_count + first.round_count))
    other = await ties.other_outcome(
        sandbox, play, lambda outcome: bool(outcome.failures) != bool(first.failures), draw_count
    )
    return _result(first) if other is None else _by_chance(first if first.failures else other)


def _result(outcome: Outcome) -> Rollout:
    failures = [
        *(f"{address}: it is refused: {reason}" for address, reason in outcome.refused.items()),
        *(f"{address}: {reason}" for address, reason in outcome.failures.items()),
    ]
    return Rollout(outcome.workloads, outcome.preempted, failures, placed=outcome.started)


def _by_chance(outcome: Outcome) -> Rollout:
    failures = {address: f"{_BY_CHANCE}; {reason}" for address, reason in outcome.failures.items()}
    workloads = [
        replace(each, reason=failures.get(f"{each.kind} {each.name}", each.reason))
        for each in outcome.workloads
    ]
    return replace(_result(replace(outcome, workloads=workloads, failures=failures)), depends_on_tie=True)


def _named(manifest: Manifest, position: int) -> Manifest:
    if (metadata := manifest.obj.metadata).name:
        return manifest
    name = generated_name(metadata.generate_name, str(position))
    return replace(manifest, obj=replace(manifest.obj, metadata=replace(metadata, name=name)))
