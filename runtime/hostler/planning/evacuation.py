"""Finding an order of evictions that empties some nodes, by carrying orders out in the world.

The nodes are cordoned first. A step is kept only if every pod that it evicts runs again. An order counts only
if it also works however the scheduler breaks ties, as far as a number of draws can show.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from random import Random

import msgspec

from hostler.objects import Pod
from hostler.planning.departing import departing_pods, empty_departing
from hostler.planning.eviction_step import NO_ROOM, Step, evict_together
from hostler.planning.evictions import Evictions, Move, tenants
from hostler.planning.packing import Packer, unplaced
from hostler.planning.sandbox import Sandbox
from hostler.planning.simulate import Preempted
from hostler.planning.ties import DEPENDS_ON_A_TIE, draw_count, is_roomy, other_outcome
from hostler.scheduling.rules import Group

_MAX_ORDERS = 24
_SPARE_STEPS = 1200
"""No further order is tried once so many steps have been taken in all."""

_Turn = tuple[str, ...]
"""The keys of pods that are evicted together."""


class Blocked(msgspec.Struct, frozen=True, gc=False):
    pod: str
    node: str
    reason: str


class Evacuation(msgspec.Struct):
    """`needs_order` means that another order was seen to fail. `is_roomy` means that each replacement could
    still have more nodes than there are moves, so that neither order nor ties can matter much."""

    moves: list[Move] = []
    blocked: list[Blocked] = []
    preempted: list[Preempted] = []
    unreplaced: list[str] = []
    turns: list[_Turn] = []
    needs_order: bool = False
    is_roomy: bool = False
    successors: dict[str, str] = {}
    """The key of each moved pod's replacement."""

    def add(self, turn: _Turn, step: Step, origin: Callable[[str], str]) -> None:
        self.turns.append(turn)
        for key, new in step.landed.items():
            self.moves.append(Move(key, origin(key), new.spec.node_name, len(self.turns)))
            self.successors[key] = new.key
        self.preempted += step.preempted
        self.unreplaced += step.unreplaced
        self.blocked += [Blocked(key, *where_and_why) for key, where_and_why in step.stranded.items()]


async def evacuate(
    sandbox: Sandbox, names: Sequence[str], rules: Evictions, *, explain: bool = True
) -> Evacuation:
    """The best order that it finds. It leaves the world as it was.

    Without `explain`, less is tried for the pods of an order that has failed.
    """
    with sandbox.forked():
        return await (await _cordoned(sandbox, names, rules, explain)).plan()


async def empty_nodes(
    sandbox: Sandbox, names: Sequence[str], rules: Evictions, order: Random | None
) -> Evacuation:
    """Carry one order out, and leave the world as that does: a random one, or else the first that `evacuate`
    tries. Call it in a fork."""
    planner = await _cordoned(sandbox, names, rules, explain=True)
    turns = order.sample(planner.turns, len(planner.turns)) if order else planner.turns
    return await planner.carry_out(turns, keep=True)


async def _cordoned(sandbox: Sandbox, names: Sequence[str], rules: Evictions, explain: bool) -> "_Planner":
    with sandbox.forked():
        lost_anyway = await empty_departing(sandbox, but=names)
    for name in names:
        sandbox.world.cordon(name)
    await sandbox.world.settle()
    return _Planner(sandbox, names, rules, explain, lost_anyway)


