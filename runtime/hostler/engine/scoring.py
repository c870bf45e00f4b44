"""Which of the feasible nodes is best. Every one of them is scored."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np

from hostler.engine.answers import Points, Scores
from hostler.engine.drivers import SyncDriver
from hostler.engine.plans import Plan
from hostler.engine.steps import FEW_ROWS, Step
from hostler.framework.cycle_state import CycleState
from hostler.framework.status import Code, Status
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Ints

RawScores = list[tuple[Step[Scores], Points | int]]

_SCRAMBLE, _64_BITS = 0x9E3779B97F4A7C15, 2**64 - 1


async def pre_score(plan: Plan, pod: PodInfo, state: CycleState, feasible: Nodes, driver: SyncDriver) -> None:
    for hook in plan.hooks["pre_score"]:
        answer = (
            hook.ask(pod, feasible, state) if hook.is_plain else await driver.call(hook, pod, feasible, state)
        )
        if answer is Status.SKIP:
            state.skip_scores.add(hook.plugin)
        elif answer is not None and (status := hook.status(answer, Code.SKIP)):
            raise hook.failure(status.message)


async def raw_scores(
    scorers: list[Step[Scores]],
    pod: PodInfo,
    state: CycleState,
    feasible: Nodes,
    everywhere: Nodes,
    driver: SyncDriver,
    few_rows: int = FEW_ROWS,
) -> RawScores:
    """Run each scorer that `pre_score` did not skip. A plain number stands for all nodes.

    Up to `few_rows` feasible nodes are scored without the cache, unless that would mean waiting.
    """
    found, jobs, rows = [], [], feasible.rows
    few = rows is not None and len(rows) <= few_rows
    for step in scorers:
        if step.name in state.skip_scores:
            continue
        cached = None if few and not step.waits else step.cached
        if not step.eager:
            nodes, wanted = (feasible, None) if cached is None else (everywhere, rows)
            scores, job = step.request(driver, pod, nodes, wanted, state)
            jobs += [job] if job else []
        elif cached is None:
            scores = step.fresh(pod, feasible, state)
        else:
            scores = step.current(pod, everywhere, state)
        found.append((step, scores, cached is not None and rows is not None))
    if not found:
        return []
    if jobs:
        await driver.together(jobs)
        found = [each for each in found if each[0].name not in state.skip_scores]
    return [
        (step, feasible.narrow(s.values) if covers_all and not isinstance(s.values, int) else s.values)
        for step, s, covers_all in found
    ]


def total(raw: RawScores, pod: PodInfo, state: CycleState, totals: Points | None = None) -> Points | None:
    """The totals, less what is the same for all nodes and so cannot change the winner; None if that is
    all."""
    for step, scores in raw:
        if not isinstance(scores, int):
            part = step.weighted(scores, pod, state)
            totals = part if totals is None else totals + part
    return totals


def by_plugin(raw: RawScores, pod: PodInfo, state: CycleState, count: int) -> Iterable[tuple[str, Ints]]:
    for step, scores in raw:
        points = step.weighted(np.full(count, scores) if isinstance(scores, int) else scores, pod, state)
        yield step.name, points.astype(np.int64)


def best(totals: Points | None, count: int, pod: PodInfo, seed: int) -> int:
    """The position of a top scorer. The seed and the pod's name draw among ties, evenly and with no memory,
    so batches, forks and dry runs cannot shift a later draw.

    A blind draw comes first. It is just as even, and when many nodes tie it saves listing them.
    """
    draw = (crc32(pod.key.encode()) + (seed << 32) + seed) * _SCRAMBLE & _64_BITS
    blind = draw * count >> 64
    if totals is None or totals.item(blind) == (top := totals.item(totals.argmax())):
        return blind
    ties = (totals == top).nonzero()[0]
    return int(ties.item(((draw ^ draw >> 29) * _SCRAMBLE & _64_BITS) * len(ties) >> 64))
