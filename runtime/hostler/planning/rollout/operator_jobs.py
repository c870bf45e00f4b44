"""A change's jobs, such as a JobSet. A new one is applied as its pods, and a changed one is not checked."""

from typing import NamedTuple

from hostler.manifests.change_sets import ChangeSet
from hostler.manifests.decoding import Manifest
from hostler.manifests.job_kinds import added_kinds, is_job_kind, job_table
from hostler.manifests.jobs import plan_jobs
from hostler.manifests.unchecked import Skipped
from hostler.planning.rollout.applying import stored
from hostler.planning.rollout.hooks import is_hook
from hostler.planning.sandbox import Sandbox


class Expanded(NamedTuple):
    manifests: list[Manifest]
    unchecked: list[str]
    warnings: list[str]


def with_job_pods(sandbox: Sandbox, change: ChangeSet) -> Expanded:
    own = [each.obj for each in change.manifests if isinstance(each.obj, Skipped) and not is_hook(each)]
    custom, result = [*change.beside, *own], Expanded([], [], [])
    plans = plan_jobs(custom, job_table(added_kinds(custom)), sandbox.world.cluster.objects()) if own else {}
    by_id = {id(custom[at]): plan for at, plan in plans.items()}
    for each in change.manifests:
        if isinstance(each.obj, Skipped) and is_job_kind(each.obj):
            continue
        if (plan := by_id.get(id(each.obj))) is None:
            result.manifests.append(each)
            continue
        made = list(plan.pods.objects()) if plan.pods else []
        if not plan.is_checked or any(stored(sandbox, obj) for obj in made):
            result.unchecked.append(each.subject)
        result.warnings.extend(f"{each.subject}: {warning}" for warning in plan.warnings)
        result.manifests.extend(Manifest(each.place, obj.api_version, obj, None) for obj in made)
    return result
