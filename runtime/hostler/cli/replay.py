"""``hostler replay``."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated

import trio
from cyclopts import Parameter
from trio.testing import MockClock

from hostler.cli.answer import Answer, Forms, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.inputs import Inputs, calm_collector, read_config
from hostler.cli.options import FileName, Form, ProfileOptions, ReportFile
from hostler.cli.output import counted, print_line, print_table, progress, say, time_span
from hostler.cli.replay_jobs import replay_job_trace
from hostler.cli.scenes import scene_of
from hostler.cli.tables import pending_table
from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.load import replay_scene, traces
from hostler.load.jobs.traces import JobTrace, has_jobs, read_job_trace, with_limits_scaled, without_limits
from hostler.load.replay import Replay
from hostler.load.replay import replay as run_replay
from hostler.load.replay_summary import Summary, summarize
from hostler.manifests.text import read_utf8, source_name
from hostler.objects import Document
from hostler.wording import some


@dataclass(frozen=True)
class _Run:
    config: str
    result: Replay
    summary: Summary
    elapsed_s: float


def replay(
    nodes: FileName,
    pods: FileName,
    /,
    *,
    no_departures: bool = False,
    inflate: float | None = None,
    scale_limits: Annotated[float | None, Parameter(metavar="FACTOR")] = None,
    no_limits: bool = False,
    config: Annotated[
        tuple[FileName, ...], Parameter(metavar="FILE_OR_NAME", show_default=False, json_list=False)
    ] = (),
    seed: int | None = None,
    kubernetes_version: Annotated[str | None, Parameter(metavar="1.N")] = None,
    feature_gates: Annotated[str | None, Parameter(metavar="NAME=BOOL,...")] = None,
    report: ReportFile = None,
    output: Form = "table",
) -> None:
    """How does a profile do on a trace? Pods or jobs arrive, wait for room, run and leave, in simulated time.

    Args:
        nodes: A CSV file with the columns sn, cpu_milli, memory_mib, gpu and model.
        pods: A CSV file with the columns name, cpu_milli, memory_mib, num_gpu and gpu_milli, and perhaps
            gpu_spec, creation_time, deletion_time and scheduled_time. Or one of jobs, with job_id,
            submission_time, duration and num_gpu, and perhaps team, time_limit and priority.
        no_departures: Each pod gets one try, in file order, and stays.
        inflate: Shuffle the pods, and copy or drop some until they ask for this many times the cluster's
            GPUs. Implies --no-departures.
        scale_limits: Multiply each job's time limit by this.
        no_limits: Jobs have no time limits.
        config: A TOML file, a bundled profile's name, or a KubeSchedulerConfiguration. Repeat it to compare.
        seed: Breaks ties between nodes, and picks the pods of --inflate.
        kubernetes_version: Decide as that release does.
        feature_gates: Those of kube-scheduler that are not as the release has them.
        output: The form of the result.
    """
    options = partial(
        ProfileOptions, seed=seed, kubernetes_version=kubernetes_version, feature_gates=feature_gates
    )
    configs = [(name or "default", read_config(options(config=name))) for name in config or [None]]
    forms = Forms(output=output, report=report)
    with_times = not no_departures and inflate is None
    with _rereadable(pods) as path:
        trace = (
            read_job_trace(nodes, path)
            if has_jobs(path)
            else traces.read_trace(nodes, path, with_times=with_times)
        )
    if isinstance(trace, JobTrace):
        if not with_times:
            raise InputError(f"{pods} is a trace of jobs; --no-departures and --inflate are for one of pods")
        replay_job_trace(_with_limits(trace, scale_limits, no_limits), configs, forms)
        return
    if scale_limits is not None or no_limits:
        raise InputError(f"{pods} is a trace of pods; --scale-limits and --no-limits are for one of jobs")
    if with_times and not trace.timed:
        say(f"note: {pods} has no times, so each pod gets one try and stays, as with --no-departures")
    models = {node.model for node in trace.nodes}
    if lost := [pod for pod in trace.pods if pod.gpu_count and pod.models and models.isdisjoint(pod.models)]:
        specs = some(sorted({"|".join(pod.models) for pod in lost}))
        say(f"warning: {pods}: no node has a model in the gpu_spec of {counted(len(lost), 'pod')}: {specs}")
    if inflate is not None:
        trace = traces.inflate(trace, inflate, configs[0][1][1].seed)
    calm_collector()
    runs = [_run(name, trace, profiles[0], settings) for name, (profiles, settings) in configs]

    async def scene() -> Document:
        objects, pending = replay_scene.at_peak(trace, runs[0].result)
        return await scene_of(Inputs(objects, *configs[0][1]), pending)

    answer = _answer(trace, runs, has_charts=report is not None)
    trio.run(partial(deliver, answer, forms, scene, print_tables=_print))


@contextmanager
def _rereadable(path: str) -> Iterator[str]:
    """The file itself, or a copy of what a pipe holds. Errors name the original."""
    if path != "-" and Path(path).is_file():
        yield path
        return
    with TemporaryDirectory() as folder:
        (copy := Path(folder, "trace.csv")).write_bytes(read_utf8(path))
        try:
            yield str(copy)
        except InputError as error:
            raise InputError(str(error).replace(source_name(copy), source_name(path))) from None


def _with_limits(trace: JobTrace, scale: float | None, no_limits: bool) -> JobTrace:
    if scale is not None and no_limits:
        raise InputError("give either --scale-limits or --no-limits")
    if scale is not None:
        return with_limits_scaled(trace, scale)
    return without_limits(trace) if no_limits else trace


def _run(config: str, trace: traces.Trace, profile: Profile, settings: Settings) -> _Run:
    started = perf_counter()
    with progress("Replaying", len(trace.pods)) as advance:
        main = partial(run_replay, trace, profile, settings, on_progress=advance)
        result = trio.run(main, clock=MockClock(autojump_threshold=0))
    return _Run(config, result, summarize(trace, result), perf_counter() - started)


def _answer(trace: traces.Trace, runs: Sequence[_Run], *, has_charts: bool) -> Answer:
    """The verdict, the map, the charts and the details are of the first run."""
    first, pods = runs[0], counted(len(trace.pods), "pod")
    asked = sum(pod.total_gpu_milli for pod in trace.pods) / traces.MILLI_PER_GPU
    demand = (
        f"{pods} ask for {asked:,.1f} GPUs in all, on"
        f" {counted(len(trace.nodes), 'node')} with {trace.gpu_milli // traces.MILLI_PER_GPU:,}."
    )
    verdict = (
        f"With {first.config}, {first.summary.placed_count:,} of {pods} are placed, and"
        f" {first.summary.gpu_allocation:.1%} of the GPUs are in use{' on average' * trace.timed}."
    )
    documents = [
        {"config": r.config, "placed": r.result.placed, "pending": r.result.pending, "summary": r.summary}
        for r in runs
    ]
    placed = [(each.pod, each.node, ", ".join(map(str, each.gpus))) for each in first.result.placed]
    return Answer(
        "replay",
        True,
        verdict,
        documents[0] | {"others": documents[1:]},
        Map(f"at the {'peak' if trace.timed else 'end'}, with {first.config}", resource="devices"),
        [Table("Runs", _headings(trace.timed), [_row(run, trace.timed) for run in runs]), *map(_use, runs)],
        [demand],
        only_measures=True,
        details=[
            pending_table(f"Never placed, with {first.config}", first.result.pending),
            Table(f"Placed, with {first.config}", ["pod", "node", "GPU indices"], placed),
        ],
        charts=replay_scene.charts(trace, first.result) if has_charts else (),
    )


def _use(run: _Run) -> Table:
    most = max((period.gpu_allocation for period in run.summary.use), default=0) or 1
    rows = [
        (time_span(p.start_s), f"{p.gpu_allocation:7.2%}", "#" * round(40 * p.gpu_allocation / most))
        for p in run.summary.use
    ]
    return Table(f"GPU use over time, with {run.config}", ["from", "use", ""], rows)


def _print(answer: Answer) -> None:
    print_line(answer.remarks[0], style="bold")
    for number, table in enumerate(each for each in answer.tables if each.rows):
        if number:
            print_line()
            print_line(table.title, style="bold")
        print_table([heading.upper() for heading in table.headings], table.rows)


def _headings(timed: bool) -> list[str]:
    use = ["mean GPU use", "peak", "mean wait", "p99", "longest"] if timed else ["GPU allocation"]
    return ["config", "placed", "pending", *use, "took"]


def _row(run: _Run, timed: bool) -> list[str | int]:
    summary, waits = run.summary, run.summary.wait_s
    row: list[str | int] = [run.config, summary.placed_count, summary.pending_count]
    row.append(f"{summary.gpu_allocation:.2%}")
    if timed:
        row.append(f"{summary.peak_gpu_allocation:.2%}")
        row += map(time_span, (waits.mean, waits.p99, waits.max)) if waits else ["-"] * 3
    return [*row, time_span(run.elapsed_s)]
