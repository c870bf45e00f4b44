"""``hostler replay`` with a trace of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import trio
from trio.testing import MockClock

from hostler.cli.answer import Answer, Forms, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.inputs import Inputs, calm_collector
from hostler.cli.output import MAX_ROWS, counted, print_line, print_table, progress, time_span
from hostler.cli.scenes import scene_of
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.load.jobs import scene
from hostler.load.jobs.objects import GPU
from hostler.load.jobs.replay import JobRecord, replay_jobs
from hostler.load.jobs.summary import JobClass, JobSummary, summarize_jobs
from hostler.load.jobs.traces import JobTrace
from hostler.objects import Document

_WAIT_HEADINGS = ["config", "count", "never started", "mean wait", "p50", "p99", "longest"]
_RUN_HEADINGS = ["config", "GPU use", "started", "never started", "timed out", "preemptions"]

_Rows = list[list[str | int]]
_Config = tuple[str, tuple[list[Profile], Settings]]


@dataclass(frozen=True)
class _Run:
    config: str
    jobs: list[JobRecord]
    summary: JobSummary


def replay_job_trace(trace: JobTrace, configs: Sequence[_Config], forms: Forms) -> None:
    """Of each configuration, the first profile runs."""
    calm_collector()
    runs = [_run(name, trace, profiles[0], settings) for name, (profiles, settings) in configs]

    async def peak() -> Document:
        """It lacks the pods of the jobs that waited then, so it must not say that none is pending."""
        inputs = Inputs(scene.at_peak(trace, runs[0].jobs), *configs[0][1])
        return await scene_of(inputs, ()) | {"knows_pending": False}

    answer = _answer(trace, runs, has_charts=forms.report is not None)
    trio.run(partial(deliver, answer, forms, peak, print_tables=_print))


def _run(config: str, trace: JobTrace, profile: Profile, settings: Settings) -> _Run:
    with progress("Replaying", len(trace.jobs)) as advance:
        main = partial(replay_jobs, trace, profile, settings, on_progress=advance)
        records = trio.run(main, clock=MockClock(autojump_threshold=0))
    return _Run(config, records, summarize_jobs(trace, records))


def _answer(trace: JobTrace, runs: Sequence[_Run], *, has_charts: bool) -> Answer:
    """The verdict, the map and the charts are of the first run."""
    first, waits = runs[0], runs[0].summary.wait_s
    outcome = f"jobs wait {time_span(waits.mean)} on average" if waits else "no job starts"
    if waits and (count := first.summary.never_started_count):
        outcome += f", and {count:,} of {counted(len(trace.jobs), 'job')} never started"
    demand = (
        f"{counted(len(trace.jobs), 'job')} of {counted(len(first.summary.by_team), 'team')}, on"
        f" {counted(len(trace.nodes), 'node')} with {counted(trace.gpu_count, 'GPU')}."
    )
    losses = [
        f"With {run.config}, preempted jobs started over and lost"
        f" {run.summary.lost_gpu_s / 3600:,.1f} GPU hours. They count as waiting until their last start."
        for run in runs
        if run.summary.preemption_count
    ]
    return Answer(
        "replay",
        True,
        f"With {first.config}, {outcome}.",
        vars(first) | {"others": runs[1:]},
        Map(f"at the peak, with {first.config}", resource=GPU),
        _tables(runs),
        [demand, *losses],
        only_measures=True,
        charts=scene.charts(trace, first.jobs) if has_charts else (),
    )


def _print(answer: Answer) -> None:
    demand, *losses = answer.remarks
    print_line(demand, style="bold")
    for table in (each for each in answer.tables if each.rows):
        shown = table.rows[:MAX_ROWS] if table.is_bad else table.rows
        print_line()
        print_table([heading.upper() for heading in table.headings], shown)
        if hidden := len(table.rows) - len(shown):
            print_line(f"... and {hidden:,} more; -o json lists them", style="dim")
    for line in losses:
        print_line()
        print_line(line)


def _tables(runs: Sequence[_Run]) -> list[Table]:
    never = [
        (job.job, run.config, job.message or "") for run in runs for job in run.jobs if job.start_s is None
    ]
    by_size, by_team = [_by_size(run.summary) for run in runs], [run.summary.by_team for run in runs]
    return [
        Table("Runs", _RUN_HEADINGS, [_run_row(run) for run in runs]),
        Table("Waits", ["jobs", *_WAIT_HEADINGS], _wait_rows(runs, by_size)),
        Table("Waits by team", ["team", *_WAIT_HEADINGS], _wait_rows(runs, by_team)),
        Table("Never started", ["never started", "config", "why"], never, is_bad=True),
    ]


def _run_row(run: _Run) -> list[str | int]:
    summary = run.summary
    started = summary.job_count - summary.never_started_count
    counts = started, summary.never_started_count, summary.timed_out_count, summary.preemption_count
    return [run.config, f"{summary.gpu_allocation:.2%}", *counts]


def _by_size(summary: JobSummary) -> list[JobClass]:
    everything = JobClass("all", summary.job_count, summary.never_started_count, summary.wait_s)
    return [each for each in (everything, summary.multi_node, *summary.by_size) if each.job_count]


def _wait_rows(runs: Sequence[_Run], classes: Sequence[Sequence[JobClass]]) -> _Rows:
    """Each run has the same classes. The rows of one class follow each other."""
    rows: _Rows = []
    for side_by_side in zip(*classes, strict=True):
        for run, each in zip(runs, side_by_side, strict=True):
            waits = each.wait_s
            spans = map(time_span, (waits.mean, waits.p50, waits.p99, waits.max)) if waits else "-" * 4
            rows.append([each.name, run.config, each.job_count, each.never_started_count, *spans])
    return rows
