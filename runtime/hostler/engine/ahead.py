"""Asking plugins that wait about queued pods, side by side and outside the lease.

It only fills the cache. Each pod is still decided in its turn, under the lease, and whatever the cache lacks
then is asked then. So the decisions are those of asking one by one.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import anyio
import msgspec
import numpy as np
from msgspec.structs import replace

from hostler.engine.cache import Cached
from hostler.engine.engine import Engine, Engines
from hostler.engine.errors import PluginError
from hostler.engine.guarded_hook import GuardedHook
from hostler.engine.guards import Guard
from hostler.engine.steps import Step
from hostler.framework.cycle_state import CycleState
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Ints, Mask

_WAVES = 4
"""Nothing is placed meanwhile, so a plugin gets about this many times its concurrency in calls at one go."""


class _Question(msgspec.Struct):
    """`watch` knows which of the rows have changed since it was put.

    It has no rows if other pods' questions cover them all.
    """

    engine: Engine
    step: Step[Any]
    hook: GuardedHook
    pod: PodInfo
    state: CycleState
    rows: Ints
    watch: Cached[Any]


class Lookahead:
    """Call `gather` under the lease and, if it finds anything, `ask` outside it."""

    _copy: Nodes

    def __init__(self) -> None:
        self._questions: list[_Question] = []
        self._asked: dict[str, set[GuardedHook]] = {}  # by UID, as what failed is not asked ahead again

    def __bool__(self) -> bool:
        return bool(self._questions)

    async def gather(self, engines: Engines, first: Sequence[PodInfo], later: Iterable[PodInfo]) -> bool:
        """Whether anything is open for the `first` pods. If so, `later` ones are asked about as well."""
        claimed: dict[Step[Any], Mask] = {}
        calls, asked = Counter[Guard](), {}
        for position, pod in enumerate(chain(first, later)):
            if position >= len(first) and not self._questions:
                break
            asked[pod.uid] = self._asked.get(pod.uid, set())
            questions = await _open_questions(engines.of(pod), pod, asked[pod.uid], claimed)
            new = [each for each in questions if len(each.rows)]
            for each in new:
                calls[each.hook.guard] += 1 if each.step.many or each.hook.blocking else len(each.rows)
            if self._questions and any(count > _WAVES * guard.concurrency for guard, count in calls.items()):
                break
            self._questions += new
            asked[pod.uid].update(each.hook for each in questions)
        if self._questions:
            self._asked, self._copy = asked, engines.first.store.nodes.detached()
        return bool(self._questions)

    def forget(self, pods: Iterable[PodInfo]) -> None:
        """These have had their turn."""
        for pod in pods if self._asked else ():
            self._asked.pop(pod.uid, None)

    async def ask(self) -> None:
        """A missed deadline ends it, so that a plugin that hangs costs one deadline."""
        questions, self._questions = self._questions, []
        async with anyio.create_task_group() as group:
            for question in questions:
                group.start_soon(self._ask, question, group.cancel_scope)

    async def _ask(self, question: _Question, scope: anyio.CancelScope) -> None:
        step, rows = question.step, question.rows
        with suppress(PluginError):  # it is counted, and the pod's own turn will show whether it lasts
            reply = await step.call(
                question.engine.driver, question.pod, self._copy.take(rows), question.state
            )
            unchanged = question.watch.known()
            if step.cached and rows[-1] < len(unchanged) and unchanged[rows].all():
                known = step.cached.known()
                known[rows] = False
                errors = step.store(step.cached.answers, rows.tolist(), reply)
                known[[row for row in rows.tolist() if row not in errors]] = True
        if (breaker := question.hook.guard.breaker(question.hook)) and breaker.is_open:
            scope.cancel()


async def _open_questions(
    engine: Engine, pod: PodInfo, asked: set[GuardedHook], claimed: dict[Step[Any], Mask]
) -> list[_Question]:
    """Those for its filters, or if none is open, those for its scorers. `claimed` has other pods' rows."""
    pod, state, store = pod.under(engine.features), CycleState(dry_run=True), engine.store
    try:
        plan = engine.plans.of(pod.template)
        filters, scorers = _askable(plan.filters, pod), _askable(plan.scorers, pod)
        is_open = any(hook not in asked for _, hook in filters + scorers)
        if (
            not is_open
            or plan.refusal
            or store.placement(pod.uid)
            or any(h.waits for h in plan.hooks["pre_filter"])
        ):
            return []
        rejection, names, _ = await engine.filtering.pre_filter(plan.hooks["pre_filter"], pod, state)
        if rejection or names is not None:  # the cache is not read for a part of the nodes
            return []
        quick = replace(plan, filters=[step for step in plan.filters if step.cached and not step.waits])
        failed = (await engine.filtering.filter(quick, pod, state, store.nodes, False)).failed
    except PluginError:
        return []
    left = np.ones(len(store.nodes), bool) if failed is None else ~failed

    def questions(steps: list[tuple[Step[Any], GuardedHook]], wanted: Mask) -> list[_Question]:
        found = []
        for step, hook in steps:
            assert step.cached is not None
            taken = claimed.setdefault(step, np.zeros(len(wanted), bool))
            open_ = wanted & ~step.cached.known()
            if hook not in asked and open_.any():
                rows = (open_ & ~taken).nonzero()[0]
                watch = Cached(store, step.cached.depends, step.blank(0))
                taken[rows] = watch.known()[rows] = True
                found.append(_Question(engine, step, hook, pod, state, rows, watch))
        return found

    filters = [(step, hook) for step, hook in filters if step.name not in state.skip_filters]
    if found := questions(filters, left):
        return found
    for cached in filter(None, (step.cached for step, _ in filters)):
        left &= cached.known()
        left &= True if cached.answers.failed is None else ~cached.answers.failed
    prepared = {hook.plugin for hook in plan.hooks["pre_score"]}
    scorers = [(step, hook) for step, hook in scorers if step.name not in prepared]
    return questions(scorers, left) if np.count_nonzero(left) > 1 else []


def _askable(steps: list[Step[Any]], pod: PodInfo) -> list[tuple[Step[Any], GuardedHook]]:
    found = []
    for step in steps:
        if step.cached and isinstance(hook := step.many or step.one, GuardedHook) and hook.may_ask_ahead:
            breaker = hook.guard.breaker(hook)
            if breaker is None or breaker.admits(pod.uid):
                found.append((step, hook))
    return found
