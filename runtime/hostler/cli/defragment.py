"""``hostler defragment``."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler import planning
from hostler.cli.answer import Answer, AnswerOptions, Table, deliver
from hostler.cli.output import counted, warn
from hostler.cli.report import scene_before_plan
from hostler.cli.what_if import opened, preempted_table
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
    return await deliver(_answer(result), options, partial(scene_before_plan, inputs, sandbox))


def _answer(result: planning.Defragmentation) -> Answer:
    landings: dict[int, list[str]] = {}
    for move in result.moves:
        landings.setdefault(move.step, []).append(f"{move.pod} ({move.from_} -> {move.to})")
    steps = [
        (number, step.action, ", ".join(landings[number]) if number in landings else " ".join(step.names))
        for number, step in enumerate(result.steps, 1)
    ]
    tables = [
        Table("Steps", ["step", "do", "what"], steps),
        Table("Placed", ["starts", "node"], [(each.pod, each.node) for each in result.placed]),
        preempted_table(result.preempted),
        Table("Pending", ["pending", "why"], [(each.pod, each.message) for each in result.pending]),
    ]
    counts = f"{len(result.placed):,} placed, {len(result.pending):,} pending"
    remarks = ["Take the steps in order. After each, wait until the pods that it lets start are ready."]
    return Answer(
        "defragment",
        not result.pending,
        f"{counted(len(result.moves), 'move')}: {counts}.",
        result,
        tables,
        remarks if steps else [],
        marked=sorted({move.from_ for move in result.moves}),
        mark_meaning="pods move off it",
    )
