"""The search on nodes whose victims are their own pods of lower priority, each by itself.

kube-scheduler tries a random tenth of the nodes, and at least 100. Here they are tried lowest bound first,
until no other can be cheaper. So on clusters where it tries them all, the choice is the same. On larger ones
the search also ends at the size of its sample, or once others could win only by the age of their victims.
"""

from collections.abc import Mapping

import numpy as np

from hostler import Mask, NodeView, PodInfo, Status
from hostler_plugins.preemption.lower_bounds import LowerBounds
from hostler_plugins.preemption.preemptor import Preemptor
from hostler_plugins.preemption.victims import (
    Budgets,
    Cost,
    Eviction,
    by_filters,
    by_resources,
    importance,
    least_cost,
)


async def search_pods(
    preemptor: Preemptor, bounds: LowerBounds, candidates: Mask, sample: int, *, by_age: bool
) -> list[Eviction]:
    """Evictions that would do, among which is the cheapest of the sample."""
    if not np.count_nonzero(candidates):
        return []
    handle, reasons = preemptor.handle, preemptor.reasons
    await bounds.catch_up(handle.pause)
    snapshot, extenders = handle.snapshot, handle.plugins("narrow_victims")
    criteria = 5 if by_age else 4  # the fifth part of a cost is the victims' age
    found: list[Eviction] = []
    lowest: Cost | None = None
    untried: list[int] = []  # rows that cannot win, but count for the sample if the pod can run there

    async def look_at(row: int, to_beat: Cost | None) -> None:
        nonlocal lowest
        outcome = await _try(preemptor, snapshot.nodes[row], bounds.shortfall_at(row), to_beat)
        if outcome is None:
            untried.append(row)
        elif isinstance(outcome, Status):
            reasons.update(outcome.reasons)
        elif outcome.victims:
            found.append(outcome)
            lowest = min(outcome.cost, lowest) if lowest else outcome.cost

    def is_beaten(bound: Cost) -> bool:
        return lowest is not None and not extenders and lowest[:criteria] <= bound[:criteria]

    for row, bound in bounds.best_first(candidates):
        if is_beaten(bound):
            break
        while untried and len(found) + len(untried) >= sample:
            await look_at(untried.pop(), None)
        if lowest and not lowest[0] and len(found) >= sample:  # and the cheapest breaks no budget
            break
        await look_at(row, None if extenders else lowest)
        if is_beaten(bound):  # the next bound is no lower, and takes a sort to find
            break
    return found


async def _try(
    preemptor: Preemptor, node: NodeView, shortfall: Mapping[str, int], to_beat: Cost | None
) -> Eviction | Status | None:
    """None if it is plain without a trial that the node would cost at least `to_beat`."""
    handle, pod, state = preemptor.handle, preemptor.pod, preemptor.state
    lower = [other for other in node.pods if other.template.priority < pod.priority]
    lower.sort(key=importance)
    protected = handle.snapshot.index(Budgets).protected(lower)
    if protected:
        lower.sort(key=lambda other: other.uid not in protected)
    likely = by_resources(lower, shortfall) if shortfall else []
    if to_beat and likely and not protected and to_beat <= least_cost(lower, likely[0], shortfall):
        return None
    # If the pod fits once the victims by resources are gone, giving pods back one at a time would end the
    # same way, as fewer neighbours never hurt; unless the pod needs a neighbour.
    victims: list[PodInfo] | Status = []
    if likely and not pod.spec.affinity.pod_affinity.required:
        with handle.trial(pod, node.name, state) as trial:
            for victim in likely:
                trial.remove(victim)
            victims = [] if await trial.rejection() else likely
    if not victims:
        with handle.trial(pod, node.name, state) as trial:
            victims = await by_filters(trial, lower)
    if isinstance(victims, Status):
        return victims
    return Eviction(node.name, victims, sum(victim.uid in protected for victim in victims))
