"""``hostler replay`` with a trace of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import trio
from trio.testing import MockClock

from hostler.cli.inputs import Inputs, calm_collector
from hostler.cli.output import MAX_ROWS, counted, print_json, print_line, print_table, progress, time_span
from hostler.cli.report import Report, scene_of
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.load.jobs import scene
from hostler.load.jobs.objects import GPU
from hostler.load.jobs.replay import JobRecord, replay_jobs
from hostler.load.jobs.summary import JobClass, JobSummary, summarize_jobs
from hostler.load.jobs.traces import JobTrace

_WAIT_HEADINGS = ["CONFIG", "COUNT", "NEVER STARTED", "MEAN WAIT", "P50", "P99", "LONGEST"]
_RUN_HEADINGS = ["CONFIG", "GPU USE", "STARTED", "NEVER STARTED", "TIMED OUT", "PREEMPTIONS"]

_Rows = list[list[str | int]]
_Config = tuple[str, tuple[list[Profile], Settings]]


@dataclass(frozen=True)
class _Run:
    config: str
    jobs: list[JobRecord]
    summary: JobSummary


def replay_job_trace(trace: JobTrace, configs: Sequence[_Config], output: str, report: str | None) -> None:
    """Of each configuration, the first profile runs."""
    calm_collector()
    runs = [_run(name, trace, profiles[0], settings) for name, (profiles, settings) in configs]
    if output == "json":
        print_json(vars(runs[0]) | {"others": runs[1:]})
    else:
        _print_tables(trace, runs)
    if report is not None:
        peak = Inputs(scene.at_peak(trace, runs[0].jobs), *configs[0][1])
        _report(trace, runs).write(report, trio.run(scene_of, peak, ()))


def _run(config: str, trace: JobTrace, profile: Profile, settings: Settings) -> _Run:
    with progress("Replaying", len(trace.jobs)) as advance:
        main = partial(replay_jobs, trace, profile, settings, on_progress=advance)
        records = trio.run(main, clock=MockClock(autojump_threshold=0))
    return _Run(config, records, summarize_jobs(trace, records))


def _print_tables(trace: JobTrace, runs: Sequence[_Run]) -> None:
    print_line(
        f"{counted(len(trace.jobs), 'job')} of {counted(len(runs[0].summary.by_team), 'team')}, on"
        f" {counted(len(trace.nodes), 'node')} with {counted(trace.gpu_count, 'GPU')}.",
        style="bold",
    )
    for title, (headings, rows) in _tables(runs).items():
        shown = rows[:MAX_ROWS] if title == "Never started" else rows
        print_line()
        print_table(headings, shown)
        if hidden := len(rows) - len(shown):
            print_line(f"... and {hidden:,} more; -o json lists them", style="dim")
    for run in runs:
        if run.summary.preemption_count:
            print_line()
            print_line(
                f"With {run.config}, preempted jobs started over and lost"
                f" {run.summary.lost_gpu_s / 3600:,.1f} GPU hours."
                " They count as waiting until their last start."
            )


def _report(trace: JobTrace, runs: Sequence[_Run]) -> Report:
    """The map and the charts are of the first run."""
    first, waits = runs[0], runs[0].summary.wait_s
    outcome = f"jobs wait {time_span(waits.mean)} on average" if waits else "no job starts"
    tables = {
        title: [dict(zip(map(str.lower, headings), row, strict=True)) for row in rows]
        for title, (headings, rows) in _tables(runs).items()
    }
    verdict, charts = f"With {first.config}, {outcome}.", scene.charts(trace, first.jobs)
    return Report("replay", verdict, "at the peak", tables=tables, charts=charts, resource=GPU)


def _tables(runs: Sequence[_Run]) -> dict[str, tuple[list[str], _Rows]]:
    """By title, those that have rows."""
    never: _Rows = [
        [job.job, run.config, job.message or ""] for run in runs for job in run.jobs if job.start_s is None
    ]
    tables = {
        "Runs": (_RUN_HEADINGS, [_run_row(run) for run in runs]),
        "Waits": (["JOBS", *_WAIT_HEADINGS], _wait_rows(runs, [_by_size(run.summary) for run in runs])),
        "Waits by team": (["TEAM", *_WAIT_HEADINGS], _wait_rows(runs, [run.summary.by_team for run in runs])),
        "Never started": (["NEVER STARTED", "CONFIG", "WHY"], never),
    }
    return {title: table for title, table in tables.items() if table[1]}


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
