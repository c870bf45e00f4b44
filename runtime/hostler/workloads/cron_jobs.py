"""A CronJob makes a Job at each time of its schedule. Times that passed before it was first seen are
skipped."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.objects import CronJob, Job
from hostler.objects.times import duration_s, seconds_of, timestamp_of
from hostler.objects.workloads import CronJobStatus
from hostler.workloads.actions import Actions, Observed
from hostler.workloads.jobs import ending_of
from hostler.workloads.metadata import owned_by
from hostler.workloads.ownership import address_of

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def reconcile(cron_job: CronJob, seen: Observed) -> Actions:
    """Raises `InputError` for a schedule that cannot be read."""
    spec = cron_job.spec
    jobs = [each for each in seen.ownership.children(address_of(cron_job)) if isinstance(each, Job)]
    jobs.sort(key=lambda job: job.metadata.creation_timestamp, reverse=True)
    running = [job for job in jobs if not ending_of(job)]
    history = ("Complete", spec.successful_jobs_history_limit), ("Failed", spec.failed_jobs_history_limit)
    expired = [
        job for ending, limit in history for job in [j for j in jobs if ending_of(j) == ending][limit:]
    ]
    if spec.suspend or not spec.schedule:  # Files that were saved without their schedules have none.
        return Actions(delete=expired)
    last_s, next_s = _time_near(cron_job, seen.now_s + 1, reverse=True), _time_near(cron_job, seen.now_s)
    earliest_s = max(seen.since_s, seconds_of(cron_job.status.last_schedule_time))
    is_due = last_s is not None and last_s > earliest_s
    if last_s is not None and spec.starting_deadline_seconds is not None:
        is_due &= int(seen.now_s) <= last_s + spec.starting_deadline_seconds
    if last_s is None or not is_due or (running and spec.concurrency_policy == "Forbid"):
        return Actions(delete=expired, requeue_s=next_s)
    return Actions(
        [job_of(cron_job, f"{cron_job.name}-{int(last_s) // 60}")],
        [(cron_job, replace(cron_job, status=CronJobStatus(timestamp_of(int(last_s)))))],
        expired + (running if spec.concurrency_policy == "Replace" else []),
        next_s,
    )


def job_of(cron_job: CronJob, name: str = "") -> Job:
    template = cron_job.spec.job_template
    return Job(owned_by(cron_job, template.metadata, name), template.spec)


def _time_near(cron_job: CronJob, moment_s: float, *, reverse: bool = False) -> float | None:
    """The first time of the schedule after the moment, or with `reverse` the last before it."""
    spec = cron_job.spec
    if spec.schedule.startswith("@every "):
        if (period_s := duration_s(spec.schedule.removeprefix("@every ").strip())) is None:
            raise InputError(f"spec.schedule: {spec.schedule!r} has no duration such as 1h30m")
        period_s = max(60.0, period_s)  # A Job is named after its minute.
        start_s = seconds_of(cron_job.metadata.creation_timestamp)
        return start_s + ((moment_s - reverse - start_s) // period_s + (not reverse)) * period_s
    try:
        zone = ZoneInfo(spec.time_zone) if spec.time_zone else UTC
    except (ZoneInfoNotFoundError, ValueError):
        raise InputError(f"spec.timeZone: {spec.time_zone!r} is not known") from None
    try:
        schedule = _MACROS.get(spec.schedule, spec.schedule).replace("?", "*")
        time = next(CronSim(schedule, datetime.fromtimestamp(int(moment_s), zone), reverse), None)
    except CronSimError as error:
        raise InputError(f"spec.schedule: {spec.schedule!r} cannot be read: {error}") from None
    return time.timestamp() if time else None
