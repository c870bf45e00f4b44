"""``hostler rollout``."""

import dataclasses
from functools import partial
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import asdict, replace

from hostler.cli import transcript
from hostler.cli.answer import Answer, AnswerOptions, Map, Table
from hostler.cli.delivery import deliver
from hostler.cli.inputs import Inputs
from hostler.cli.options import FileName
from hostler.cli.output import counted, warn
from hostler.cli.scenes import scene_before_plan
from hostler.cli.tables import preempted_table
from hostler.cli.what_if import opened
from hostler.errors import InputError
from hostler.manifests import load_change
from hostler.manifests.change_sets import unchanged_in
from hostler.planning.rollout import Rollout, planner

_Applied = Annotated[
    tuple[FileName, ...], Parameter(metavar="FILE", allow_leading_hyphen=True, json_list=False)
]


async def rollout(*, apply: _Applied, options: AnswerOptions = AnswerOptions()) -> bool:
    """Will this change roll out? Says where each workload ends, and what stops it.

    Args:
        apply: The change, as for kubectl apply: a file, a folder, or - for standard input. Repeatable.
    """
    if [*apply, *options.files].count("-") > 1:
        raise InputError("standard input can be read only once: give - to one of --apply and -f")
    change = load_change(apply, namespace=options.namespace)
    async with opened(options) as (inputs, sandbox, advance):
        result = await planner.rollout(
            sandbox, dataclasses.replace(change, beside=inputs.custom_objects), on_progress=advance
        )
    unchanged = unchanged_in(change, inputs.custom_objects)
    result = replace(result, unchecked=[name for name in result.unchecked if name not in unchanged])
    _count_only_the_change(inputs, result)
    warn(result.warnings)
    return await deliver(_answer(result), options, partial(scene_before_plan, inputs, sandbox))


def _count_only_the_change(inputs: Inputs, result: Rollout) -> None:
    """A dump shows the room that is taken, whatever pods its operators and quotas leave unmade."""
    left_out = transcript.current()
    known = {str(each) for each in inputs.custom_objects if each.metadata.uid}
    left_out.unchecked = list(
        dict.fromkeys([*(n for n in left_out.unchecked if n not in known), *result.unchecked])
    )
    left_out.refused.clear()


def _answer(result: Rollout) -> Answer:
    rows = [
        (f"{each.kind} {each.name}", each.wanted, each.ready, each.updated, str(each.complete).lower())
        for each in result.workloads
    ]
    failures = [each.split(": ", 1) for each in result.failures]
    failed = {address for address, _ in failures}
    notes = {f"{each.kind} {each.name}": each.reason for each in result.workloads if each.reason}
    tables = [
        Table("Workloads after the change", ["workload", "wanted", "ready", "updated", "complete"], rows),
        preempted_table(result.preempted),
        Table("Failures", ["fails", "why"], failures, is_bad=True),
    ]
    remarks = [f"{address}: {reason}" for address, reason in notes.items() if address not in failed]
    done = f"{sum(each.complete for each in result.workloads):,} of {counted(len(rows), 'workload')} complete"
    if result.unchecked and not failures:
        verdict = f"The change causes no failure in what was checked: {done}."
    elif not failures:
        fate = "rolls out" if all(each.complete for each in result.workloads) else "causes no failure"
        verdict = f"The change {fate}: {done}." if rows else "The change applies, and has no workloads."
    else:
        fate = "may not roll out, as that depends on a tie" if result.depends_on_tie else "does not roll out"
        verdict = f"The change {fate}: {done}, {counted(len(failures), 'failure')}."
    fields = {name: value for name, value in asdict(result).items() if name != "unchecked"}
    return Answer("rollout", not failures, verdict, fields, Map("before the change"), tables, remarks)