class _Planner:
    def __init__(
        self, sandbox: Sandbox, names: Sequence[str], rules: Evictions, explain: bool, lost_anyway: Step
    ) -> None:
        self._sandbox, self._world, self._rules, self._explain = sandbox, sandbox.world, rules, explain
        self._leaving = dict.fromkeys(names)
        views = [sandbox.store.node(name) for name in names]
        pods = [pod for view in views for pod in tenants(view)]
        pods = Packer(sandbox, pods, (view.allocatable for view in views)).largest_first(pods)
        self._pods = {pod.key: pod for pod in pods}
        self._forbidden = {pod.key: reason for pod, reason in rules.forbidden(pods, Counter()).items()}
        turns, gated = sandbox.line_up([pod for pod in pods if pod.key not in self._forbidden])
        members = (turn.pods if isinstance(turn, Group) else [turn] for turn in (*turns, *gated))
        # The replacement of a pod that is not ready may be no better, so no eviction should count on it.
        ordered = sorted(members, key=lambda each: not all(pod.pod.ready for pod in each))
        self.turns = [tuple(pod.key for pod in each) for each in ordered]
        self._spare_steps = _SPARE_STEPS
        self._departing = {pod.key: pod.spec.node_name for pod in departing_pods(sandbox, but=names)}
        self._lost_count = len(lost_anyway.stuck) + len(lost_anyway.stranded)

    async def plan(self) -> Evacuation:
        order, random, best = self.turns, Random(0), None
        for count in range(_MAX_ORDERS):
            plan = await self.carry_out(order)
            if len(plan.blocked) == len(self._forbidden) and not plan.is_roomy:
                await self._draw_ties(plan)
            if best is None or len(plan.blocked) < len(best.blocked):
                best = plan
            stuck = {each.pod for each in plan.blocked} - self._forbidden.keys()
            if not stuck:
                plan.needs_order |= count > 0 or not (plan.is_roomy or await self._also_works_reversed(plan))
                break
            is_hopeless = count == 1 and not stuck.isdisjoint(order[0]) and len(plan.turns) < len(order)
            if is_hopeless or len(order) < 2 or not self._spend(len(order)):
                break
            order = sorted(order, key=stuck.isdisjoint) if count == 0 else random.sample(order, len(order))
        assert best is not None
        return best

    def _spend(self, step_count: int) -> bool:
        self._spare_steps -= step_count
        return self._spare_steps >= 0

    async def _draw_ties(self, plan: Evacuation) -> None:
        """Add to its blocked pods those that fail when ties are broken in another way."""

        async def play() -> dict[str, tuple[str, str]]:
            self._spend(len(plan.turns))
            return await self._first_failure(plan.turns)

        if failed := await other_outcome(self._sandbox, play, bool, draw_count(len(plan.turns))):
            for key, (node, reason) in failed.items():
                plan.blocked.append(Blocked(key, node, f"{DEPENDS_ON_A_TIE}; {reason}"))
            plan.moves = [move for move in plan.moves if move.pod not in failed]

    async def _also_works_reversed(self, plan: Evacuation) -> bool:
        return (
            len(plan.turns) < 2
            or not self._spend(len(plan.turns))
            or not await self._first_failure(plan.turns[::-1])
        )

    async def _first_failure(self, turns: Sequence[_Turn]) -> dict[str, tuple[str, str]]:
        """Follow an order to the letter. Returns the node and reason of the first pods that fail."""
        with self._sandbox.forked():
            if failed := self._displaced(await empty_departing(self._sandbox, but=self._leaving)):
                return failed
            for turn in turns:
                step = await self._step(turn)
                if failed := step.stranded | {
                    key: (self._origin(key), why) for key, why in step.stuck.items()
                }:
                    return failed
        return {}

    async def carry_out(self, order: Sequence[_Turn], *, keep: bool = False) -> Evacuation:
        """Turns that fail are tried again after the rest, then all together, and at last at others'
        expense."""
        plan, landed, reasons = Evacuation(), list[Pod](), dict(self._forbidden)

        async def take(turn: _Turn, *, may_strand: bool = False) -> Step | None:
            """Add the turn to the plan, or else return the step that failed."""
            step = await self._step(turn, may_strand=may_strand)
            if step.stuck or (step.stranded and not may_strand):
                return step
            plan.add(turn, step, self._origin)
            landed.extend(step.landed.values())
            return None

        async def take_each(turns: Iterable[_Turn]) -> dict[_Turn, Step]:
            return {turn: step for turn in turns if (step := await take(turn)) is not None}

        with self._sandbox.forked() as fork:
            if keep:
                fork.commit()
            first = await empty_departing(self._sandbox, but=self._leaving)
            plan.blocked += [
                Blocked(key, *where_and_why) for key, where_and_why in self._displaced(first).items()
            ]
            plan.preempted += first.preempted
            landed += first.landed.values()
            failed = await take_each(order)
            if failed and len(failed) < len(order):
                plan.needs_order, count = True, len(order)
                while len(failed) < count and (self._explain or self._spend(len(failed))):
                    count, failed = len(failed), await take_each(failed)
            hopeful = [turn for turn, step in failed.items() if step.stuck]
            while len(hopeful) > 1 and (self._explain or self._spend(len(hopeful))):
                if (step := await take(sum(hopeful, ()))) is None:
                    failed = {turn: each for turn, each in failed.items() if turn not in hopeful}
                    break
                hopeful = [turn for turn in hopeful if step.stuck and step.stuck.keys().isdisjoint(turn)]
            for turn, earlier in failed.items():
                step = earlier if earlier.stuck else await take(turn, may_strand=True)
                if step is not None:
                    shared = f"its group cannot move: {next(iter(step.stuck.values()))}"
                    reasons |= {key: step.stuck.get(key, shared) for key in turn}
            if self._explain:
                await self._note_spread(reasons)
            plan.blocked += [Blocked(key, self._origin(key), reason) for key, reason in reasons.items()]
            plan.blocked += self._newcomers({each.pod for each in plan.blocked})
            plan.is_roomy = len(plan.blocked) == len(self._forbidden) and await is_roomy(
                self._sandbox, landed, self._leaving
            )
        return plan

    async def _step(self, turn: _Turn, *, may_strand: bool = False) -> Step:
        """It is kept if it works. A pod that has been preempted in the meantime needs no eviction."""
        pods = [pod for key in turn if (pod := self._world.pod(key)) and pod.spec.node_name in self._leaving]
        with self._sandbox.forked() as fork:
            step = await evict_together(self._sandbox, pods, self._leaving, self._rules)
            if not step.stuck and (may_strand or not step.stranded):
                fork.commit()
        return step

    def _displaced(self, departure: Step) -> dict[str, tuple[str, str]]:
        """The pods that lose their nodes anyway and find no other, if the cordons make them more."""
        stuck = {
            key: (self._departing[key], f"it loses its node anyway; {why}")
            for key, why in departure.stuck.items()
        }
        return stuck | departure.stranded if len(stuck) + len(departure.stranded) > self._lost_count else {}

    def _origin(self, key: str) -> str:
        return self._pods[key].spec.node_name

    def _newcomers(self, known: set[str]) -> list[Blocked]:
        pods = (pod for name in self._leaving for pod in tenants(self._sandbox.store.node(name)))
        reason = "it tolerates the cordon, and is scheduled onto the node during the drain"
        return [Blocked(pod.key, pod.spec.node_name, reason) for pod in pods if pod.key not in known]

    async def _note_spread(self, reasons: dict[str, str]) -> None:
        """A cordoned node still counts as a place to spread over, which surprises many."""
        stuck = [self._pods[key] for key, reason in reasons.items() if reason.startswith(NO_ROOM)]
        if any(pod.spec.topology_spread_constraints for pod in stuck):
            with self._sandbox.store.forked():
                for name in self._leaving:
                    self._sandbox.store.remove_node_info(name)
                placements, _ = await self._sandbox.schedule([unplaced(pod) for pod in stuck])
            for placement in placements:
                reasons[placement.pod.key] += " It would fit once the old nodes are deleted."
