"""Which of the feasible nodes is best. Every one of them is scored."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np

from hostler.engine.answers import Scores, checked_scores
from hostler.engine.drivers import SyncDriver
from hostler.engine.errors import PluginError
from hostler.engine.plans import Plan
from hostler.engine.steps import FEW_ROWS, Step
from hostler.framework.cycle_state import CycleState
from hostler.framework.status import Code, Status
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Ints

RawScores = list[tuple[Step[Scores], Ints | int]]


async def raw_scores(
    plan: Plan, pod: PodInfo, state: CycleState, feasible: Nodes, everywhere: Nodes, driver: SyncDriver
) -> RawScores:
    """Run pre_score, and then each scorer that did not skip. A plain number stands for all nodes."""
    for hook in plan.hooks["pre_score"]:
        answer = (
            await driver.call(hook, pod, feasible, state) if hook.waits else hook.call(pod, feasible, state)
        )
        if answer is Status.SKIP:
            state.skip_scores.add(hook.plugin)
        elif answer is not None and (status := hook.status(answer, Code.SKIP)):
            raise PluginError(hook.plugin, hook.method, status.message)
    found, jobs, rows = [], [], feasible.rows
    few = rows is not None and len(rows) <= FEW_ROWS
    for step in plan.scorers:
        if step.name in state.skip_scores:
            continue
        cached = None if few else step.cached
        if not step.eager:
            nodes, wanted = (feasible, None) if cached is None else (everywhere, rows)
            scores, job = step.request(driver, pod, nodes, wanted, state)
            jobs += [job] if job else []
        elif cached is None:
            scores = step.fresh(pod, feasible, state)
        else:
            outdated, scores = cached.outdated(), cached.answers
            if outdated is None or cached.version != cached.journal.version:
                step.repair(cached, outdated, pod, everywhere, state)
        found.append((step, scores, cached is not None and rows is not None))
    if jobs:
        await driver.together(jobs)
    return [
        (step, feasible.narrow(s.values) if covers_all and not isinstance(s.values, int) else s.values)
        for step, s, covers_all in found
    ]


def weighted(step: Step[Scores], raw: Ints, pod: PodInfo, state: CycleState) -> Ints:
    """One plugin's part of the total. It may be the cached array itself, so do not change it."""
    if step.normalize is not None:
        raw = checked_scores(
            step.normalize, step.normalize.call(pod, raw.copy(), state), len(raw), final=True
        )
    return raw if step.weight == 1 else raw * step.weight


def total(raw: RawScores, pod: PodInfo, state: CycleState) -> Ints | None:
    """The totals, less what is the same for all nodes and so cannot change the winner; None if that is
    all."""
    totals = None
    for step, scores in raw:
        if not isinstance(scores, int):
            part = weighted(step, scores, pod, state)
            totals = part if totals is None else totals + part
    return totals


def by_plugin(raw: RawScores, pod: PodInfo, state: CycleState, count: int) -> Iterable[tuple[str, Ints]]:
    for step, scores in raw:
        yield (
            step.name,
            weighted(step, np.full(count, scores) if isinstance(scores, int) else scores, pod, state),
        )


def best(totals: Ints | None, count: int, pod: PodInfo, seed: int) -> int:
    """The position of a top scorer. The seed and the pod's name draw among ties, evenly and with no memory,
    so batches, forks and dry runs cannot shift a later draw."""
    draw = (crc32(pod.key.encode()) + (seed << 32) + seed) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
    if totals is None:
        return draw * count >> 64
    ties = (totals == totals[totals.argmax()]).nonzero()[0]
    return int(ties[draw * len(ties) >> 64])
