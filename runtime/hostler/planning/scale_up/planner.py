"""Which nodes should be added for the pending pods?

Several heuristics each make a proposal (`heuristics`), and the best is improved by trading nodes (`local_search`).
First-fit decreasing with each single group is among them, so the answer is never worse than that.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import product

import msgspec
import numpy as np

from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.planning.packing import best_aligned, follows_others, tightest
from hostler.planning.prices import total_of
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.scale_up.local_search import improve
from hostler.planning.scale_up.heuristics import best_value, first_fit, round_robin
from hostler.planning.scale_up.partial_plan import PartialPlan
from hostler.planning.scale_up.node_groups import NodeGroup, node_groups
from hostler.planning.scale_up.proposals import Problem, Proposal
from hostler.planning.scale_up.refusals import refusals
from hostler.planning.simulate import Pending, Placed
from hostler.scheduling.rules import Group
from hostler.snapshot.pod_info import PodInfo

_MAX_KINDS_IN_ROUND_ROBIN = 200


class Addition(msgspec.Struct, frozen=True):
    group: str
    count: int
    cost: float | None
    nodes: list[str]


class ScaleUp(msgspec.Struct, frozen=True):
    """`placed` has the pods that fit as things are, and then the others in an order that works once the new
    nodes exist. `cost` is None if the groups have no prices."""

    add: list[Addition]
    cost: float | None
    pending: list[Pending]
    placed: list[Placed]


async def scale_up(
    objects: Iterable[Object] | Sandbox,
    groups: Iterable[Object],
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    effort: int = 15_000,
    on_progress: Progress | None = None,
) -> ScaleUp:
    """The cheapest mix that it can find, for as many pods as can be helped. Raises `InputError`.

    Each Node in `groups` is a template, and ResourceSlices and a CSINode of its name are its devices and
    volume limits. The improvement of the first proposals ends once the filters have run `effort` more times.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    with sandbox.question(on_progress):
        offered = node_groups(sandbox, groups)
        proposal, refused = await _proposal(sandbox, offered, effort)
        refused |= await refusals(sandbox, offered, proposal)
    add = []
    for group in offered:
        if names := [name for name, its_group in proposal.nodes.items() if its_group is group]:
            add.append(Addition(group.name, len(names), total_of([group.price] * len(names)), names))
    return ScaleUp(
        add,
        None if offered[0].price is None else total_of(each.cost for each in add),
        [Pending(pod.key, refused[pod]) for pod in sandbox.unplaced if pod in refused],
        sandbox.placed + [Placed(each.pod.key, each.node_name) for each in proposal.placements],
    )


async def _proposal(
    sandbox: Sandbox, groups: list[NodeGroup], effort: int
) -> tuple[Proposal, dict[PodInfo, str]]:
    """The searches take a group's members one by one, so a group that fails as a whole is given up."""
    turns, refused = sandbox.line_up(sandbox.unplaced)
    gangs = [turn.pods for turn in turns if isinstance(turn, Group)]
    while pods := [pod for pod in sandbox.unplaced if pod not in refused]:
        problem = Problem(sandbox, groups, pods)
        await problem.survey()
        proposal = await _first_proposal(problem)
        failed = [gang for gang in gangs if all(pod in proposal.left_out for pod in gang)]
        if not failed:
            return await improve(problem, proposal, sandbox.tries + effort), refused
        for gang in failed[len(failed) // 2 :]:  # the others may fit once these no longer compete
            refused |= await refusals(sandbox, groups, proposal, gang)
    return Proposal({}, [], {}), refused


async def _first_proposal(problem: Problem) -> Proposal:
    """The best that any heuristic makes."""
    best = await problem.confirm({}, [])

    async def attempt(pods: list[PodInfo], buy: Callable[[PartialPlan], Awaitable[None]]) -> None:
        nonlocal best
        plan = PartialPlan(problem, pods, ceiling=math.inf if best.left_out else best.cost)
        with problem.store.forked():
            await buy(plan)
        proposal = await plan.confirmed()
        if proposal and proposal.rank <= best.rank:
            best = proposal

    pods = problem.packer.largest_first(problem.pods)
    spreads = any(pod.spec.topology_spread_constraints for pod in pods)
    if spreads and len({pod.template for pod in pods}) <= _MAX_KINDS_IN_ROUND_ROBIN:
        await attempt(pods, round_robin)
    for rule in best_aligned, tightest:
        await attempt(pods, partial(best_value, rule=rule))
    for group in problem.groups:
        if best.left_out or _least_cost(problem, group) < best.cost:
            await attempt(_decreasing(problem, group), partial(first_fit, favourite=group))
    if any(count >= group.max_count for group, count in Counter(best.nodes.values()).items()):
        for order, group in product([pods, pods[::-1]], problem.groups):
            if best.left_out:  # there may not be room for all, so see to the most important
                by_priority = sorted(order, key=lambda pod: -pod.priority)
                await attempt(by_priority, partial(first_fit, favourite=group))
    return best


def _decreasing(problem: Problem, group: NodeGroup) -> list[PodInfo]:
    """The pods by their summed shares of the group's node, as cluster-autoscaler orders them."""
    room = problem.packer.vector({**group.allocatable, "pods": 0})
    scale = np.divide(1, room, out=np.zeros_like(room), where=room > 0)
    return sorted(problem.pods, key=lambda pod: (follows_others(pod), -float(problem.packer.size(pod) @ scale)))


def _least_cost(problem: Problem, group: NodeGroup) -> float:
    """A bound on buying from this group alone, or 0 if it cannot hold every pod and others must help."""
    room, packer = problem.rooms[group], problem.packer
    lacking = packer.total(problem.pods) - packer.free().sum(1)
    count = np.ceil((lacking / np.maximum(room, 1)).max() - 1e-9)
    fits = count <= group.max_count and all((packer.size(pod) <= room).all() for pod in problem.pods)
    return float(count * group.cost) if fits else 0.0
