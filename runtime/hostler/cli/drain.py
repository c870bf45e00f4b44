"""``hostler drain``."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from hostler import planning
from hostler.cli.options import Options, ShowAll
from hostler.cli.output import counted, print_json, print_line, print_section, warn
from hostler.cli.report import Report, ReportFile, Tables, scene_before_plan
from hostler.cli.what_if import Ignored, Labels, NoWait, opened, print_moves, selected
from hostler.errors import InputError
from hostler.objects import ZONE_LABEL
from hostler.planning.evictions import Obstacle
from hostler.planning.sandbox import Progress, Sandbox

_Losses = dict[tuple[str, str], planning.Drain]
"""By ``node`` and a node's name, or by a label and one of its values."""


async def drain(
    *nodes: str,
    options: Options = Options(),
    selector: Labels = None,
    each: bool = False,
    by: Annotated[str | None, Parameter(metavar="LABEL")] = None,
    ignore: Ignored = (),
    no_wait: NoWait = False,
    report: ReportFile = None,
    show_all: ShowAll = False,
) -> bool:
    """Can these nodes go? Says where each of their pods would land, or what blocks it.

    Args:
        nodes: The nodes to drain together.
        selector: Drain the nodes with these labels too, such as a whole zone.
        each: Try every node alone, and then every zone. Named or selected nodes narrow it.
        by: With --each, try only the sets of nodes that share a value of this label.
    """
    if not (nodes or selector is not None or each):
        raise InputError("say what to drain: NODE..., --selector LABELS or --each")
    if by is not None and not each:
        raise InputError("--by goes with --each")
    async with opened(options) as (inputs, sandbox, advance):
        names = [*nodes, *([] if selector is None else selected(sandbox, selector))]
        if each:
            losses = await _losses(sandbox, names, by, ignore, not no_wait, advance)
        else:
            result = await planning.drain(
                sandbox, names, ignore=ignore, wait=not no_wait, on_progress=advance
            )
    page = _print_losses(losses, options, show_all) if each else _print_drain(result, options, show_all)
    if report is not None:
        page.write(report, await scene_before_plan(inputs, sandbox))
    return not page.tables["Blocked"]


async def _losses(
    sandbox: Sandbox,
    names: list[str],
    by: str | None,
    ignore: Sequence[Obstacle],
    wait: bool,
    advance: Progress,
) -> _Losses:
    labels = [by]
    if by is None and not names and any(ZONE_LABEL in node.labels for node in sandbox.store.nodes):
        labels.append(ZONE_LABEL)
    among = names or None
    losses: _Losses = {}
    for label in labels:
        drains = await planning.drain_each(
            sandbox, by=label, among=among, ignore=ignore, wait=wait, on_progress=advance
        )
        losses |= {(label or "node", name): loss for name, loss in drains.items()}
    return losses


def _print_drain(result: planning.Drain, options: Options, show_all: bool) -> Report:
    counts = f"{counted(len(result.moves), 'move')}, {len(result.blocked):,} blocked"
    verdict = f"{counted(len(result.nodes), 'node')} {'cannot' if result.blocked else 'can'} go: {counts}."
    warn(result.warnings)
    if options.output == "json":
        print_json(result)
    else:
        print_moves(result.moves, result.preempted, show_all)
        rows = [(each.pod, each.node, each.reason) for each in result.blocked]
        print_section(["BLOCKED", "NODE", "WHY"], rows, show_all)
        print_line(verdict, style="bold")
    tables: Tables = {"Blocked": result.blocked, "Moves": result.moves, "Preempted": result.preempted}
    return Report("drain", verdict, tables=tables, marked=result.nodes, mark_meaning="drained")


def _print_losses(losses: _Losses, options: Options, show_all: bool) -> Report:
    fatal = {key: loss.blocked for key, loss in losses.items() if loss.blocked}
    verdict = f"The cluster survives {len(losses) - len(fatal):,} of {len(losses):,} losses."
    rows = [
        (f"{by.rpartition('/')[2]} {name}", len(pods), pods[0].pod, pods[0].reason)
        for (by, name), pods in fatal.items()
    ]
    if options.output == "json":
        listed = [
            {"by": by, "name": name, "nodes": loss.nodes, "moves": loss.moves, "blocked": loss.blocked}
            for (by, name), loss in losses.items()
        ]
        blocked = dict.fromkeys(pod for pods in fatal.values() for pod in pods)
        print_json({"moves": [], "blocked": list(blocked), "each": listed})
    else:
        print_section(["LOSS OF", "BLOCKED", "SUCH AS", "WHY"], rows, show_all)
        print_line(verdict, style="bold")
    tables = {"Blocked": [dict(zip(("loss_of", "pods", "such_as", "why"), row, strict=True)) for row in rows]}
    needed = [name for by, name in fatal if by == "node"]
    return Report("drain", verdict, tables=tables, marked=needed, mark_meaning="cannot be lost")
