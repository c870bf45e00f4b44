"""How many pods a change asks for, without making them all."""

from itertools import accumulate, chain

from hostler.manifests.change_sets import ChangeSet
from hostler.manifests.job_kinds import added_kinds, job_table
from hostler.manifests.jobs import plan_jobs
from hostler.manifests.unchecked import Skipped
from hostler.objects import CronJob, HorizontalPodAutoscaler, Job, Pod
from hostler.workloads.ownership import Scalable


def asks_for_more_than(change: ChangeSet, limit: int) -> bool:
    """The autoscalers' minimums are added up apart from the replicas. DaemonSets are not counted."""
    objects = [each.obj for each in change.manifests]
    custom = [obj for obj in objects if isinstance(obj, Skipped)]
    plans = plan_jobs(custom, job_table(added_kinds(custom)), ()).values()
    made = chain.from_iterable(plan.pods.objects() for plan in plans if plan.pods)
    minimums = sum(obj.spec.min_replicas for obj in objects if isinstance(obj, HorizontalPodAutoscaler))
    return minimums > limit or any(
        total > limit for total in accumulate(map(_pod_count, chain(objects, made)))
    )


def _pod_count(obj: object) -> int:
    if isinstance(obj, CronJob | Job):
        job = obj.spec if isinstance(obj, Job) else obj.spec.job_template.spec
        return job.parallelism if job.completions is None else min(job.parallelism, job.completions)
    return obj.spec.replicas if isinstance(obj, Scalable) else int(isinstance(obj, Pod))
