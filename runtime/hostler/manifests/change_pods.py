"""The pods that a change asks for, as far as that shows without a cluster."""

from collections.abc import Iterator
from itertools import accumulate

from hostler.manifests.change_sets import ChangeSet
from hostler.manifests.job_kinds import added_kinds, job_table
from hostler.manifests.jobs import plan_jobs
from hostler.manifests.unchecked import Skipped
from hostler.objects import CronJob, HorizontalPodAutoscaler, Job, Pod
from hostler.workloads.ownership import Scalable


def with_jobs_expanded(change: ChangeSet) -> Iterator[tuple[str, object]]:
    """Each object with its address, and then the pods of operators' jobs, each with its job's."""
    yield from ((each.subject, each.obj) for each in change.manifests)
    custom = [each.obj for each in change.manifests if isinstance(each.obj, Skipped)]
    for plan in plan_jobs(custom, job_table(added_kinds(custom)), ()).values():
        yield from ((str(plan.job), obj) for obj in (plan.pods.objects() if plan.pods else ()))


def asks_for_more_than(change: ChangeSet, limit: int) -> bool:
    """The autoscalers' minimums are added up apart from the replicas. DaemonSets are not counted."""
    written = (each.obj for each in change.manifests)
    minimums = sum(obj.spec.min_replicas for obj in written if isinstance(obj, HorizontalPodAutoscaler))
    totals = accumulate(_pod_count(obj) for _, obj in with_jobs_expanded(change))
    return minimums > limit or any(total > limit for total in totals)


def _pod_count(obj: object) -> int:
    if isinstance(obj, CronJob | Job):
        job = obj.spec if isinstance(obj, Job) else obj.spec.job_template.spec
        return job.parallelism if job.completions is None else min(job.parallelism, job.completions)
    return obj.spec.replicas if isinstance(obj, Scalable) else int(isinstance(obj, Pod))
