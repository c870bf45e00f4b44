"""``hostler outage``."""

from functools import partial

from msgspec.structs import asdict

from hostler.cli.answer import Answer, AnswerOptions, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.options import Flag
from hostler.cli.output import counted, nodes_named, warn
from hostler.cli.scenes import scene_before_plan
from hostler.cli.tables import nodes_table, preempted_table
from hostler.cli.what_if import (
    By,
    Each,
    Labels,
    check_losses,
    loss_name,
    named,
    opened,
    warn_if_podless,
)
from hostler.planning.losses import NODE
from hostler.planning.outage.planner import outage as play_outage
from hostler.planning.outage.planner import outage_each
from hostler.planning.outage.report import AffectedWorkload, Outage, harm, worst_first
from hostler.wording import some

_NODES_STAY = "The dead nodes are taken to stay. If your cloud deletes them, add --delete-nodes."
_NODES_GO = " The dead nodes are taken to be deleted."


async def outage(
    *nodes: str,
    options: AnswerOptions = AnswerOptions(),
    selector: Labels = None,
    each: Each = False,
    by: By = None,
    delete_nodes: Flag = False,
) -> bool:
    """What happens if these nodes die? Says what survives, what comes back, and why the rest does not.

    Args:
        nodes: The nodes that die together.
        selector: The nodes with these labels die too, such as a whole zone.
        delete_nodes: Their Node objects are deleted, as a cloud does once the machines are gone.
    """
    check_losses("say which nodes die", nodes, selector, each, by)
    async with opened(options) as (inputs, sandbox, advance):
        names = named(sandbox, nodes, selector)
        if each:
            ranked = await outage_each(
                sandbox, by=by, among=names or None, delete_nodes=delete_nodes, on_progress=advance
            )
        else:
            result = await play_outage(sandbox, names, delete_nodes=delete_nodes, on_progress=advance)
    warn_if_podless(sandbox)
    answer = _answer_of_each(ranked, delete_nodes) if each else _answer(result, delete_nodes)
    return await deliver(answer, options, partial(scene_before_plan, inputs, sandbox))


def _answer(result: Outage, delete_nodes: bool) -> Answer:
    warn(result.warnings)
    workloads = result.workloads
    remarks = []
    if down_count := harm(workloads)[2]:
        remarks.append(f"{counted(down_count, 'workload')} would have no ready pod at first.")
    if result.last_eviction_s is not None:
        minutes = counted(max(1, round(result.last_eviction_s / 60)), "minute")
        remarks.append(f"The last pod is evicted about {minutes} after the loss.")
    rows = [(_label(w), w.wanted, w.had, w.surviving, w.ready, w.reason) for w in workloads]
    headings = "workload", "wanted", "had", "surviving", "ready", "why"
    title = "Ready pods: had before the outage, surviving just after, and ready in the end"
    return Answer(
        "outage",
        result.recovers,
        _verdict(result) + _NODES_GO * delete_nodes,
        result,
        Map("before the outage", result.nodes, "would be lost"),
        [Table(title, headings, rows, is_bad=not result.recovers), preempted_table(result.preempted)],
        remarks,
        details=[nodes_table(result.nodes)],
    )


def _verdict(result: Outage) -> str:
    workloads, loss = result.workloads, f"the loss of {nodes_named(result.nodes, 'node')}"
    if result.recovers:
        return f"Every workload recovers from {loss}: {len(workloads):,} affected."
    short = f"{sum(bool(w.missing) for w in workloads):,} of {counted(len(workloads), 'affected workload')}"
    if result.depends_on_tie:
        return f"{short} may not recover from {loss}, as that depends on a tie: in some runs, all do."
    if result.shortfall_varies:
        return f"No run recovers from {loss}. Ties decide only what is missing, with {short} at risk."
    return f"{short} would not recover from {loss}."


def _answer_of_each(ranked: dict[tuple[str, str], Outage], delete_nodes: bool) -> Answer:
    warn(list(dict.fromkeys(line for each in ranked.values() for line in each.warnings)))
    fatal = [key for key, each in ranked.items() if not each.recovers]
    losses = "1 loss" if len(ranked) == 1 else f"{len(ranked):,} losses"
    verdict = f"Every workload recovers from each loss: {losses} tried."
    by_luck = sum(ranked[key].depends_on_tie for key in fatal)
    if certain := len(fatal) - by_luck:
        verdict = f"After {certain:,} of {losses}, some workload would not recover."
        verdict += f" After {by_luck:,} more, that depends on a tie." if by_luck else ""
    elif by_luck:
        verdict = f"After {by_luck:,} of {losses}, some workload may not recover, as that depends on a tie."
    if fatal:
        verdict += f" At risk: {some([loss_name(*key) for key in fatal])}."
    remarks = [_NODES_STAY] if fatal and not delete_nodes else []
    rows, worst = [], dict[tuple[str, str], AffectedWorkload]()
    for key, loss in ranked.items():
        stay_down, missing, down_at_first, _ = harm(loss.workloads)
        if missing or down_at_first:
            first = loss.workloads[0]
            why = first.reason or "it has no ready pod until its replacement starts"
            why += " (no run recovers)" if loss.shortfall_varies and not loss.depends_on_tie else ""
            rows.append((loss_name(*key), down_at_first, stay_down, missing, _label(first), why))
        for each in loss.workloads:
            known = worst.setdefault((each.kind, each.name), each)
            if (each.ready, each.surviving) < (known.ready, known.surviving):
                worst[each.kind, each.name] = each
    listed = [{"by": by, "name": name, **asdict(loss)} for (by, name), loss in ranked.items()]
    result = {"workloads": worst_first(list(worst.values())), "each": listed}
    headings = "loss of", "down at first", "stay down", "pods missing", "such as", "why"
    needed = [name for by, name in fatal if by == NODE]
    return Answer(
        "outage",
        not fatal,
        verdict + _NODES_GO * delete_nodes,
        result,
        Map("before any outage", needed, "a workload may not recover from its loss"),
        [Table("Losses that do harm", headings, rows, is_bad=bool(fatal))],
        remarks,
    )


def _label(workload: AffectedWorkload) -> str:
    return f"{workload.kind} {workload.name}"
