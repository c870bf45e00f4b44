"""A branch-and-bound search for the fewest moves, on forks of the snapshot.

Each task places one pod, and may lift others to make room. Those become tasks too, behind the rest. The
cheapest way is taken first, so the first answer is the greedy one, and the rest of the budget improves it.
"""

import math
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from hostler.engine.engine import Fit
from hostler.planning.defragment.domains import Domain, domains_for, label_domains
from hostler.planning.defragment.occupancy import Occupancy
from hostler.planning.defragment.proposal import Choice, Proposal, propose
from hostler.planning.defragment.units import Unit
from hostler.planning.defragment.victims import Victims, move_count, weight
from hostler.planning.defragment.ways import Ways
from hostler.planning.packing import Packer, lift, unplaced
from hostler.planning.sandbox import Sandbox
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask

_MAX_CHAIN = 2
"""How many moves in a row may each make room for the next."""
_TRIES = 1200
_TRIES_PER_POD = 120


class _Task(NamedTuple):
    """A pod of the unit. With none, a gang's domain is chosen, or once it is `complete` it is checked.

    `depth` is 0 for what waits, 1 for what moves to make room for that, and so on.
    """

    unit: Unit
    depth: int
    rank: tuple[int, bool, float]
    nodes: Mask
    pod: PodInfo | None = None
    complete: "_Verdict | None" = None


class _Verdict:
    """On one domain of one gang."""

    is_refused = False


class _State(NamedTuple):
    """`explored` has the ways that a like pod just before has exhausted, which would only swap the two."""

    tasks: tuple[_Task, ...]
    choices: tuple[Choice, ...] = ()
    cost: int = 0
    explored: frozenset[tuple[int, Victims]] = frozenset()
    verdict: _Verdict = _Verdict()


_Children = AsyncGenerator[_State]


