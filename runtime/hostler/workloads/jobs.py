"""A Job runs pods until enough have succeeded, or too many have failed. A deleted pod has failed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat

from msgspec.structs import replace

from hostler.objects import Condition, Job, JobStatus, Pod
from hostler.objects.gang_membership import HOSTLER_MIN_MEMBER, gang_of
from hostler.objects.workloads import PodFailureRule
from hostler.workloads.actions import NOTHING, Actions, Observed
from hostler.workloads.index_ranges import count_of, gaps, with_indexes
from hostler.workloads.metadata import number_in, owned_by
from hostler.workloads.mutations import sample_of
from hostler.workloads.ownership import address_of
from hostler.workloads.pods import INDEX_ANNOTATION, SlottedPods, index_of, is_active
from hostler.workloads.queued_jobs import (
    gang_annotations,
    queue_labels,
    topology_annotations,
    waits_for_kueue,
)

_FAILURE_COUNT = "batch.kubernetes.io/job-index-failure-count"
_MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism"
_ENDINGS = {
    "Complete": "Complete",
    "SuccessCriteriaMet": "Complete",
    "Failed": "Failed",
    "FailureTarget": "Failed",
}
_DEFAULT_BACKOFF_LIMIT = 6
_KILLED = 137, 143
"""The exit codes of a container that is stopped by a signal."""


def reconcile(job: Job, seen: Observed) -> Actions:
    spec, pods = job.spec, seen.ownership.pods(address_of(job))
    assert isinstance(pods, SlottedPods)
    if ending_of(job) or spec.managed_by not in ("", "kubernetes.io/job-controller"):
        return NOTHING
    status = _with_successes(job, [*pods.succeeded.values()] if seen.is_first else seen.ended, seen.is_first)
    status = with_failures(replace(job, status=status), seen.ended)
    if spec.completions is None:
        is_done = status.succeeded > 0 and not pods.active
    else:
        is_done = status.succeeded + count_of(status.failed_indexes) >= spec.completions
    if is_done and not ending_of(replace(job, status=status)):
        status = _ended(status, *(("Failed", "FailedIndexes") if status.failed_indexes else ("Complete", "")))
    counted = replace(job, status=status)
    missing = running_count(counted, len(pods.active)) - len(pods.active)
    if missing > 0 and spec.pod_replacement_policy == "Failed":  # It waits for terminating pods to end.
        missing = max(0, missing + len(pods.active) - sum(not pod.finished for pod in pods.all.values()))
    return Actions(
        _new_pods(counted, pods, seen.ended, missing) if missing > 0 else (),
        update=[] if status == job.status else [(job, counted)],
        delete=pods.least_useful(-missing) if missing < 0 and not seen.is_first else (),
        like=sample_of(seen.ended, pods.active.values()),
    )


def running_count(job: Job, active_count: int) -> int:
    """How many pods it wants to run now."""
    spec, status = job.spec, job.status
    if spec.suspend or ending_of(job):
        return 0
    if spec.completions is None:
        return min(spec.parallelism, active_count) if status.succeeded else spec.parallelism
    return max(
        0, min(spec.parallelism, spec.completions - status.succeeded - count_of(status.failed_indexes))
    )


def ending_of(job: Job) -> str:
    """``Complete``, ``Failed``, or empty while it runs."""
    met = (each.type for each in job.status.conditions if each.status == "True")
    return next((_ENDINGS[each] for each in met if each in _ENDINGS), "")


def with_failures(job: Job, ended: Iterable[Pod]) -> JobStatus:
    """The Job's status once these pods have failed, but for those that have succeeded."""
    spec, status = job.spec, job.status
    limit = _DEFAULT_BACKOFF_LIMIT if spec.backoff_limit_per_index is None else 2**31
    for pod in ended:
        if pod.status.phase == "Succeeded" or (action := _action(job, pod)) == "Ignore":
            continue
        status = replace(status, failed=status.failed + 1)
        if action == "FailJob":
            return _ended(status, "Failed", "PodFailurePolicy")
        if status.failed > (limit if spec.backoff_limit is None else spec.backoff_limit):
            return _ended(status, "Failed", "BackoffLimitExceeded")
        per_index = spec.backoff_limit_per_index
        if per_index is not None and (action == "FailIndex" or _failure_count(pod) >= per_index):
            status = replace(status, failed_indexes=with_indexes(status.failed_indexes, [index_of(pod)]))
    return status


