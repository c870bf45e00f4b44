"""``hostler load``."""

import signal
from collections.abc import Awaitable, Callable
from typing import Annotated

import anyio
from cyclopts import Parameter

from hostler.actors.inspection import Inspection
from hostler.cli.inputs import calm_collector, read_config
from hostler.cli.options import File, Name, ProfileOptions
from hostler.cli.output import counted, print_json, print_line, progress, say
from hostler.cli.report import Report, ReportFile, scene_in
from hostler.load import SHAPES, Arrival, LoadReport, due_times, make_stream, run_load
from hostler.load.guest import Guest
from hostler.load.timeline import Chart, Timeline
from hostler.objects import Document


async def load(
    *,
    shape: Annotated[str, Parameter(help=f"One of: {', '.join(SHAPES)}.")] = "basic",
    nodes: int = 1000,
    pods: int = 10_000,
    rate: float | None = None,
    arrival: Arrival = "steady",
    kubeconfig: File = None,
    context: Name = None,
    report: ReportFile = None,
    options: ProfileOptions = ProfileOptions(),
) -> bool:
    """Feeds a synthetic stream of pods to the scheduler, on the embedded cluster or on a test cluster.

    Args:
        nodes: How many nodes to make.
        pods: How many pods arrive.
        rate: Pods a second. Default: all at once.
        arrival: How arrivals are spaced, at a rate.
        kubeconfig: A test cluster to write to. All that is made there is deleted afterwards.
        context: The same, by a context in --kubeconfig or else in kubectl's files.
    """
    profiles, settings = read_config(options)
    is_live = kubeconfig is not None or context is not None
    if is_live:  # bad arguments are refused before a cluster is touched
        make_stream(shape, node_count=nodes, pod_count=pods)
        due_times(rate, arrival)

    scene: Document = {}
    charts: list[Chart] = []

    async def look(inspection: Inspection, timeline: Timeline) -> None:
        charts.extend(timeline.charts())
        scene.update(await scene_in(inspection))

    async def run(guest: Guest | None) -> LoadReport:
        namespace = guest.namespace if guest else "default"
        stream = make_stream(shape, node_count=nodes, pod_count=pods, seed=settings.seed, namespace=namespace)
        calm_collector()
        with progress(f"Scheduling {shape}", pods) as advance:
            return await run_load(
                stream,
                profiles,
                settings,
                rate_per_s=rate,
                arrival=arrival,
                guest=guest,
                on_progress=advance,
                on_end=None if report is None else look,
            )

    result = await (_as_guest(kubeconfig, context, run) if is_live else run(None))
    pace = f"{rate:,g} pods a second" if rate else "all pods at once"
    title = f"{shape} on {counted(nodes, 'node')}, {pace}"
    if options.output == "json":
        print_json(result)
    else:
        _print_summary(result, title)
    if report is not None:
        figures = {
            "Pending": result.pending_count,
            "Pods a second": result.pods_per_second,
            "Latency p50, ms": result.latency_ms.p50,
            "Latency p99, ms": result.latency_ms.p99,
        }
        verdict = f"Placed {counted(result.placed_count, 'pod')} in {result.elapsed_s:.2f} s: {title}."
        Report("load", verdict, "at the end", figures, charts=charts).write(report, scene)
    return not result.pending_count


async def _as_guest(
    kubeconfig: str | None, context: str | None, run: Callable[[Guest], Awaitable[LoadReport]]
) -> LoadReport:
    """The first Ctrl-C or SIGTERM cancels the run, so that the guest cleans up. A second one cuts that
    short."""
    from hostler.cluster.kubernetes import KubernetesCluster

    async with anyio.create_task_group() as tasks:

        async def await_signal() -> None:
            with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
                await anext(signals)
            say("cleaning up")
            tasks.cancel_scope.cancel()

        tasks.start_soon(await_signal)
        async with KubernetesCluster.connect(kubeconfig, context) as cluster, Guest.visit(cluster) as guest:
            say(f"note: the load runs in the namespace {guest.namespace}")
            report = await run(guest)
            await cluster.flush_events()  # a namespace that is being deleted takes none
        tasks.cancel_scope.cancel()
        return report
    raise KeyboardInterrupt


def _print_summary(report: LoadReport, title: str) -> None:
    latency, preempted = report.latency_ms, report.preempted_count
    print_line(title, style="bold")
    print_line(f"placed   {counted(report.placed_count, 'pod')} in {report.elapsed_s:.2f} s", indent=2)
    print_line(f"pending  {report.pending_count:,}", indent=2)
    if preempted:
        print_line(f"victims  {preempted:,}", indent=2)
    print_line(f"speed    {report.pods_per_second:,.0f} pods a second", indent=2)
    spread = f"p50 {latency.p50:,.1f} ms, p99 {latency.p99:,.1f} ms, max {latency.max:,.1f} ms"
    print_line(f"latency  {spread}, from due to bound", indent=2)
