"""Choosing devices for a demand on one site. Plain logic: it changes nothing and knows no names.

The search is depth first, over requests, options and devices in order, so the first solution is
kube-scheduler's. It leaves out only branches that cannot hold an earlier one:

- a request takes its devices in rising order, since any other order is the same set;
- a device is not tried where one that no request or constraint can tell from it has failed;
- a request stops once fewer devices remain than it needs.
"""

from collections.abc import Callable, Hashable, Sequence
from time import thread_time

import msgspec

from hostler_plugins.dynamic_resources.demand import Demand, Option, Refusal, Terms
from hostler_plugins.dynamic_resources.sites import Site

MAX_DEVICES_PER_CLAIM = 32
MAX_DEVICES_PER_POD = 256
_DEAD_ENDS_PER_CHECK = 64

CANNOT_ALLOCATE = "cannot allocate all claims"
TIMED_OUT = "timed out trying to allocate devices"
INVALID_POOLS = "invalid resource pools were encountered"
BINDING_CONDITIONS = "device(s) have bindingConditions, which this scheduler does not support"


class Pick(msgspec.Struct, frozen=True):
    """A device, by its place in the site, and the amount that is taken of each of its capacities."""

    option: Option
    place: int
    amounts: tuple[int, ...]


class Budget:
    """CPU time that one pod's searches share. A search pays only after some dead ends, so a node where
    the answer is easy gets it even when the time is gone."""

    def __init__(self, left_s: float) -> None:
        self.left_s = left_s


