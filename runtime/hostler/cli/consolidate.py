"""``hostler consolidate``."""

from hostler import planning
from hostler.cli.options import Options, ShowAll
from hostler.cli.output import counted, money, print_json, print_line, print_section, say
from hostler.cli.report import Report, ReportFile, Tables, scene_before_plan
from hostler.cli.what_if import Ignored, Labels, NoWait, opened, print_moves, selected


async def consolidate(
    *,
    options: Options = Options(),
    selector: Labels = None,
    ignore: Ignored = (),
    no_wait: NoWait = False,
    report: ReportFile = None,
    show_all: ShowAll = False,
) -> None:
    """Which nodes can be emptied together? Lists the moves in an order that works.

    Args:
        selector: Only nodes with these labels may go.
    """
    async with opened(options) as (inputs, sandbox, advance):
        among = None if selector is None else set(selected(sandbox, selector))
        result = await planning.consolidate(
            sandbox, among=among, ignore=ignore, wait=not no_wait, on_progress=advance
        )
    saving = f", saving {money(result.saving)}" if result.saving else ""
    nodes, moves = counted(len(sandbox.store.nodes), "node"), counted(len(result.moves), "move")
    verdict = f"{len(result.remove):,} of {nodes} can go after {moves}{saving}."
    if result.tight_count > len(result.remove):
        say(f"note: a profile that packs pods more tightly might free {counted(result.tight_count, 'node')}")
    if options.output == "json":
        print_json(result)
    else:
        print_moves(result.moves, result.preempted, show_all)
        print_section(["MUST STAY", "WHY"], [(each.node, each.reason) for each in result.kept], show_all)
        print_section(["REMOVE"], [(name,) for name in result.remove], show_all)
        print_line(verdict, style="bold")
    if report is not None:
        removed = [{"node": name} for name in result.remove]
        tables: Tables = {"Remove": removed, "Moves": result.moves, "Must stay": result.kept}
        page = Report("consolidate", verdict, tables=tables, marked=result.remove, mark_meaning="can go")
        page.write(report, await scene_before_plan(inputs, sandbox))
