"""``hostler simulate``."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from time import perf_counter
from typing import Annotated

from cyclopts import Parameter

from hostler import manifests
from hostler.cli.inputs import Inputs, calm_collector, read_inputs
from hostler.cli.options import File, Options
from hostler.cli.output import (
    MAX_ROWS,
    counted,
    print_json,
    print_line,
    print_section,
    progress,
    warn,
)
from hostler.cli.report import Report, ReportFile, Tables, scene_of
from hostler.objects import Node, Pod
from hostler.objects.features import Release
from hostler.planning.simulate import Simulation
from hostler.planning.simulate import simulate as run_simulation
from hostler.wording import some


async def simulate(
    *,
    options: Options = Options(),
    save: File = None,
    report: ReportFile = None,
    show_all: Annotated[bool, Parameter(name="--all")] = False,
) -> bool:
    """Schedules every pending pod on a copy of the cluster, until nothing moves.

    Args:
        save: Write the resulting cluster to this file, which any command takes as -f.
        show_all: A row for every pod, however many there are.
    """
    inputs = await read_inputs(options, runs_controllers=True)
    calm_collector()
    started = perf_counter()
    result = await simulated(inputs)
    elapsed_s = perf_counter() - started
    if save is not None:
        followed = Release.of(inputs.settings.kubernetes_version, inputs.settings.feature_gates)
        manifests.save(result.cluster.objects(), save, followed)
    summary = {
        "placed_count": len(result.placed),
        "pending_count": len(result.pending),
        "preempted_count": len(result.preempted),
        "node_count": len(result.cluster.objects(Node)),
        "nodes_used_count": len({each.node for each in result.placed}),
    }
    verdict = (
        f"Placed {counted(len(result.placed), 'pod')} on {summary['nodes_used_count']:,} of"
        f" {counted(summary['node_count'], 'node')} in {elapsed_s:.2f} s;"
        f" {len(result.pending):,} pending, {len(result.preempted):,} preempted."
    )
    if options.output == "json":
        lists = {name: getattr(result, name) for name in ("placed", "pending", "preempted", "failures")}
        print_json(lists | {"summary": summary})
    else:
        _print_tables(result, show_all)
        print_line(verdict, style="bold")
        if result.pending:
            print_line("For the reasons and what would help, run the same with: explain --after-simulate")
    if report is not None:
        tables: Tables = {"Placed": result.placed, "Pending": result.pending, "Preempted": result.preempted}
        scene = await scene_of(replace(inputs, objects=result.cluster.objects()), result.pending)
        counts = {title: len(rows) for title, rows in tables.items()}
        Report("simulate", verdict, "afterwards", counts, tables).write(report, scene)
    return not result.pending and not result.failures


async def simulated(inputs: Inputs) -> Simulation:
    """Run the simulation under a progress bar, and warn of what was not made or will not run."""
    waiting = sum(isinstance(obj, Pod) and not obj.spec.node_name for obj in inputs.objects)
    with progress("Scheduling", waiting or None) as advance:
        result = await run_simulation(inputs.objects, inputs.profiles, inputs.settings, on_progress=advance)
    warn(result.failures)
    return result


def _print_tables(result: Simulation, show_all: bool) -> None:
    workloads = {pod.key: _workload(pod) for pod in result.cluster.objects(Pod)}
    placed = [(each.pod, each.node) for each in result.placed]
    pending = [(each.pod, each.message) for each in result.pending]
    preempted = [(each.pod, each.node, each.by) for each in result.preempted]
    if show_all or len(placed) <= MAX_ROWS:
        print_section(["POD", "NODE"], placed, show_all)
    else:
        by_workload = _grouped((workloads[pod], node) for pod, node in placed)
        rows = [(name, len(nodes), some(list(dict.fromkeys(nodes)))) for name, nodes in by_workload.items()]
        print_section(["WORKLOAD", "PODS", "NODES"], rows, show_all, summarised=True)
    print_section(["PREEMPTED", "NODE", "BY"], preempted, show_all)
    if show_all or len(pending) <= MAX_ROWS:
        print_section(["PENDING", "WHY"], pending, show_all)
    else:
        by_workload = _grouped((workloads.get(pod, pod), message) for pod, message in pending)
        rows = [(name, len(messages), messages[-1]) for name, messages in by_workload.items()]
        print_section(["PENDING", "PODS", "WHY"], rows, show_all, summarised=True)


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, value in pairs:
        groups[name].append(value)
    return groups


def _workload(pod: Pod) -> str:
    """The pod's controller, or for a ReplicaSet its Deployment. Bare pods go by the stem of their name."""
    meta = pod.metadata
    if owner := meta.controller:
        return f"{meta.namespace}/{owner.name.removesuffix('-' + meta.labels.get('pod-template-hash', ''))}"
    stem = pod.key.rstrip("0123456789")
    return pod.key if stem == pod.key else f"{stem}*"