class Search:
    """`order` may rearrange the picks that are open to an option before any is made."""

    def __init__(
        self,
        demand: Demand,
        site: Site,
        budget: Budget,
        order: Callable[[list[Pick]], list[Pick]] | None = None,
    ) -> None:
        self._demand, self._site, self._budget = demand, site, budget
        self._picks: list[Pick] = []
        self._dead_ends, self._paid_until_s, self._reason = 0, 0.0, CANNOT_ALLOCATE
        if site.is_faulty and demand.skips_unsound_pools:
            self._reason = INVALID_POOLS
        self._places: dict[Option, Sequence[int]] = {}
        for option in demand.options:
            places: Sequence[int] = range(len(site.states))
            if option.wants_all:
                places = self._all_places(option)
            elif order:
                picks = [pick for place in places if (pick := self._pick_if_sound(option, place))]
                places = [pick.place for pick in order(picks)]
            self._places[option] = places

    def run(self) -> list[Pick]:
        """Raises `Refusal`, as does the constructor."""
        fewest: dict[int, int] = {}
        for options in self._demand.requests:
            claim = options[0].claim
            count = fewest[claim] = fewest.get(claim, 0) + min(map(self._count, options))
            if count > MAX_DEVICES_PER_CLAIM:
                limit = f"exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
                raise Refusal(f": number of requested devices {count} {limit}", claim)
        if not self._meet(0):
            raise Refusal(self._reason)
        return self._picks

    def _count(self, option: Option) -> int:
        return len(self._places[option]) if option.wants_all else option.request.count

    def _all_places(self, option: Option) -> list[int]:
        unsound = self._site.incomplete or next(filter(None, self._site.invalid), "")
        if unsound or self._reason == INVALID_POOLS:
            unsound = unsound or "a resource pool is currently invalid"
            raise Refusal(f", request {option.name}: asks for all devices, but {unsound}", option.claim)
        return [place for place, state in enumerate(self._site.states) if option.terms(state.model)]

    def _meet(self, request: int) -> bool:
        """Meet this request and all after it."""
        if request == len(self._demand.requests):
            return True
        for option in self._demand.requests[request]:
            count = self._count(option)
            if len(self._picks) + count > MAX_DEVICES_PER_POD and count <= MAX_DEVICES_PER_CLAIM:
                raise Refusal(f"the pod asks for more than {MAX_DEVICES_PER_POD} devices")
            room = MAX_DEVICES_PER_CLAIM - sum([pick.option.claim == option.claim for pick in self._picks])
            if 0 < count <= room and (
                self._take_all(request, option) if option.wants_all else self._take(request, option, count, 0)
            ):
                return True
        return False

    def _take_all(self, request: int, option: Option) -> bool:
        before = len(self._picks)
        for place in self._places[option]:
            if (pick := self._pick(option, place)) is None:
                break
            if not self._meets_constraints(pick):
                reason = "cannot add all devices because a claim constraint would not be satisfied"
                raise Refusal(f", request {option.name}: {reason}", option.claim)
            self._picks.append(pick)
        else:
            if self._meet(request + 1):
                return True
        del self._picks[before:]
        self._dead_end()
        return False

    def _take(self, request: int, option: Option, count: int, start: int) -> bool:
        """Take so many more devices, from this far into the option's order on, then meet the later
        requests."""
        places, failed = self._places[option], set[Hashable]()
        for step in range(start, len(places)):
            pick = self._pick(option, places[step])
            if pick is None or not self._meets_constraints(pick) or (failed and self._looks(pick) in failed):
                continue
            self._picks.append(pick)
            again = step if self._demand.may_share_twice else step + 1
            if self._take(request, option, count - 1, again) if count > 1 else self._meet(request + 1):
                return True
            self._picks.pop()
            self._dead_end()
            if not failed and not self._could_supply(option, places[step + 1 :], count):
                break
            failed.add(self._looks(pick))
        return False

    def _pick(self, option: Option, place: int) -> Pick | None:
        """The device for this option, if it is to be had after the picks so far. Constraints are apart."""
        state, admin = self._site.states[place], option.request.admin_access
        if self._demand.skips_unsound_pools and self._site.unsound[self._site.pool_of[place]]:
            return None
        if invalid := self._site.invalid[self._site.pool_of[place]]:
            raise Refusal(invalid)
        if state.taken and not admin:
            return None
        earlier = [pick for pick in self._picks if pick.place == place] if self._picks else ()
        shareable = state.model.device.allow_multiple_allocations
        if earlier and not shareable and (not admin or any(p.option.claim == option.claim for p in earlier)):
            return None
        terms = self._terms(option, place, earlier if shareable else ())
        if terms is None or not terms.tolerated:
            return None
        if state.draws and not (shareable and (state.in_use or earlier)) and not self._has_counters(place):
            return None
        return Pick(option, place, terms.amounts)

    def _pick_if_sound(self, option: Option, place: int) -> Pick | None:
        try:
            return self._pick(option, place)
        except Refusal:
            return None

    def _terms(self, option: Option, place: int, shares: Sequence[Pick]) -> Terms | None:
        """The option's terms, if it selects the device and these earlier shares leave enough of it."""
        state = self._site.states[place]
        terms = option.terms(state.model)
        if terms is None:
            return None
        for index, left in enumerate(state.left):
            if terms.amounts[index] > (
                left - sum(pick.amounts[index] for pick in shares) if shares else left
            ):
                return None
        if state.model.device.binding_conditions and not self._demand.waits_for_conditions:
            self._reason = BINDING_CONDITIONS
            return None
        return terms

    def _has_counters(self, place: int) -> bool:
        """A device draws on its counters once, however many share it."""
        site, pool = self._site, self._site.pool_of[place]
        left = list(site.counters_left[pool])
        for other in {pick.place for pick in self._picks} - {place}:
            if site.pool_of[other] == pool and not site.states[other].in_use:
                for counter, amount in site.states[other].draws:
                    left[counter] -= amount
        return all(amount <= left[counter] for counter, amount in site.states[place].draws)

    def _meets_constraints(self, pick: Pick) -> bool:
        states, claim = self._site.states, pick.option.claim
        for number, constraint in pick.option.constraints.items():
            name = constraint.match_attribute or constraint.distinct_attribute
            if (value := states[pick.place].model.attribute(name)) is None:
                return False
            for other in self._picks:
                bound = other.option.claim == claim and number in other.option.constraints
                if bound and (states[other.place].model.attribute(name) == value) != bool(
                    constraint.match_attribute
                ):
                    return False
        return True

    def _could_supply(self, option: Option, places: Sequence[int], count: int) -> bool:
        """False only if these devices are certainly too few, and no selector fails on them."""
        supply = 0
        for place in places:
            try:
                if self._pick(option, place):
                    is_shared = self._site.states[place].model.device.allow_multiple_allocations
                    supply += count if is_shared and self._demand.may_share_twice else 1
            except Refusal:
                return True
            if supply >= count:
                return True
        return False

    def _looks(self, pick: Pick) -> Hashable:
        """Devices that look the same can trade places in any solution."""
        state = self._site.states[pick.place]
        try:
            terms = tuple([option.terms(state.model) for option in self._demand.options])
        except Refusal:
            return pick.place
        return (
            terms,
            tuple(map(state.model.attribute, self._demand.attributes)),
            tuple([other.option for other in self._picks if other.place == pick.place]),
            (state.left, state.in_use, state.taken, state.model.device.allow_multiple_allocations),
            state.draws and (self._site.pool_of[pick.place], state.draws),
        )

    def _dead_end(self) -> None:
        self._dead_ends += 1
        if self._dead_ends % _DEAD_ENDS_PER_CHECK == 0:
            now_s = thread_time()
            self._budget.left_s -= now_s - (self._paid_until_s or now_s)
            self._paid_until_s = now_s
            if self._budget.left_s <= 0:
                raise Refusal(TIMED_OUT)
