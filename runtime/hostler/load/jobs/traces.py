"""Traces of jobs: one CSV file of nodes, and one of jobs that ask for whole GPUs."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.load.traces import POD_COLUMNS, TraceNode, named_rows, read_nodes
from hostler.manifests.csv_files import Row, read_rows
from hostler.manifests.text import read_text

DEFAULT_TEAM = "default"
_COLUMNS = ("job_id", "submission_time", "duration", "num_gpu")
_MAX_SECONDS = 10**9
"""For a duration or a limit, and from the first submission to the last."""
_MAX_PRIORITY = 10**9
"""Kubernetes keeps higher ones for itself."""
_NEGATIVE = re.compile(r"[-−]([0-9]{1,10})(?:[.,]0{1,2})?")
_HEAD_CHARACTERS = 16_384


class Job(msgspec.Struct, frozen=True, gc=False):
    """It runs for `duration_s` once all its pods are placed, or for `limit_s` if that is less."""

    name: str
    submit_s: float
    duration_s: float
    gpu_count: int
    team: str = DEFAULT_TEAM
    limit_s: int | None = None
    priority: int = 0

    @property
    def run_s(self) -> float:
        return min(self.duration_s, self.limit_s or math.inf)


class JobTrace(msgspec.Struct, frozen=True):
    nodes: Sequence[TraceNode]
    jobs: Sequence[Job]

    @property
    def gpu_count(self) -> int:
        """What the cluster has."""
        return sum(node.gpu_count for node in self.nodes)

    @property
    def gpus_per_node(self) -> int:
        """On the largest."""
        return max(node.gpu_count for node in self.nodes)


def has_jobs(path: str | Path) -> bool:
    """Whether the file lacks fewer of the columns of jobs than of pods. Raises `InputError`."""
    head = re.sub(r"(?<=\w)[ -]+(?=\w)", "_", read_text(path)[:_HEAD_CHARACTERS].casefold())
    words = set(re.findall(r"\w+", head))
    return len(set(_COLUMNS) - words) < len(set(POD_COLUMNS) - words) and len(words & set(_COLUMNS)) > 1


def read_job_trace(nodes_path: str | Path, jobs_path: str | Path) -> JobTrace:
    """Raises `InputError`."""
    nodes, rows = read_nodes(nodes_path), read_rows(jobs_path, _COLUMNS, ("team", "time_limit", "priority"))
    jobs = [_job(name, row) for name, row in named_rows(rows, "job_id")]
    first_s = min(job.submit_s for job in jobs)
    for job, row in zip(jobs, rows, strict=True):
        if job.submit_s - first_s > _MAX_SECONDS:
            raise row.fault("submission_time", "it is over 30 years after the first; times are in seconds")
    return JobTrace(nodes, jobs)


def with_limits_scaled(trace: JobTrace, factor: float) -> JobTrace:
    """Raises `InputError`."""
    if not 0 < factor <= 1000:
        raise InputError(f"limits can be scaled by more than 0 and at most 1,000, not by {factor:g}")
    exact = Decimal(str(factor))
    jobs = [replace(job, limit_s=job.limit_s and math.ceil(job.limit_s * exact)) for job in trace.jobs]
    return JobTrace(trace.nodes, jobs)


def without_limits(trace: JobTrace) -> JobTrace:
    return JobTrace(trace.nodes, [replace(job, limit_s=None) for job in trace.jobs])


def _job(name: str, row: Row) -> Job:
    times_s = float(row.number("submission_time")), float(row.number("duration", _MAX_SECONDS))
    team = unicodedata.normalize("NFC", row.text("team")) or DEFAULT_TEAM
    return Job(name, *times_s, row.whole("num_gpu"), team, _limit_s(row), _priority(row))


def _limit_s(row: Row) -> int | None:
    """Rounded up, as ``activeDeadlineSeconds`` is a whole number."""
    if not row.text("time_limit"):
        return None
    if limit_s := math.ceil(row.number("time_limit", _MAX_SECONDS)):
        return limit_s
    raise row.fault("time_limit", "a limit must be above 0; leave the cell empty for none")


def _priority(row: Row) -> int:
    text = row.text("priority")
    if not text.startswith(("-", "−")):
        return row.whole("priority", _MAX_PRIORITY) if text else 0
    if (negative := _NEGATIVE.fullmatch(text)) and int(negative[1]) <= 2**31:
        return -int(negative[1])
    raise row.fault("priority", f"{text!r} is not a whole number from {-(2**31):,} up")
