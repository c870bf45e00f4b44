"""``hostler audit``."""

from collections import Counter
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from hostler.cli.answer import Answer, AnswerOptions, Map, Table, Waiver
from hostler.cli.delivery import deliver
from hostler.cli.output import counted, warn
from hostler.cli.scenes import scene_before_plan
from hostler.cli.what_if import opened, warn_if_podless
from hostler.planning.audit.findings import CHECKS, Check
from hostler.planning.audit.planner import Audit
from hostler.planning.audit.planner import audit as run_audit

_Checks = Annotated[tuple[Check, ...], Parameter(show_default=False)]


async def audit(*, options: AnswerOptions = AnswerOptions(), check: _Checks = (), skip: _Checks = ()) -> bool:
    """What will hurt at the next drain, rollout or outage? Each finding comes with a remedy.

    With -n, only that namespace's objects are judged, against the whole cluster.

    Args:
        check: Make only this check. Repeatable.
        skip: Leave this check out. Repeatable.
    """
    checks = [each for each in check or CHECKS if each not in skip]
    async with opened(options) as (inputs, sandbox, advance):
        result = await run_audit(sandbox, checks=checks, namespace=options.namespace, on_progress=advance)
    warn_if_podless(sandbox)
    return await deliver(
        _answer(result, options.namespace), options, partial(scene_before_plan, inputs, sandbox)
    )


def _answer(result: Audit, namespace: str | None) -> Answer:
    warn(result.warnings)
    findings, workloads = result.findings, counted(result.workload_count, "workload")
    workloads += "" if namespace is None else f" of namespace {namespace}"
    verdict = f"Nothing was found in {workloads}."
    if findings:
        tally = (f"{count:,} {name}" for name, count in Counter(each.check for each in findings).items())
        verdict = f"{counted(len(findings), 'finding')} in {workloads}: {', '.join(tally)}."
    left_out = [each for each in CHECKS if each not in result.checks]
    tables = [
        Table(
            "Findings",
            ["finding", "object", "detail"],
            [(f.check, f"{f.kind} {f.object}", f.detail) for f in findings],
            is_bad=True,
        ),
        Table("Remedies", ["for", "remedy"], [(f"{f.kind} {f.object}", f.remedy) for f in findings]),
    ]
    what = f"{len(left_out)} of the {len(CHECKS)} checks"
    waivers = [Waiver("checks", what, remark=f"Not checked: {', '.join(left_out)}.")] if left_out else []
    return Answer("audit", not findings, verdict, result, Map("as audited"), tables, waivers=waivers)
