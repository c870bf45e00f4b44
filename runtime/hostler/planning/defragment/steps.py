"""What an operator does, and what comes of it in the world.

Nobody can tell a replacement where to go, so cordons keep it out of the room that is being made. They also
keep other pending pods out, until the room is complete.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal

import msgspec

from hostler.planning.defragment.proposal import Proposal
from hostler.planning.defragment.units import units_of
from hostler.planning.defragment.victims import weight
from hostler.planning.eviction_step import evict_together, problem_of
from hostler.planning.evictions import Evictions, Move
from hostler.planning.packing import Packer
from hostler.planning.sandbox import Sandbox
from hostler.planning.simulate import Placed

_MAX_PAUSES = 16


class Step(msgspec.Struct, frozen=True):
    """Cordon or uncordon these nodes, or evict these pods. Then wait until nothing more starts."""

    action: Literal["cordon", "evict", "uncordon"]
    names: list[str]


class Outcome(msgspec.Struct):
    """`placed` are pending pods that now run. `stuck` says why evicted pods do not. Steps that `preempt` do
    more harm than they list, and so do not work either."""

    moves: list[Move] = []
    placed: list[Placed] = []
    stuck: dict[str, str] = {}
    preempts: bool = False


def ways_to_carry_out(proposal: Proposal, sandbox: Sandbox, packer: Packer) -> Iterator[list[Step]]:
    """First with few cordons, and then with the room of each later move cordoned too."""
    simple = [*_steps(proposal, sandbox, packer, guards_moves=False)]
    yield simple
    if (guarded := [*_steps(proposal, sandbox, packer, guards_moves=True)]) != simple:
        yield guarded


def _steps(proposal: Proposal, sandbox: Sandbox, packer: Packer, *, guards_moves: bool) -> Iterator[Step]:
    def step(action: Literal["cordon", "uncordon"], rows: Iterable[int]) -> list[Step]:
        names = (sandbox.store.nodes[row].name for row in rows)
        listed = sorted(name for name in names if not sandbox.world.node(name).spec.unschedulable)
        return [Step(action, listed)] if listed else []

    reserved, cordoned = proposal.cleared.union(*proposal.starts.values()), set[int]()
    destinations = list(proposal.moves.values())
    for number, (unit, rows) in enumerate(proposal.moves.items()):
        wanted = reserved.union(*destinations[number + 1 :] if guards_moves else ()) - rows
        yield from step("cordon", wanted - cordoned)
        yield from step("uncordon", cordoned & rows)
        yield Step("evict", [pod.key for pod in unit.pods])
        cordoned = (cordoned | wanted) - rows
    # Small pods get their room first, or they could take that of large ones.
    sizes = {unit: (weight(packer, [unit]), len(unit.pods)) for unit in proposal.starts}
    turns = [list(units) for _, units in groupby(sorted(sizes, key=sizes.__getitem__), sizes.get)]
    for units in turns[:-1]:
        opened = cordoned & set().union(*map(proposal.starts.__getitem__, units))
        yield from step("uncordon", opened)
        cordoned -= opened
    yield from step("uncordon", cordoned)


async def carry_out(sandbox: Sandbox, steps: Sequence[Step], rules: Evictions, *, is_slow: bool) -> Outcome:
    """Call it in a fork. If it `is_slow`, the scheduler acts between the nodes of one uncordon."""
    world, outcome, decided, waiting = sandbox.world, Outcome(), len(sandbox.decisions), sandbox.unplaced
    has_rivals = is_slow and len(units_of(sandbox, waiting)) > 1
    for number, step in enumerate(steps, 1):
        if step.action == "cordon":
            for name in step.names:
                world.cordon(name)
            await world.settle()
        elif step.action == "uncordon":
            await _uncordon(sandbox, step.names, _MAX_PAUSES if has_rivals else 1)
        else:
            await _evict(sandbox, step.names, number, rules, outcome)
            if outcome.stuck:
                return outcome
    outcome.preempts = any(decision.victims for decision in sandbox.decisions[decided:])
    for before in waiting:
        if (pod := world.pod(before.key)) and not problem_of(sandbox, pod):
            outcome.placed.append(Placed(pod.key, pod.spec.node_name))
    return outcome


async def _uncordon(sandbox: Sandbox, names: list[str], pause_count: int) -> None:
    world, stride = sandbox.world, math.ceil(len(names) / pause_count)
    for start in range(0, len(names), stride):
        for name in names[start : start + stride]:
            world.uncordon(name)
        # The world's scheduler woke nobody for the room that came free while they were cordoned.
        world.scheduler.loop.queue.retry(list(world.scheduler.pending), 0)
        await world.settle()


async def _evict(sandbox: Sandbox, keys: list[str], number: int, rules: Evictions, outcome: Outcome) -> None:
    pods = {key: pod for key in keys if (pod := sandbox.world.pod(key))}
    with sandbox.forked() as fork:
        fork.commit()
        result = await evict_together(sandbox, list(pods.values()), (), rules)
    for key in keys:
        if new := result.landed.get(key):
            outcome.moves.append(Move(key, pods[key].spec.node_name, new.spec.node_name, number))
        else:
            outcome.stuck[key] = result.stuck.get(key, "nothing would replace it")
