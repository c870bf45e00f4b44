"""Asking one plugin to filter or score, for as few nodes as its cache allows."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic

import numpy as np
from numpy.typing import DTypeLike

from hostler.engine.answers import Points, Rows, checked_scores
from hostler.engine.cache import A, Cached
from hostler.engine.drivers import SyncDriver
from hostler.engine.hooks import Hook
from hostler.framework.cycle_state import CycleState
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo

FEW_ROWS = 8
"""Up to here, calling the per-node form for each row is cheaper than NumPy's overhead."""


class Step(Generic[A]):
    """A plugin's filter or score for one pod template: its per-node form `one`, its array form `many`.

    An `eager` step is a plain array function, cheap enough to keep current for every node. The others are
    asked only about the nodes that are still in the running.
    """

    __slots__ = (
        "__weakref__",
        "blank",
        "cached",
        "dtype",
        "eager",
        "many",
        "name",
        "normalize",
        "one",
        "weight",
    )

    def __init__(
        self,
        name: str,
        one: Hook | None,
        many: Hook | None,
        blank: Callable[[int], A],
        normalize: Hook | None = None,
        weight: int = 1,
        dtype: DTypeLike = np.int32,
    ) -> None:
        self.name, self.many, self.normalize, self.weight = name, many, normalize, weight
        self.eager = many is not None and not many.waits
        self.one = None if self.eager and one is not None and one.waits else one
        self.blank: Callable[[int], A] = blank
        self.dtype = dtype  # of the profile's totals
        self.cached: Cached[A] | None = None

    def with_cache(self, cached: Cached[A]) -> "Step[A]":
        step = Step(self.name, self.one, self.many, self.blank, self.normalize, self.weight, self.dtype)
        step.cached = cached
        return step

    def fresh(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> A:
        """An eager step's answers for these nodes, without the cache."""
        answers = self.blank(size := len(nodes))
        self._ask(answers, pod, nodes, range(size) if size <= FEW_ROWS else None, state)
        return answers

    def current(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> A:
        """An eager, cached step's answers for all nodes."""
        assert self.cached is not None
        return self.repair(self.cached, self.cached.outdated(), pod, nodes, state)

    def weighted(self, raw: Points, pod: PodInfo, state: CycleState) -> Points:
        """A scorer's part of the total. It may be the cached array itself, so do not change it."""
        if self.normalize is not None:
            normalised = self.normalize.ask(pod, raw.copy(), state)
            raw = checked_scores(self.normalize, normalised, len(raw), True).astype(self.dtype)
        return raw if self.weight == 1 else raw * self.weight

    def repair(
        self, cached: Cached[A], rows: Rows | None, pod: PodInfo, nodes: Nodes, state: CycleState
    ) -> A:
        """An eager step's cached answers for all nodes, after asking again about the outdated rows."""
        if rows is None or len(rows):
            self._ask(cached.answers, pod, nodes, rows, state)
        cached.repaired()
        return cached.answers

    def _ask(self, answers: A, pod: PodInfo, nodes: Nodes, rows: Rows | None, state: CycleState) -> None:
        one, many = self.one, self.many
        assert many is not None
        if rows is not None and one is not None and len(rows) <= FEW_ROWS:
            for row in rows:
                answers.set_one(one, row, one.ask(pod, nodes[row], state))
        elif rows is None or 4 * len(rows) > len(nodes):
            answers.set_many(many, None, many.ask(pod, nodes, state))
        else:
            answers.set_many(many, rows, many.call(pod, nodes.take(rows), state))

    def request(
        self, driver: SyncDriver, pod: PodInfo, nodes: Nodes, wanted: Rows | None, state: CycleState
    ) -> tuple[A, Callable[[], Awaitable[None]] | None]:
        """A lazy step's answers, and the job that fills in the `wanted` positions, unless the cache has
        them."""
        cached = self.cached if nodes.rows is None else None
        if cached is None:
            answers = self.blank(len(nodes))
            rows = np.arange(len(nodes)) if wanted is None else wanted
        else:
            known, answers = cached.known(), cached.answers
            rows = (~known).nonzero()[0] if wanted is None else np.compress(~known.take(wanted), wanted)
        if not len(rows):
            return answers, None
        return answers, partial(self._fill, driver, answers, cached, pod, nodes, rows, state)

    async def _fill(
        self,
        driver: SyncDriver,
        answers: A,
        cached: Cached[A] | None,
        pod: PodInfo,
        nodes: Nodes,
        rows: Rows,
        state: CycleState,
    ) -> None:
        positions: list[int] = np.asarray(rows).tolist()
        if self.many is not None:
            answers.set_many(self.many, rows, await driver.call(self.many, pod, nodes.take(rows), state))
        elif self.one is not None:
            results = await driver.call_each(self.one, pod, nodes.take(positions), state)
            answers.set_each(self.one, positions, results)
        if cached is not None:
            cached.known()[rows] = True