def _with_successes(job: Job, pods: Sequence[Pod], is_recount: bool) -> JobStatus:
    status, done = job.status, [pod for pod in pods if pod.status.phase == "Succeeded"]
    if not done:
        return status
    succeeded = max(status.succeeded, len(done)) if is_recount else status.succeeded + len(done)
    indexes = with_indexes(status.completed_indexes, map(index_of, done))
    return replace(status, succeeded=succeeded, completed_indexes=indexes)


def _ended(status: JobStatus, ending: str, reason: str) -> JobStatus:
    return replace(status, conditions=(*status.conditions, Condition(ending, "True", reason)))


def _action(job: Job, pod: Pod) -> str:
    rules = job.spec.pod_failure_policy.rules if job.spec.pod_failure_policy else ()
    return next((rule.action for rule in rules if _applies(rule, pod)), "Count")


def _applies(rule: PodFailureRule, pod: Pod) -> bool:
    """The exit code is not known. So a rule on it applies if it may, or for ``Ignore`` if it surely does."""
    if codes := rule.on_exit_codes:
        matches = [(code in codes.values) == (codes.operator == "In") for code in _KILLED]
        return all(matches) if rule.action == "Ignore" else any(matches)
    held = {(condition.type, condition.status) for condition in pod.status.conditions}
    return any((pattern.type, pattern.status) in held for pattern in rule.on_pod_conditions)


def _failure_count(pod: Pod) -> int:
    return number_in(pod.metadata.annotations, _FAILURE_COUNT)


def _gang(job: Job, pods: SlottedPods, count: int) -> dict[str, str]:
    """Kueue admits a Job whole. New pods are like those that it has, which in a dump are in no gang."""
    if sibling := next(iter(pods.active.values()), None):
        count = number_in(sibling.metadata.annotations, HOSTLER_MIN_MEMBER)
    elif least := number_in(job.metadata.annotations, _MIN_PARALLELISM):
        count = min(count, least)
    return gang_annotations(f"job-{job.name}", count) if count else {}


def _new_pods(job: Job, pods: SlottedPods, ended: Sequence[Pod], count: int) -> Iterator[Pod]:
    spec, template = job.spec, job.spec.template
    identity = {"job-name": job.name, "controller-uid": job.metadata.uid}
    identity |= {f"batch.kubernetes.io/{key}": value for key, value in identity.items()}
    shared = owned_by(job, template.metadata, labels=identity | queue_labels(job.metadata))
    if levels := topology_annotations(job.metadata):
        shared = replace(shared, annotations=shared.annotations | levels)
    if waits_for_kueue(job.metadata) and not gang_of(Pod(shared, template.spec)):
        shared = replace(shared, annotations=shared.annotations | _gang(job, pods, count))
    if spec.completion_mode != "Indexed":
        yield from repeat(Pod(shared, template.spec), count)
        return
    failures = {index_of(pod): _failure_count(pod) + (_action(job, pod) != "Ignore") for pod in ended}
    finished = f"{job.status.completed_indexes},{job.status.failed_indexes}"
    unfinished = map(str, gaps(finished, spec.completions or spec.parallelism))
    free = (each for each in unfinished if not any(map(is_active, pods.by_slot.get(each, {}).values())))
    for index in islice(free, count):
        mark = {INDEX_ANNOTATION: index}
        notes = shared.annotations | mark
        if spec.backoff_limit_per_index is not None:
            notes[_FAILURE_COUNT] = str(failures.get(index, 0))
        meta = replace(
            shared, generate_name=f"{job.name}-{index}-", labels=shared.labels | mark, annotations=notes
        )
        yield Pod(meta, template.spec)
