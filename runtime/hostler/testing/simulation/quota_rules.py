"""The checker's arithmetic of quotas, and its rules for limits and reclaim. It shares none with the plugin.

Use is added up from the pods each time. Each rule yields what is broken.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from hostler.objects import Node, Pod
from hostler.testing.simulation.rules import job_of, priority_of
from hostler.testing.simulation.teams import GPU, Team, Teams


class Charge(NamedTuple):
    pod: Pod
    team: Team | None
    flavor: str
    gpus: int


class Quotas:
    """Each claim is for `devices_in_claim`."""

    def __init__(self, teams: Teams, devices_in_claim: int) -> None:
        self._teams, self._devices_in_claim = teams, devices_in_claim

    def charge(self, pod: Pod, flavor: str) -> Charge:
        asked = pod.spec.containers[0].resources.requests.get(GPU)
        gpus = (asked.nano // 10**9 if asked else 0) + self._devices_in_claim * len(pod.spec.resource_claims)
        return Charge(pod, self._teams.of(pod), flavor, gpus)

    def on(self, pod: Pod, node_name: str) -> Charge:
        return self.charge(pod, self._teams.flavor_of[node_name])

    def exceeded(
        self, new: Sequence[Charge], others: Sequence[Charge], nodes: Iterable[Node], taken: int = 0
    ) -> Iterator[str]:
        """The limits that one job's charges pass. What its queue does not lend is always there for it.

        That comes out of the GPUs of these nodes, less those `taken` by pods in no queue.
        """
        team, flavor = new[0].team, new[0].flavor
        for each in team.lineage() if team else ():
            used, limit = use(each, flavor, [*others, *new]), each.limit[flavor]
            if not (each.parent or self._teams.is_kueue) and use(each, flavor, []):
                of_flavor = (node for node in nodes if self._teams.flavor_of[node.name] == flavor)
                limit = sum(node.status.allocatable[GPU].nano for node in of_flavor) // 10**9 - taken
            if used > max(limit, use(each, flavor, others)):
                yield f"queue {each.name} is over its limit, with {used} of {limit} GPUs"


def use(team: Team, flavor: str, charges: Collection[Charge]) -> int:
    """A parent's includes what its children do not lend."""
    own = sum(each.gpus for each in charges if each.team is team and each.flavor == flavor)
    return own + sum(max(use(child, flavor, charges), child.unlent[flavor]) for child in team.children)


def borrows(team: Team, flavor: str, charges: Collection[Charge]) -> bool:
    return use(team, flavor, charges) > team.guarantee[flavor]


def against_policy(pod: Charge, victim: Charge) -> Iterator[str]:
    policy = "lower_priority"
    if pod.team and victim.team:
        policy = pod.team.preempt if victim.team is pod.team else pod.team.reclaim
    lead = priority_of(pod.pod) - priority_of(victim.pod)
    is_newer = victim.pod.metadata.creation_timestamp > pod.pod.metadata.creation_timestamp
    allowed = {"any": True, "lower_priority": lead > 0, "lower_or_newer": lead > 0 or (not lead and is_newer)}
    if not allowed.get(policy):
        yield f"the policy {policy} does not let it evict {victim.pod.name}"


def unjust_reclaim(
    job: Sequence[Charge],
    victims: Sequence[Charge],
    surely: Sequence[Charge],
    maybe: Sequence[Charge],
) -> Iterator[str]:
    """Beside the victims, `surely` are the charges that must be counted, and `maybe` all that may."""
    if (team := job[0].team) is None:
        return
    for other in dict.fromkeys(each.team for each in victims if each.team and each.team is not team):
        own_side = [each for each in team.lineage() if each not in other.lineage()]
        if all(borrows(each, job[0].flavor, [*surely, *job]) for each in own_side):
            yield f"queue {team.name} would borrow, and reclaims from {other.name}"
        for level in (each for each in other.lineage() if each not in team.lineage()):
            units = _units([each for each in victims if each.team and level in each.team.lineage()])
            # Some unit must be able to go last, from a queue that still borrows.
            if not any(borrows(level, each.flavor, [*maybe, *unit]) for unit in units for each in unit):
                yield f"it reclaims from queue {level.name}, which is within its guarantee"


def _units(victims: Sequence[Charge]) -> list[list[Charge]]:
    """A gang may go whole in one step, and so may the part of it that turns out to be enough."""
    units = defaultdict(list)
    for each in victims:
        units[job_of(each.pod)].append(each)
    return list(units.values())
