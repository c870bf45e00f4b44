"""Which of the waiting pods and gangs to make room for.

One plan serves them all if it can, since plans made one after another would undo each other's work. Otherwise
they are added in the order of their urgency, for as long as the plan still works.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import cycle
from typing import Literal, NamedTuple

import msgspec

from hostler.errors import InputError
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.planning.defragment.search import Search
from hostler.planning.defragment.steps import Outcome, Step, carry_out, ways_to_carry_out
from hostler.planning.defragment.units import Unit, movable_units, startable_parts, waiting_units
from hostler.planning.departing import empty_departing
from hostler.planning.evictions import Evictions, Move
from hostler.planning.packing import Packer
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Pending, Placed, Preempted, outcome_of
from hostler.planning.ties import draw_count, other_outcome
from hostler.wording import some

Waivable = Literal["budget", "local-storage", "safe-to-evict"]
"""The obstacles that may be ignored. A pod that nothing would replace never moves."""

_MAX_PROPOSALS = 8
"""For one set of waiting pods."""
_MAX_TRIES = 30_000
"""No search starts once the filters have been run for so many pods."""


class Defragmentation(msgspec.Struct, frozen=True):
    """If the `steps` are taken in order, the `moves` happen, and only the `pending` pods have no node.

    `placed` are the pods that were pending. Some may need no move, and have `preempted` others.
    """

    steps: list[Step]
    moves: list[Move]
    placed: list[Placed]
    pending: list[Pending]
    preempted: list[Preempted] = []
    warnings: list[str] = []


async def defragment(
    objects: Iterable[Object] | Sandbox,
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    ignore: Collection[Waivable] = (),
    on_progress: Progress | None = None,
) -> Defragmentation:
    """The fewest moves that it finds to let the pending pods start, and the cordons that those need.

    `ignore` may hold ``budget``, ``local-storage`` and ``safe-to-evict``. Raises `InputError` for any other.
    """
    if "no-controller" in set[str](ignore):
        raise InputError("no-controller cannot be ignored: a pod that nothing would replace never moves")
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    with sandbox.question(on_progress):
        departure = await empty_departing(sandbox)
        rules, steps, warnings = Evictions(sandbox, ignore, wait=True), list[Step](), list[str]()
        if (waiting := waiting_units(sandbox)) and len(sandbox.store.nodes):
            unborn = {pod.key for pod in departure.landed.values()}
            planner = _Planner(sandbox, rules, waiting, movable_units(sandbox, rules, but=unborn))
            steps, warnings = await planner.plan(), planner.warnings()
        outcome = await carry_out(sandbox, steps, rules, is_slow=False)
        pending = outcome_of(sandbox.world, sandbox.decisions).pending
    placed = sandbox.placed + outcome.placed
    return Defragmentation(steps, outcome.moves, placed, pending, sandbox.preempted, warnings)


class _Plan(NamedTuple):
    served: list[Unit]
    steps: list[Step]
    is_exhaustive: bool = True


class _Planner:
    def __init__(self, sandbox: Sandbox, rules: Evictions, waiting: list[Unit], movable: list[Unit]) -> None:
        self._sandbox, self._rules, self._waiting = sandbox, rules, waiting
        pods = [pod for unit in (*waiting, *movable) for pod in unit.pods]
        self._packer = Packer(sandbox, pods, (node.allocatable for node in sandbox.store.nodes))
        self._search = Search(sandbox, self._packer, movable)
        self._free = self._packer.free().sum(axis=1)
        self._kinds = {pod.key: unit.kind for unit in waiting for pod in unit.pods}
        self._plan = _Plan([], [])
        self._refused: set[tuple[Hashable, int]] = set()
        self._gave_up: dict[Hashable, str] = {}

    async def plan(self) -> list[Step]:
        hopeful = [unit for unit in self._waiting if await self._search.could_help(unit)]
        parts = [each for unit in hopeful if (each := startable_parts(self._sandbox, unit))]
        await self._add(parts)
        if self._plan.served:  # A pod that took the room meant for another now has its own.
            self._refused.clear()
            served = set(self._plan.served)
            await self._add([each for each in parts if served.isdisjoint(each)])
        return self._plan.steps

    def warnings(self) -> list[str]:
        warnings = [] if self._plan.is_exhaustive else ["the search was cut short, so fewer moves may do"]
        if self._gave_up:
            warnings.append(
                f"the search was cut short, so moves may yet help {some([*self._gave_up.values()])}"
            )
        return warnings

    async def _add(self, candidates: list[list[Unit]]) -> None:
        """Serve as many as can be. Each is a unit and its lesser parts."""
        candidates = [each for each in candidates if (each[0].kind, len(each[0].pods)) not in self._refused]
        if len(candidates) == 1:
            for unit in candidates[0]:
                if await self._try([unit]):
                    return
            self._refused.add((candidates[0][0].kind, len(candidates[0][0].pods)))
        elif candidates and not await self._try([each[0] for each in candidates]):
            await self._add(candidates[: len(candidates) // 2])
            await self._add(candidates[len(candidates) // 2 :])

    async def _try(self, more: list[Unit]) -> bool:
        """Replace the plan by one that serves these too, if there is one."""
        served, failed, is_exhaustive = self._plan.served + more, set[frozenset[Unit]](), False
        if (self._packer.total(pod for unit in served for pod in unit.pods) > self._free).any():
            return False  # Moves make no new room.
        while len(failed) < _MAX_PROPOSALS and self._sandbox.tries < _MAX_TRIES:
            if (proposal := await self._search.run(served, failed)) is None:
                is_exhaustive = self._search.is_exhaustive
                break
            stuck: dict[str, str] = {}
            for steps in ways_to_carry_out(proposal, self._sandbox, self._packer):
                if (failure := await self._failure(steps, served)) is None:
                    self._plan = _Plan(served, steps, self._search.is_exhaustive)
                    for unit in more:
                        self._gave_up.pop(unit.kind, None)
                    return True
                stuck = failure.stuck
            failed.add(proposal.moved)
            self._search.pin({unit for unit in proposal.moves if any(pod.key in stuck for pod in unit.pods)})
        if not is_exhaustive and len(more) == 1:
            self._gave_up[more[0].kind] = more[0].pods[0].key
        return False

    async def _failure(self, steps: list[Step], served: list[Unit]) -> Outcome | None:
        """An outcome of the steps that is not good enough, under any ties or timing that is tried."""
        sandbox, timings = self._sandbox, cycle([False, True])
        wanted = Counter(unit.kind for unit in served for _ in unit.pods)

        async def play() -> Outcome:
            return await carry_out(sandbox, steps, self._rules, is_slow=next(timings))

        def started(outcome: Outcome) -> Counter[Hashable]:
            return Counter(self._kinds.get(each.pod) for each in outcome.placed)

        def fails(outcome: Outcome) -> bool:
            return bool(outcome.stuck or outcome.preempts or wanted - started(outcome))

        with sandbox.forked():
            if fails(first := await play()):
                return first
        wanted |= started(first)
        # Each step has the waiting pods tried again, which costs less than placing them.
        draws = max(1, draw_count(len(first.moves) + len(steps) * (1 + len(self._kinds) // 8)))
        return await other_outcome(sandbox, play, fails, draws)