class Search:
    """It leaves the sandbox as it was. `is_exhaustive` is false once a budget has cut a run short."""

    def __init__(self, sandbox: Sandbox, packer: Packer, movable: Sequence[Unit]) -> None:
        self._sandbox, self._store, self._packer = sandbox, sandbox.store, packer
        self._masks, self.is_exhaustive = label_domains(sandbox), True
        self._usable = ~self._store.nodes.names().is_in([*sandbox.departing, *sandbox.evicting])
        self._use(movable)

    def pin(self, units: Collection[Unit]) -> None:
        """From now on these do not move."""
        if units:
            self._use([unit for unit in self._movable if unit not in units])

    def _use(self, movable: Sequence[Unit]) -> None:
        sandbox, packer, self._movable = self._sandbox, self._packer, movable
        direct = Occupancy(sandbox, packer, self._with_room_elsewhere(movable))
        self._direct_ways = Ways(sandbox, packer, direct, needs_homes=True)
        self._all_ways = Ways(sandbox, packer, Occupancy(sandbox, packer, movable), needs_homes=False)

    async def could_help(self, unit: Unit) -> bool:
        """False if moves plainly cannot let it start."""
        return await self._all_ways.could_help(self._packer.largest_first(unit.pods)[0])

    async def run(self, waiting: Sequence[Unit], failed: Collection[frozenset[Unit]]) -> Proposal | None:
        """The best that does not move exactly the units of a proposal that has `failed`."""
        self._best: Proposal | None = None
        self._failed, self._bound, self.is_exhaustive = failed, math.inf, True
        self._direct_ways.forget_homes()
        for chain in range(_MAX_CHAIN + 1):
            self._chain, self._ways = chain, self._all_ways if chain else self._direct_ways
            self._occupancy = self._ways.occupancy
            tries_per_pod = _TRIES_PER_POD // 4 if self._best else _TRIES_PER_POD
            self._last_try = self._sandbox.tries + _TRIES + tries_per_pod * move_count(waiting)
            await self._descend(_State(self._tasks(waiting, 0)))
        return self._best

    def _with_room_elsewhere(self, units: Sequence[Unit]) -> list[Unit]:
        free, size = self._packer.free().T, self._packer.size
        sizes = {size(unit.pods[0]).tobytes(): size(unit.pods[0]) for unit in units}
        fitting = {key for key, each in sizes.items() if (free >= each).all(axis=1).any()}
        return [unit for unit in units if unit.gang or size(unit.pods[0]).tobytes() in fitting]

    def _tasks(self, units: Sequence[Unit], depth: int) -> tuple[_Task, ...]:
        """Gangs go first, and then the largest pods."""
        tasks = []
        for unit in units:
            rank = depth, not unit.gang, -weight(self._packer, [unit])
            tasks.append(_Task(unit, depth, rank, self._usable, None if unit.gang else unit.pods[0]))
        return tuple(sorted(tasks, key=attrgetter("rank")))

    async def _descend(self, root: _State) -> None:
        """A generator's forks stay open while its child is explored. A gang is too deep for recursion."""
        path = [self._children(root)]
        try:
            while path and not self._is_spent():
                if (state := await anext(path[-1], None)) is None:
                    path.pop()
                elif state.tasks:
                    path.append(self._children(state))
                elif (proposal := propose(state.choices, self._packer, self._occupancy)) and (
                    proposal.moved not in self._failed
                ):
                    self._best, self._bound = proposal, state.cost
        finally:
            while path:
                await path.pop().aclose()

    def _is_spent(self) -> bool:
        is_spent = self._sandbox.tries > self._last_try
        self.is_exhaustive &= not is_spent
        return is_spent

    def _children(self, state: _State) -> _Children:
        task = state.tasks[0]
        if task.pod is not None:
            return self._placings(state, task.pod)
        return self._check(state, task.complete) if task.complete else self._domains(state)

    async def _domains(self, state: _State) -> _Children:
        task = state.tasks[0]
        members = self._packer.largest_first(task.unit.pods)
        anywhere = Domain(self._usable, frozenset(), 0)
        for domain in anywhere, *domains_for(members, self._masks, self._packer, self._occupancy):
            if state.cost + domain.least_moves >= self._bound:
                return
            verdict, nodes = _Verdict(), domain.nodes & self._usable
            tasks = [
                task._replace(pod=pod, nodes=nodes if pod in domain.confined else task.nodes)
                for pod in members
            ]
            check = task._replace(complete=verdict)
            yield _State((*tasks, check, *state.tasks[1:]), state.choices, state.cost, verdict=verdict)

    async def _check(self, state: _State, verdict: _Verdict) -> _Children:
        """Would the gang's plugin place it in the room that has been made? If not, its domain is dropped."""
        members = state.tasks[0].unit.pods
        with self._store.forked():
            for pod in members:
                self._store.release(pod.uid)
            placed, _ = await self._sandbox.schedule([unplaced(pod) for pod in members])
        self._sandbox.tries += len(members)
        verdict.is_refused = len(placed) < len(members)
        if not verdict.is_refused:
            yield _State(state.tasks[1:], state.choices, state.cost)

    async def _placings(self, state: _State, pod: PodInfo) -> _Children:
        task, occupancy, explored = state.tasks[0], self._occupancy, set(state.explored)
        like_count = len([*takewhile(lambda other: _are_alike(task, other), state.tasks)])
        nodes, may_evict = task.nodes.copy(), task.depth <= self._chain
        if task.depth and not task.unit.gang:
            nodes[occupancy.row_of(pod)] = False

        def allowance() -> float:
            return 0 if state.verdict.is_refused or self._is_spent() else self._bound - state.cost

        async with aclosing(self._ways.of(unplaced(pod), like_count, nodes, allowance, may_evict)) as ways:
            async for row, victims in ways:
                if (row, victims) in explored:
                    continue
                rows = {row, *(occupancy.row_of(each) for unit in victims for each in unit.pods)}
                try:
                    with self._store.forked():
                        occupancy.lifted.update(victims)
                        if child := await self._after(state, Choice(task.unit, pod, row, victims), rows):
                            yield child._replace(explored=frozenset(explored if like_count > 1 else ()))
                finally:
                    occupancy.lifted.difference_update(victims)
                    occupancy.refresh(rows)
                explored.add((row, victims))

    async def _after(self, state: _State, choice: Choice, rows: set[int]) -> _State | None:
        """Make the choice in the store. None if it cannot lead to an answer."""
        for each in (each for unit in choice.victims for each in unit.pods):
            lift(self._store, each)
        pod = unplaced(choice.pod)
        if not isinstance(fit := await self._sandbox.fit(pod, [choice.row]), Fit):
            return None
        self._sandbox.take(pod, fit)
        self._occupancy.refresh(rows)
        moved = self._tasks(choice.victims, state.tasks[0].depth + 1)
        tasks = tuple(sorted((*state.tasks[1:], *moved), key=attrgetter("rank")))
        needing_room = (task.pod for task in tasks if task.pod and task.depth > self._chain)
        if state.tasks[0].depth <= self._chain and not self._occupancy.could_hold(needing_room):
            return None
        cost = state.cost + move_count(choice.victims)
        return _State(tasks, (*state.choices, choice), cost, verdict=state.verdict)


def _are_alike(one: _Task, other: _Task) -> bool:
    """Lone pods that move are not, as each must avoid its own node."""
    if one is other or one.pod is None or other.pod is None:
        return one is other
    is_same = one.pod.template is other.pod.template and one.nodes is other.nodes
    return is_same and not one.depth and not other.depth
