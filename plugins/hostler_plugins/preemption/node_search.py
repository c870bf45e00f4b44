"""Which units must go so that a pod fits on one node.

As in kube-scheduler, all are taken off and then given back, the costliest first, for as long as the pod
fits. A gang can go in part or whole, so this is done for a few lists of units, and the cheapest result wins.
Arithmetic on requests gives an estimate, which a trial mostly only has to confirm.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import add, gt, sub

from hostler import NodeView, PodInfo, Status, Trial
from hostler_plugins.preemption.preemptor import Preemptor
from hostler_plugins.preemption.units import Gang, Unit
from hostler_plugins.preemption.victims import NO_VICTIMS, lacking, size_of

_MAX_GANGS = 4
"""Of those on a node, so many get a list of their own."""
_LARGE_GANG = 32


class NodeSearch:
    """`shortfall` is what the node lacks."""

    def __init__(self, preemptor: Preemptor, node: NodeView, shortfall: Mapping[str, int]) -> None:
        handle, policy, units = preemptor.handle, preemptor.policy, preemptor.units
        self._preemptor, self._handle, self._policy, self._units = preemptor, handle, policy, units
        self._node, self._shortfall = node, shortfall
        self._sizes: dict[Unit, list[int]] = {}
        self._needs = list(shortfall.values())
        self._nearby = {other.uid: other for other in node.pods}
        self._devices = Counter[str]()  # how many each pod might free, by its UID
        self._sharers: dict[Unit, list[Unit]] = {}  # all of whom must go to free a device
        for plugin in handle.plugins("device_shortage") if preemptor.frees_devices else ():
            if shortage := plugin.device_shortage(preemptor.pod, node, preemptor.state):
                self._needs[len(shortfall) :] = [shortage.lacking]
                for users, count in shortage.claims:
                    self._note_claim(users, count)
        self._singles = [
            unit
            for other in self._nearby.values()
            if policy.may_evict(other) and (unit := units.alone(other))
        ]

    def _note_claim(self, users: list[PodInfo], count: int) -> None:
        sharers = [
            unit for user in users if self._policy.may_evict(user) and (unit := self._units.alone(user))
        ]
        if len(sharers) == len(users):
            self._nearby |= {user.uid: user for user in users}
            self._devices.update({user.uid: count for user in users})
            self._sharers |= dict.fromkeys(sharers, sharers)

    def estimate(self) -> list[Unit] | Status:
        """The victims if only requests counted; or why the node will not do."""
        if not self._needs:
            return [] if self._singles or not self._policy.is_by_priority else NO_VICTIMS
        found, refusal = [], NO_VICTIMS
        for units in self._lists():
            spare = [-need for need in self._needs]
            for unit in units:
                spare = list(map(add, spare, self._size(unit)))
            if min(spare) < 0:
                short = (name for name, left in zip(self._shortfall, spare, strict=False) if left < 0)
                refusal = Status.unschedulable(*(lacking(name).message for name in short))
                continue
            victims = []
            for unit in reversed(units):
                if any(map(gt, self._size(unit), spare)):
                    victims.append(unit)
                else:
                    spare = list(map(sub, spare, self._size(unit)))
            found.append(victims[::-1])
        if found:
            return min(found, key=lambda victims: self._units.cost(*victims))
        return refusal if refusal.reasons else NO_VICTIMS

    async def victims(self) -> list[Unit] | Status:
        """The victims by the profile's filters."""
        likely = self.estimate()
        if isinstance(likely, Status):
            return likely
        refusal, found = NO_VICTIMS, list[list[Unit]]()
        if likely or not self._policy.is_by_priority:
            outcome = await self._try(likely)
            if not isinstance(outcome, Status) and outcome == likely:
                return outcome
            refusal, found = (outcome, []) if isinstance(outcome, Status) else (refusal, [outcome])
        for units in self._lists():
            outcome = refusal if units == likely else await self._try(units)
            if isinstance(outcome, Status):
                refusal = outcome
            else:
                found.append(outcome)
        return min(found, key=lambda victims: self._units.cost(*victims)) if found else refusal

    def _lists(self) -> Iterator[list[Unit]]:
        """Each has units that can all go at once, the one to be kept longest off the node first."""
        cost = self._units.cost
        singles = sorted(self._singles, key=lambda unit: cost(*self._sharers.get(unit, [unit])))
        members: dict[Gang, list[Unit]] = {}
        for unit in singles:
            if unit.gang:
                members.setdefault(unit.gang, []).append(unit)
        spared, breakable = set[Unit](), []
        for gang, units in members.items():
            units.sort(key=lambda unit: (cost(unit)[:3], [-size for size in self._size(unit)]))
            while units and not gang.can_spare(unit.pods[0] for unit in units):
                spared.add(units.pop())
                if gang not in breakable and self._policy.may_evict(gang.whole.pods[0]):
                    breakable.append(gang)
        partial = [unit for unit in singles if unit not in spared]
        wholes = sorted([gang.whole for gang in breakable], key=cost)
        if partial:
            yield partial
        for whole in wholes[:_MAX_GANGS]:
            yield [whole, *(unit for unit in partial if unit.gang is not whole.gang)]
        everything = sorted([*wholes, *(unit for unit in partial if unit.gang not in breakable)], key=cost)
        if wholes[1:]:
            yield everything
        if everything[1:] and not self._policy.is_by_priority:  # it may allow too few of the small ones
            yield sorted(everything, key=self._size, reverse=True)

    def _size(self, unit: Unit) -> list[int]:
        """What it would free of each need."""
        if unit not in self._sizes:
            near = self._near(unit)
            local = [pod for pod in near if pod.uid not in self._devices or pod in self._node.pods]
            sizes = [sum([size_of(pod, name) for pod in local]) for name in self._shortfall]
            devices = sum([self._devices[pod.uid] for pod in near])
            self._sizes[unit] = [*sizes, devices][: len(self._needs)]
        return self._sizes[unit]

    def _near(self, unit: Unit) -> Sequence[PodInfo]:
        """Its pods that are on the node, or share the node's devices."""
        if not unit.is_whole:
            return unit.pods
        alone = filter(None, map(self._units.alone, self._nearby.values()))
        return [each.pods[0] for each in alone if each.gang is unit.gang]

    async def _refusal_nearby(self, units: Sequence[Unit]) -> Status | None:
        """Why the pod would not fit without the units' near pods. Taking a large gang off for each of its
        nodes would take quadratic time, and kube-scheduler too expects no help from pods elsewhere."""
        with self._handle.trial(self._preemptor.pod, self._node.name, self._preemptor.state) as trial:
            for pod in (pod for unit in units for pod in self._near(unit)):
                trial.remove(pod, free_devices=self._preemptor.frees_devices)
            return await trial.rejection()

    async def _try(self, units: Sequence[Unit]) -> list[Unit] | Status:
        is_large = self._policy.is_by_priority and any(len(unit.pods) > _LARGE_GANG for unit in units)
        if is_large and (refusal := await self._refusal_nearby(units)):
            return refusal
        with self._handle.trial(self._preemptor.pod, self._node.name, self._preemptor.state) as trial:
            gone = []
            for unit in units:
                if self._policy.may_evict(unit.pods[0]):
                    self._remove(trial, unit)
                    gone.append(unit)
            gone = self._free_quota(trial, gone)
            if rejection := await trial.rejection():
                return rejection
            for unit in gone[::-1] if gone[1:] else ():
                for pod in unit.pods:
                    trial.add(pod)
                if await trial.rejection():
                    self._remove(trial, unit)
                else:
                    gone.remove(unit)
        return gone or NO_VICTIMS

    def _free_quota(self, trial: Trial, gone: list[Unit]) -> list[Unit]:
        """Take off what the policy offers. A member that its gang cannot spare takes the others along."""
        offered = set[str]()
        for victim in self._policy.quota_victims(self._node):
            if victim.uid in offered:
                break
            offered.add(victim.uid)
            if (unit := self._units.alone(victim)) is None or not self._handle.snapshot.placement(victim.uid):
                continue
            if gang := unit.gang:
                taken = [each.pods[0] for each in gone if each.gang is gang]
                if not gang.can_spare([*taken, victim]):
                    unit = gang.whole
                    if not self._policy.may_evict(next(pod for pod in unit.pods if pod not in taken)):
                        continue
                    gone = [each for each in gone if each.gang is not gang]
                    for pod in taken:
                        trial.add(pod)
            self._remove(trial, unit)
            gone.append(unit)
        return gone

    def _remove(self, trial: Trial, unit: Unit) -> None:
        for pod in unit.pods:
            trial.remove(pod, free_devices=self._preemptor.frees_devices)
