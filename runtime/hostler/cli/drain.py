"""``hostler drain``."""

from dataclasses import replace
from functools import partial

from hostler import planning
from hostler.cli.answer import Answer, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.output import counted, money, nodes_named, warn
from hostler.cli.prices import PricedOptions, opened_with_prices
from hostler.cli.scenes import scene_before_plan
from hostler.cli.tables import blocked_table, move_tables, nodes_table
from hostler.cli.waivers import evicted, ignored
from hostler.cli.what_if import By, Each, Ignored, Labels, NoWait, check_losses, loss_name, named, plan_map
from hostler.planning.losses import NODE, single_losses
from hostler.wording import some

_Losses = dict[tuple[str, str], planning.Drain]
"""By ``node`` and a node's name, or by a label and one of its values."""


async def drain(
    *nodes: str,
    options: PricedOptions = PricedOptions(),
    selector: Labels = None,
    each: Each = False,
    by: By = None,
    ignore: Ignored = (),
    no_wait: NoWait = False,
) -> bool:
    """Can these nodes go? Says where each of their pods would land, or what blocks it.

    Args:
        nodes: The nodes to drain together.
        selector: Drain the nodes with these labels too, such as a whole zone.
    """
    check_losses("say what to drain", nodes, selector, each, by)
    async with opened_with_prices(options) as (inputs, sandbox, advance, types):
        names = named(sandbox, nodes, selector)
        ask = partial(planning.drain, sandbox, ignore=ignore, wait=not no_wait, on_progress=advance)
        if each:
            losses = {key: await ask(lost) for key, lost in single_losses(sandbox, by, names or None).items()}
        else:
            result = await ask(names)
    answer = _answer_of_each(losses) if each else _answer(result, shows_cost=types is not None)
    plans = (evicted(sandbox, one.nodes, one.preempted) for one in (losses.values() if each else [result]))
    answer = replace(answer, waivers=ignored(sandbox, ignore, plans, wait=not no_wait))
    return await deliver(answer, options, partial(scene_before_plan, inputs, sandbox))


def _answer(result: planning.Drain, *, shows_cost: bool) -> Answer:
    warn(result.warnings)
    nodes, is_refused = nodes_named(result.nodes), bool(result.blocked)
    if is_refused:
        verdict = f"{nodes} cannot go: {counted(len(result.blocked), 'pod')} blocked."
    else:
        verdict = f"{nodes} can go: {counted(len(result.moves), 'move')}, 0 blocked."
    return Answer(
        "drain",
        not is_refused,
        verdict,
        result,
        plan_map("drain", result.nodes, result.blocked, "can go"),
        [*move_tables(result.moves, result.preempted, is_refused=is_refused), blocked_table(result.blocked)],
        [f"These nodes cost {money(result.cost)}."] if shows_cost and result.cost is not None else [],
        details=[nodes_table(result.nodes)],
    )


def _answer_of_each(losses: _Losses) -> Answer:
    warn([f"{loss_name(*key)}: {line}" for key, loss in losses.items() for line in loss.warnings])
    fatal = {key: loss.blocked for key, loss in losses.items() if loss.blocked}
    verdict = f"The cluster survives {len(losses) - len(fatal):,} of {len(losses):,} losses"
    verdict += f", but not that of {some([loss_name(*key) for key in fatal])}." if fatal else "."
    rows = [
        (loss_name(by, name), len(pods), pods[0].pod, pods[0].reason) for (by, name), pods in fatal.items()
    ]
    listed = [
        {
            "by": by,
            "name": name,
            "nodes": loss.nodes,
            "moves": loss.moves,
            "blocked": loss.blocked,
            "cost": loss.cost,
            "warnings": loss.warnings,
        }
        for (by, name), loss in losses.items()
    ]
    blocked = dict.fromkeys(pod for pods in fatal.values() for pod in pods)
    result = {"moves": [], "blocked": list(blocked), "each": listed}
    tables = [Table("Losses that are blocked", ["loss of", "blocked", "such as", "why"], rows, is_bad=True)]
    shown = Map("before any drain", [name for by, name in fatal if by == NODE], "cannot go, even alone")
    return Answer("drain", not fatal, verdict, result, shown, tables)
