"""The search for new nodes that the pending pods could be packed into.

Several `heuristics` each make a proposal, and `local_search` improves the best. First-fit decreasing with
each single group is among them, so the proposal is never worse than that.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import product

import numpy as np

from hostler.engine.engine import Fit
from hostler.planning.packing import best_aligned, follows_others, tightest
from hostler.planning.sandbox import Sandbox
from hostler.planning.scale_up.heuristics import best_value, first_fit, round_robin
from hostler.planning.scale_up.local_search import improve
from hostler.planning.scale_up.node_groups import NodeGroup
from hostler.planning.scale_up.partial_plan import PartialPlan
from hostler.planning.scale_up.proposals import Problem, Proposal
from hostler.planning.scale_up.refusals import refusals
from hostler.planning.scale_up.shortlist import largest_variants, shortlist
from hostler.scheduling.rules import Group
from hostler.snapshot.pod_info import PodInfo, PodTemplate

_MAX_KINDS_IN_ROUND_ROBIN = 200


async def propose(
    sandbox: Sandbox, groups: list[NodeGroup], effort: int
) -> tuple[Proposal, dict[PodInfo, str]]:
    """For the pods that are pending in the world now. Also says why no group helps the others.

    The searches take a group's members one by one, and may spread them over the room of several domains.
    So a group that fails is tried on new nodes alone, and given up if it still fails as a whole.
    """
    pending = sandbox.unplaced
    if not groups:
        return Proposal({}, [], {}), dict.fromkeys(pending, "no node group can add a node")
    chosen = await shortlist(sandbox, groups, pending)
    groups = list(dict.fromkeys([*chosen, *largest_variants(groups)]))  # The rest only give their reasons.
    turns, refused = sandbox.line_up(pending)
    gangs = [turn.pods for turn in turns if isinstance(turn, Group)]
    while pods := [pod for pod in pending if pod not in refused]:
        misfits = {group: await _misfits(sandbox, group, pods) for group in groups}
        if all(misfits.values()):  # Every group has some, so those pods are given up for the others' sake.
            unwanted = set().union(*misfits.values())
            lost = [pod for pod in pods if pod.template in unwanted]
            refused |= await refusals(sandbox, groups, Proposal({}, [], dict.fromkeys(lost, "")))
            continue
        problem = Problem(sandbox, [group for group in chosen if not misfits[group]], pods)
        await problem.survey()
        proposal = await _first_proposal(problem)
        if short := [gang for gang in gangs if any(pod in proposal.left_out for pod in gang)]:
            problem.on_new_nodes = {pod.template for gang in short for pod in gang}
            proposal = min(proposal, await _first_proposal(problem), key=lambda each: each.rank)
        failed = [gang for gang in gangs if all(pod in proposal.left_out for pod in gang)]
        if not failed:
            proposal = await improve(problem, proposal, sandbox.tries + effort)
            return proposal, refused | await refusals(sandbox, groups, proposal)
        for gang in failed[len(failed) // 2 :]:  # the others may fit once these no longer compete
            refused |= await refusals(sandbox, groups, proposal, gang)
    return Proposal({}, [], {}), refused


async def cheapest(problem: Problem, effort: int) -> Proposal:
    """For pods that are not in the world, with no reasons for those that it leaves out."""
    return await improve(problem, await _first_proposal(problem), problem.sandbox.tries + effort)


async def _misfits(sandbox: Sandbox, group: NodeGroup, pods: list[PodInfo]) -> set[PodTemplate]:
    """Those that the scheduler could send to a new node of the group, where they would not run."""
    samples = {pod.template: pod for pod in pods}.values()
    with sandbox.store.forked():
        if unfit := [pod for pod in samples if group.unfit_for(pod)]:
            await group.add_next()
        return {pod.template for pod in unfit if isinstance(await sandbox.fit_newest(pod), Fit)}


async def _first_proposal(problem: Problem) -> Proposal:
    """The best that any heuristic makes."""
    best = await problem.confirm({}, [])

    async def attempt(pods: list[PodInfo], heuristic: Callable[[PartialPlan], Awaitable[None]]) -> None:
        nonlocal best
        plan = PartialPlan(problem, pods, ceiling=math.inf if best.left_out else best.cost)
        with problem.store.forked():
            await heuristic(plan)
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
    counts = Counter(best.nodes.values())
    if any(group.spare(counts) < 1 for group in counts):
        for order, group in product([pods, pods[::-1]], problem.groups):
            if best.left_out:  # there may not be room for all, so see to the most important
                by_priority = sorted(order, key=lambda pod: -pod.priority)
                await attempt(by_priority, partial(first_fit, favourite=group))
    return best


def _decreasing(problem: Problem, group: NodeGroup) -> list[PodInfo]:
    """The pods by their summed shares of the group's node, as cluster-autoscaler orders them."""
    room = problem.packer.vector({**group.allocatable, "pods": 0})
    scale = np.divide(1, room, out=np.zeros_like(room), where=room > 0)
    return sorted(
        problem.pods, key=lambda pod: (follows_others(pod), -float(problem.packer.size(pod) @ scale))
    )


def _least_cost(problem: Problem, group: NodeGroup) -> float:
    """A bound on the cost of this group alone, or 0 if it cannot hold every pod and others must help."""
    room, packer = problem.rooms[group], problem.packer
    lacking = packer.total(problem.pods) - packer.free().sum(1)
    count = np.ceil((lacking / np.maximum(room, 1)).max() - 1e-9)
    fits = count <= group.max_count and all((packer.size(pod) <= room).all() for pod in problem.pods)
    return float(count * group.cost) if fits else 0.0
