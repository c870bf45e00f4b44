"""``hostler consolidate``."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler import planning
from hostler.cli.answer import Answer, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.node_groups import NodeGroupsFile, additions_table, naming, read_groups
from hostler.cli.options import Flag
from hostler.cli.output import counted, money, say, warn
from hostler.cli.prices import PricedOptions, opened_with_prices
from hostler.cli.scenes import scene_before_plan
from hostler.cli.tables import move_tables
from hostler.cli.waivers import evicted, ignored
from hostler.cli.what_if import Ignored, Labels, NoWait, selected
from hostler.errors import InputError
from hostler.wording import some


async def consolidate(
    *,
    options: PricedOptions = PricedOptions(),
    selector: Labels = None,
    ignore: Ignored = (),
    no_wait: NoWait = False,
    replace: Flag = False,
    node_groups: NodeGroupsFile = None,
    headroom: Annotated[str | None, Parameter(metavar="PERCENT")] = None,
    min_nodes: Annotated[
        tuple[str, ...], Parameter(metavar="[POOL=]N", show_default=False, json_list=False)
    ] = (),
    pool_label: Annotated[str, Parameter(metavar="LABEL", show_default=False)] = "pool",
    survive_node_loss: Flag = False,
) -> bool:
    """Which nodes can be emptied together? Lists the moves in an order that works.

    Args:
        selector: Only nodes with these labels may go.
        replace: Add cheaper nodes where that saves more. --node-groups implies it.
        headroom: Keep this share of each pool's CPU and memory free, such as 20%.
        min_nodes: Keep so many nodes in each pool, or in the one named. Repeatable.
        pool_label: The label that makes a pool, or zone. Default: the cloud's, else the instance type.
        survive_node_loss: Every workload must still recover from the loss of any one node.
    """
    share, minimums, groups = _share(headroom), _minimums(min_nodes), read_groups(node_groups)
    async with opened_with_prices(options) as (inputs, sandbox, advance, types):
        with naming(node_groups):
            result = await planning.consolidate(
                sandbox,
                among=None if selector is None else set(selected(sandbox, selector)),
                ignore=ignore,
                wait=not no_wait,
                replace=replace,
                node_groups=groups,
                instance_types=types,
                headroom=share,
                min_nodes=minimums,
                pool_label=pool_label,
                survive_node_loss=survive_node_loss,
                on_progress=advance,
            )
    saving = f", saving {money(result.saving)}" if result.saving else ""
    nodes, moves = counted(len(sandbox.store.nodes), "node"), counted(len(result.moves), "move")
    added = f"{counted(sum(each.count for each in result.add), 'new node')} and " if result.add else ""
    verdict = f"{len(result.remove):,} of {nodes} can go after {added}{moves}{saving}"
    verdict += f": {some(result.remove)}." if result.remove else "."
    warn(result.warnings)
    if result.tight_count > len(result.remove) and not (share or survive_node_loss):
        say(f"note: a profile that packs pods more tightly might free {counted(result.tight_count, 'node')}")
    tables = [
        additions_table(result.add),
        *move_tables(result.moves, result.preempted),
        Table("Must stay", ["must stay", "why"], [(each.node, each.reason) for each in result.kept]),
        Table("Remove", ["remove"], [(name,) for name in result.remove]),
    ]
    plan = evicted(sandbox, result.remove, result.preempted)
    answer = Answer(
        "consolidate",
        True,
        verdict,
        result,
        Map("before the plan", result.remove, "can go"),
        tables,
        waivers=ignored(sandbox, ignore, [plan], wait=not no_wait),
        only_measures=True,
    )
    return await deliver(answer, options, partial(scene_before_plan, inputs, sandbox))


def _share(text: str | None) -> float:
    """``0.2`` is refused, as it could mean a fifth."""
    if text is None:
        return 0
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]+%|%)?", text):
        raise InputError(f"--headroom: {text!r} is not a percentage below 100, such as 20%")
    return float(text.removesuffix("%")) / 100


def _minimums(entries: Sequence[str]) -> dict[str, int]:
    minimums = {}
    for entry in entries:
        pool, _, count = entry.rpartition("=")
        if not re.fullmatch("[0-9]{1,9}", count):
            raise InputError(f"--min-nodes: {entry!r} is not a whole number, or POOL=N")
        minimums[pool] = int(count)
    return minimums
