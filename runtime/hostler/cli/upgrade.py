"""``hostler upgrade``."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler.cli.answer import Answer, Table, Waiver
from hostler.cli.delivery import deliver
from hostler.cli.node_groups import naming, read_groups
from hostler.cli.options import FileName, Flag
from hostler.cli.output import counted, money, nodes_named, warn
from hostler.cli.prices import PricedOptions, opened_with_prices
from hostler.cli.scenes import scene_before_plan
from hostler.cli.tables import blocked_table, nodes_table, preempted_table
from hostler.cli.waivers import evicted, ignored
from hostler.cli.what_if import Ignored, Labels, named, plan_map, warn_if_podless
from hostler.errors import InputError
from hostler.planning.upgrade.planner import Upgrade
from hostler.planning.upgrade.planner import upgrade as play_upgrade
from hostler.wording import some


async def upgrade(
    *nodes: str,
    options: PricedOptions = PricedOptions(),
    selector: Labels = None,
    max_surge: Annotated[str, Parameter(metavar="N")] = "1",
    max_unavailable: Annotated[str, Parameter(metavar="N")] = "0",
    node_groups: Annotated[FileName | None, Parameter(metavar="FILE", allow_leading_hyphen=True)] = None,
    cordon_all: Flag = False,
    allow_pending: Flag = False,
    ignore: Ignored = (),
) -> bool:
    """Can these nodes be replaced in turn? Plays a surge upgrade, and names the pod that would block it.

    Args:
        nodes: The nodes to replace.
        selector: Replace the nodes with these labels too, such as a whole pool.
        max_surge: How many new nodes join before a drain, or a percentage.
        max_unavailable: How many more nodes are drained before their replacements join, or a percentage.
        node_groups: Karpenter NodePools, or a Node as each group's template. Default: copies of the old.
        cordon_all: Cordon all the old nodes at the start, as EKS does.
        allow_pending: Let a pod wait for a node that joins after its drain.
        ignore: Evict pods in spite of this. Repeatable.
    """
    if not nodes and selector is None:
        raise InputError("say which nodes to replace: NODE... or --selector LABELS")
    groups = read_groups(node_groups)
    async with opened_with_prices(options) as (inputs, sandbox, advance, types):
        names = list(dict.fromkeys(named(sandbox, nodes, selector)))
        with naming(node_groups):
            result = await play_upgrade(
                sandbox,
                names,
                max_surge=max_surge,
                max_unavailable=max_unavailable,
                node_groups=groups,
                instance_types=types,
                cordon_all=cordon_all,
                allow_pending=allow_pending,
                ignore=ignore,
                on_progress=advance,
            )
    warn_if_podless(sandbox)
    waivers = ignored(sandbox, ignore, [evicted(sandbox, names, result.preempted)])
    waivers += [Waiver("pending", "pods that wait for a later node")] * allow_pending
    return await deliver(
        _answer(result, names, waivers), options, partial(scene_before_plan, inputs, sandbox)
    )


def _answer(result: Upgrade, names: list[str], waivers: Sequence[Waiver]) -> Answer:
    warn(result.warnings)
    nodes, remarks = nodes_named(names), []
    if result.blocked:
        blocked = counted(len(result.blocked), "pod")
        verdict = f"{nodes} cannot be replaced: {blocked} blocked, from step {len(result.steps):,} on."
    else:
        moves = counted(sum(len(step.moves) for step in result.steps), "move")
        verdict = f"{nodes} can be replaced in {counted(len(result.steps), 'step')}, with {moves}."
    if any("local storage" in each.reason for each in result.blocked):
        remarks.append("If your upgrade evicts pods with local storage, add --ignore local-storage.")
    if result.old_cost is not None and result.new_cost is not None:
        remarks.append(
            f"The old nodes cost {money(result.old_cost)}, and the new ones {money(result.new_cost)}."
        )
    rows = [
        (
            number,
            _listed(step.surge),
            _listed(step.drain),
            len(step.moves),
            _listed(step.add[len(step.surge) :]),
        )
        for number, step in enumerate(result.steps, 1)
    ]
    title = "Steps that were tried; the last is blocked" if result.blocked else "Steps"
    tables = [
        Table(title, ["step", "add", "drain", "moves", "then add"], rows),
        preempted_table(result.preempted),
        blocked_table(result.blocked),
    ]
    return Answer(
        "upgrade",
        not result.blocked,
        verdict,
        result,
        plan_map("upgrade", names, result.blocked, "can be replaced"),
        tables,
        remarks,
        waivers=waivers,
        details=[nodes_table(names)],
    )


def _listed(names: list[str]) -> str:
    return some(names) or "-"
