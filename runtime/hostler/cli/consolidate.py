"""``hostler consolidate``."""

from hostler import planning
from hostler.cli.options import Options
from hostler.cli.output import counted, print_json, print_line, print_section
from hostler.cli.what_if import Ignored, Labels, ShowAll, opened, print_moves, selected


async def consolidate(
    *, options: Options = Options(), selector: Labels = None, ignore: Ignored = (), show_all: ShowAll = False
) -> None:
    """Which nodes can be emptied together? Lists the moves in an order that works.

    Args:
        selector: Only nodes with these labels may go.
    """
    async with opened(options) as (_, sandbox, advance):
        among = None if selector is None else set(selected(sandbox, selector))
        result = await planning.consolidate(sandbox, among=among, ignore=ignore, on_progress=advance)
    if options.output == "json":
        print_json(result)
        return
    print_moves(result.moves, show_all)
    print_section(["MUST STAY", "WHY"], [(each.node, each.reason) for each in result.kept], show_all)
    print_section(["REMOVE"], [(name,) for name in result.remove], show_all)
    saving = f", saving {result.saving:,.10g}" if result.saving else ""
    nodes, moves = counted(len(sandbox.store.nodes), "node"), counted(len(result.moves), "move")
    print_line(f"{len(result.remove):,} of {nodes} can go after {moves}{saving}.", style="bold")
