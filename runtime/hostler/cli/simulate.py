"""``hostler simulate``."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from time import perf_counter

from hostler import manifests
from hostler.cli.answer import Answer, AnswerOptions, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.inputs import Inputs, calm_collector, read_inputs
from hostler.cli.options import File
from hostler.cli.output import (
    MAX_ROWS,
    counted,
    progress,
    warn,
)
from hostler.cli.scenes import scene_of
from hostler.cli.tables import pending_table, preempted_table
from hostler.cluster.embedded import EmbeddedCluster
from hostler.errors import InputError
from hostler.objects import Document, Node, Pod
from hostler.objects.features import Release
from hostler.planning.simulate import Simulation
from hostler.planning.simulate import simulate as run_simulation
from hostler.wording import some
from hostler.workloads.ownership import workload_address

_HINT = "For the reasons and what would help, run the same with: explain --after-simulate"
_MOMENT = "after the simulation"


async def simulate(*, options: AnswerOptions = AnswerOptions(), save: File = None) -> bool:
    """Schedules every pending pod on a copy of the cluster, until nothing moves.

    Args:
        save: Write the resulting cluster to this file, which any command takes as -f.
    """
    inputs = await read_inputs(options, runs_controllers=True)
    calm_collector()
    started = perf_counter()
    result = await simulated(inputs)
    answer = _answer(result, perf_counter() - started, summarises=options.output == "table")

    async def scene() -> Document:
        return await scene_of(replace(inputs, objects=result.cluster.objects()), result.pending)

    if save is not None:
        followed = Release.of(inputs.settings.kubernetes_version, inputs.settings.feature_gates)
        try:
            manifests.save(result.cluster.objects(), save, followed)
        except InputError as error:
            verdict, failures = f"--save failed. {answer.verdict}", [str(error), *answer.failures]
            await deliver(replace(answer, is_yes=False, verdict=verdict, failures=failures), options, scene)
            raise
    return await deliver(answer, options, scene)


async def simulated(inputs: Inputs) -> Simulation:
    """Run the simulation under a progress bar, and warn of what was not made or will not run."""
    waiting = sum(isinstance(obj, Pod) and not obj.spec.node_name for obj in inputs.objects)
    with progress("Scheduling", waiting or None) as advance:
        cluster = EmbeddedCluster(inputs.objects, offline=True)
        cluster.clock.advance_to(inputs.now_s)
        result = await run_simulation(cluster, inputs.profiles, inputs.settings, on_progress=advance)
    warn(result.failures)
    return result


def _answer(result: Simulation, elapsed_s: float, *, summarises: bool) -> Answer:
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
    lists = {name: getattr(result, name) for name in ("placed", "pending", "preempted", "failures")}
    return Answer(
        "simulate",
        not result.pending,
        verdict,
        lists | {"summary": summary},
        Map(_MOMENT),
        _tables(result, summarises),
        [_HINT] if result.pending else [],
        figures={name.capitalize(): len(lists[name]) for name in ("placed", "pending", "preempted")},
        figures_moment=_MOMENT,
    ).with_failures(result.failures)


def _tables(result: Simulation, summarises: bool) -> list[Table]:
    """A long one is summarised by workload."""
    workloads = {pod.key: _workload(pod) for pod in result.cluster.objects(Pod)} if summarises else {}
    placed = Table("Placed", ["pod", "node"], [(each.pod, each.node) for each in result.placed])
    pending = pending_table("Pending", result.pending)
    if summarises and len(result.placed) > MAX_ROWS:
        by_workload = _grouped((workloads[each.pod], each.node) for each in result.placed)
        rows = [(name, len(nodes), some(list(dict.fromkeys(nodes)))) for name, nodes in by_workload.items()]
        placed = placed._replace(summary=Table("Placed", ["workload", "pods", "nodes"], rows))
    if summarises and len(result.pending) > MAX_ROWS:
        by_workload = _grouped((workloads.get(each.pod, each.pod), each.message) for each in result.pending)
        rows = [(name, len(messages), messages[-1]) for name, messages in by_workload.items()]
        pending = pending._replace(summary=Table("Pending", ["pending", "pods", "why"], rows))
    return [placed, preempted_table(result.preempted), pending]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, value in pairs:
        groups[name].append(value)
    return groups


def _workload(pod: Pod) -> str:
    """The pod's controller, or for a ReplicaSet its Deployment. Bare pods go by the stem of their name."""
    if address := workload_address(pod):
        return address.partition(" ")[2]
    stem = pod.key.rstrip("0123456789")
    return pod.key if stem == pod.key else f"{stem}*"
