"""A replay of jobs in a few figures. A job waits from its submission to the start of its last run."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from hostler.load.jobs.replay import JobRecord
from hostler.load.jobs.traces import JobTrace
from hostler.load.replay_summary import Waits, waits_of

_Key = TypeVar("_Key", int, str)


class JobClass(msgspec.Struct, frozen=True):
    """Some of the jobs. `wait_s` is of those that started."""

    name: str
    job_count: int
    never_started_count: int
    wait_s: Waits | None


class JobSummary(msgspec.Struct, frozen=True):
    """`gpu_allocation` is the mean share of the GPUs that jobs held, from the first submission to the last.
    `multi_node` are the jobs that are larger than any node. `lost_gpu_s` is what preempted runs had used."""

    job_count: int
    never_started_count: int
    timed_out_count: int
    preemption_count: int
    lost_gpu_s: float
    gpu_allocation: float
    wait_s: Waits | None
    multi_node: JobClass
    by_size: list[JobClass]
    by_team: list[JobClass]


def summarize_jobs(trace: JobTrace, records: Sequence[JobRecord]) -> JobSummary:
    everything, per_node = _job_class("all", records), trace.gpus_per_node
    lost_gpu_s = [(run.end_s - run.start_s) * each.gpus for each in records for run in each.preempted]
    by_size = _grouped(records, lambda each: each.gpus and 1 << (each.gpus - 1).bit_length())
    return JobSummary(
        everything.job_count,
        everything.never_started_count,
        sum(each.timed_out for each in records),
        len(lost_gpu_s),
        float(sum(lost_gpu_s)),
        _allocation(records) / max(1, trace.gpu_count),
        everything.wait_s,
        _job_class("multi-node", [each for each in records if each.gpus > per_node]),
        [_job_class(_size_range(members), members) for _, members in by_size],
        [_job_class(*each) for each in _grouped(records, lambda each: each.team)],
    )


def _allocation(records: Sequence[JobRecord]) -> float:
    """The long tail after the last submission would say little. If all come at once, it is all there is."""
    if not (spans := [(run.start_s, run.end_s, each.gpus) for each in records for run in each.runs()]):
        return 0.0
    starts_s, ends_s, gpus = np.array(spans).T
    first_s, last_s = min(each.submit_s for each in records), max(each.submit_s for each in records)
    last_s = last_s if last_s > first_s else ends_s.max()
    used = (np.minimum(ends_s, last_s) - np.minimum(starts_s, last_s)) @ gpus
    return float(used / (last_s - first_s)) if used else 0.0


def _grouped(
    records: Sequence[JobRecord], key: Callable[[JobRecord], _Key]
) -> list[tuple[_Key, list[JobRecord]]]:
    groups: defaultdict[_Key, list[JobRecord]] = defaultdict(list)
    for each in records:
        groups[key(each)].append(each)
    return [(name, groups[name]) for name in sorted(groups)]


def _size_range(records: Sequence[JobRecord]) -> str:
    least, most = min(each.gpus for each in records), max(each.gpus for each in records)
    return f"{least}-{most} GPUs" if least < most else f"{most} GPU{'s' * (most != 1)}"


def _job_class(name: str, records: Sequence[JobRecord]) -> JobClass:
    waited_s = [each.start_s - each.submit_s for each in records if each.start_s is not None]
    return JobClass(name, len(records), len(records) - len(waited_s), waits_of(waited_s))
