"""``hostler defragment``."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler import planning
from hostler.cli.answer import Answer, AnswerOptions, Map, Table, Waiver
from hostler.cli.delivery import deliver
from hostler.cli.output import counted, nodes_named, warn
from hostler.cli.scenes import scene_before_plan
from hostler.cli.tables import pending_table, preempted_table
from hostler.cli.waivers import ignored, running
from hostler.cli.what_if import opened
from hostler.planning.defragment.planner import Waivable


async def defragment(
    *,
    options: AnswerOptions = AnswerOptions(),
    ignore: Annotated[tuple[Waivable, ...], Parameter(show_default=False)] = (),
) -> bool:
    """Which fewest moves let the pending pods and gangs start? Says what to cordon, evict and uncordon.

    Args:
        ignore: Evict pods in spite of this. Repeatable.
    """
    async with opened(options, serves_pending=True) as (inputs, sandbox, advance):
        result = await planning.defragment(sandbox, ignore=ignore, on_progress=advance)
    warn(result.warnings)
    plan = running(sandbox, {each.pod for each in result.moves} | {each.pod for each in result.preempted})
    answer = _answer(result, ignored(sandbox, ignore, [plan]))
    return await deliver(answer, options, partial(scene_before_plan, inputs, sandbox))


def _answer(result: planning.Defragmentation, waivers: Sequence[Waiver]) -> Answer:
    landings: dict[int, list[str]] = {}
    for move in result.moves:
        landings.setdefault(move.step, []).append(f"{move.pod} ({move.from_} -> {move.to})")
    steps = [
        (number, step.action, ", ".join(landings[number]) if number in landings else " ".join(step.names))
        for number, step in enumerate(result.steps, 1)
    ]
    tables = [
        Table("Steps", ["step", "do", "what"], steps),
        Table("Pods that would start", ["starts", "node"], [(each.pod, each.node) for each in result.placed]),
        preempted_table(result.preempted),
        pending_table("Still pending after the plan", result.pending),
    ]
    counts = f"{len(result.placed):,} placed, {len(result.pending):,} pending"
    remarks = ["Take the steps in order. After each, wait until the pods that it lets start are ready."]
    sources = sorted({move.from_ for move in result.moves})
    moves = counted(len(result.moves), "move") + (f" off {nodes_named(sources, 'node')}" if sources else "")
    return Answer(
        "defragment",
        not result.pending,
        f"{moves}: {counts}.",
        result,
        Map("before the plan", sources, "pods would move off it"),
        tables,
        remarks if steps else [],
        waivers=waivers,
    )
