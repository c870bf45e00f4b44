"""DefaultPreemption.

Where victims are a node's own pods of lower priority, `pod_search` decides as kube-scheduler does. Nodes with
gangs, and pods that preempt for devices or under another plugin's policy, are for `unit_search`.
"""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from operator import itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from hostler import (
    CycleState,
    Diagnosis,
    Handle,
    Ints,
    Mask,
    Nomination,
    Plugin,
    PodInfo,
    Status,
    awaits_victims,
)
from hostler.objects import DeviceClass, PodDisruptionBudget
from hostler_plugins.preemption.group_victims import GroupVictims
from hostler_plugins.preemption.lower_bounds import LowerBounds, Priorities, freed
from hostler_plugins.preemption.nominees import Nominees
from hostler_plugins.preemption.pod_search import search_pods
from hostler_plugins.preemption.policy import Policy
from hostler_plugins.preemption.preemptor import Preemptor
from hostler_plugins.preemption.unit_search import UnitSearch
from hostler_plugins.preemption.victims import (
    NO_VICTIMS,
    Eviction,
    importance,
    lacking,
)

NEVER = Status.unschedulable("preemption: not eligible due to preemptionPolicy=Never.")
UNDER_WAY = Status.unschedulable("preemption: not eligible due to a terminating pod on the nominated node.")
FOUND = "preemption: found a potential placement for pod on node {}, preempting {} victims"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
_MAX_PLAIN_TRIALS = 100


class PreemptionArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    min_candidate_nodes_percentage: Annotated[int, msgspec.Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, msgspec.Meta(ge=0)] = 100
    """The search ends after this many nodes that would do, or that percentage if it is more."""
    devices: bool = False
    """Whether a pod in no gang may evict for DRA devices. In kube-scheduler it may not."""


class DefaultPreemption(Plugin):
    args: PreemptionArgs
    watches = (PodDisruptionBudget,)
    timeout_s = math.inf  # it waits only for other plugins, which have deadlines of their own

    def __init__(self, args: PreemptionArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._nominees = Nominees(handle.snapshot)
        self._unit_search = UnitSearch(handle.snapshot)

    def frees_devices(self, pod: PodInfo) -> bool:
        """Whether it would evict for this pod's devices, so that their lack is not the last word."""
        if pod.spec.preemption_policy == "Never":
            return False
        return self.args.devices or any(
            each.gang_of(pod.template) for each in self.handle.plugins("running_gang")
        )

    def group_victims(self, pod: PodInfo) -> GroupVictims:
        return GroupVictims(self.handle, pod)

    async def post_filter(self, pod: PodInfo, diagnosis: Diagnosis, state: CycleState) -> Nomination | Status:
        if pod.spec.preemption_policy == "Never":
            return NEVER
        snapshot, resolvable = self.handle.snapshot, diagnosis.resolvable()
        devices = any(
            each.applies(pod.template) for each in self.handle.plugins("device_shortage", at="filter")
        )
        devices = devices and bool(snapshot.all(DeviceClass)) and self.frees_devices(pod)
        if self._awaits_victims(pod, resolvable, devices):
            return UNDER_WAY
        potential, policy = int(np.count_nonzero(resolvable)), Policy(self.handle, pod)
        preemptor = Preemptor(self.handle, pod, state, policy, devices, reasons := Counter[str]())
        reasons[NOT_HELPFUL], reasons[NO_VICTIMS.message] = len(resolvable) - potential, potential
        levels = policy.levels() if potential else []
        if levels and (nomination := await self._search(preemptor, resolvable, levels)):
            return nomination
        listed = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items() if count))
        return Nomination(reason=f"preemption: 0/{len(resolvable)} nodes are available: {listed}.")

    def _awaits_victims(self, pod: PodInfo, resolvable: Mask, devices: bool) -> bool:
        """Whether its last preemption is still making room, on a node that could still take it."""
        snapshot = self.handle.snapshot
        nomination = snapshot.placement(pod.uid)
        row = snapshot.row(nomination.node_name) if nomination else None
        return row is not None and resolvable[row] and awaits_victims(snapshot, pod, devices=devices)

    async def _search(self, preemptor: Preemptor, resolvable: Mask, levels: list[int]) -> Nomination | None:
        snapshot, pod, reasons = self.handle.snapshot, preemptor.pod, preemptor.reasons
        needs, potential = self._needs(pod), reasons[NO_VICTIMS.message]
        held = self._nominees.held_against(pod, tuple(needs)) if snapshot.nominations else None
        bounds = LowerBounds(snapshot.nodes, pod, needs, levels, held)
        await self.handle.pause()
        is_plain = preemptor.policy.is_by_priority and not preemptor.frees_devices
        candidates = resolvable & bounds.has_victims() if is_plain else resolvable.copy()
        reasons[NO_VICTIMS.message] -= int(np.count_nonzero(candidates))
        self._drop_hopeless(preemptor, bounds, candidates)
        share = potential * self.args.min_candidate_nodes_percentage // 100
        share = share if preemptor.policy.is_by_priority else 0  # asking a policy takes far longer
        sample = max(share, self.args.min_candidate_nodes_absolute, 1)
        by_units = self._with_gangs(candidates) if is_plain else candidates
        by_pods = candidates if by_units is None else candidates & ~by_units
        found = await search_pods(preemptor, bounds, by_pods, sample, by_age=potential <= sample)
        if by_units is not None:
            found += await self._unit_search.run(preemptor, bounds, by_units, sample)
        if found and (by_units is not None or self.handle.plugins("narrow_victims")):
            return self._cheapest_by_units(preemptor, await self._narrow(pod, found))
        if not found:
            return None
        best = min(found, key=lambda eviction: eviction.cost) if found[1:] else found[0]
        return self._nomination(best.node_name, best.victims)

    def _cheapest_by_units(self, preemptor: Preemptor, found: list[Eviction]) -> Nomination | None:
        """An extender may have picked one member of a gang that must then go whole, or may not go at all."""
        options = []
        for each in found:
            units = preemptor.units.of(each.victims)
            if units and all(preemptor.policy.may_evict(unit.pods[0]) for unit in units if unit.is_whole):
                options.append(
                    (preemptor.units.cost(*units)._replace(violations=each.violations), each, units)
                )
        if not options:
            return None
        _, best, units = min(options, key=itemgetter(0))
        victims = [victim for unit in units for victim in unit.pods]
        self._unit_search.chose(preemptor.pod, victims)
        return self._nomination(best.node_name, victims, *(unit.pods for unit in units if unit.pods[1:]))

    def _nomination(self, node_name: str, victims: list[PodInfo], *units: tuple[PodInfo, ...]) -> Nomination:
        reason = (
            FOUND.format(node_name, len(victims)) if self.handle.features.has("PreemptionNamesNode") else ""
        )
        return Nomination(node_name, tuple(sorted(victims, key=importance)), reason, units)

    def _with_gangs(self, candidates: Mask) -> Mask | None:
        """The candidates on which a gang has a member, or None if there is no such node."""
        masks = [each.nodes_with_members() for each in self.handle.plugins("running_gang")]
        hosts = [mask for mask in masks if mask is not None]
        mixed = candidates & np.logical_or.reduce(hosts) if hosts else None
        return mixed if mixed is not None and mixed.any() else None

    async def _narrow(self, pod: PodInfo, found: list[Eviction]) -> list[Eviction]:
        """Extenders know only of victims on the node itself."""
        for extender in self.handle.plugins("narrow_victims") if found else ():
            offer, elsewhere = {}, {}
            for each in found:
                here = {other.uid for other in self.handle.snapshot.node(each.node_name).pods}
                elsewhere[each.node_name] = [victim for victim in each.victims if victim.uid not in here]
                if local := [victim for victim in each.victims if victim.uid in here]:
                    offer[each.node_name] = local, each.violations
            kept = await extender.narrow_victims(pod, offer) if offer else {}
            found = [
                *(
                    Eviction(name, [*local, *elsewhere.get(name, ())], broken)
                    for name, (local, broken) in kept.items()
                ),
                *(each for each in found if each.node_name not in offer),
            ]
        return found

    def _drop_hopeless(self, preemptor: Preemptor, bounds: LowerBounds, candidates: Mask) -> None:
        """Take out the candidates that would fail even with all their victims gone, and count their reasons.

        A filter that cannot say so in advance might come first, and be the one that a trial names. So where
        there are few candidates, most are left to their trials.
        """
        pod, reasons, policy = preemptor.pod, preemptor.reasons, preemptor.policy
        is_large = np.count_nonzero(candidates) > _MAX_PLAIN_TRIALS
        for plugin in self._foreseeing:
            masks: Mapping[Status, Mask] = {}
            if not plugin.applies(pod.template):
                continue
            if hasattr(plugin, "checked_requests") and (is_large or not pod.template.host_ports):
                masks = {lacking(name): short for name, short in bounds.still_short().items()}
            elif is_large and policy.is_by_priority and hasattr(plugin, "filter_after_preemption"):
                masks = plugin.filter_after_preemption(pod, self.handle.snapshot.nodes)
            hopeless = []
            for status, mask in masks.items():
                if np.count_nonzero(mask) and (count := int(np.count_nonzero(mask & candidates))):
                    reasons.update(dict.fromkeys(status.reasons, count))
                    hopeless.append(mask)
            for mask in hopeless:
                candidates &= ~mask

    @cached_property
    def _foreseeing(self) -> list[Any]:
        """The filters that can tell in advance where eviction is of no use, in the profile's order."""
        filters = self.handle.plugins("applies", at="filter")
        return [
            each
            for each in filters
            if hasattr(each, "checked_requests") or hasattr(each, "filter_after_preemption")
        ]

    def could_free(self, priority: int, resource: str) -> Ints | int:
        """The most that it would free on each node, for a pod of that priority."""
        snapshot = self.handle.snapshot
        levels = snapshot.index(Priorities).below(priority)
        return freed(snapshot.nodes, resource, levels[-1]) if levels else 0

    def _needs(self, pod: PodInfo) -> dict[str, int]:
        """The amounts that the profile's filters need to be free."""
        needs: dict[str, int] = {}
        for fit in self.handle.plugins("checked_requests", at="filter"):
            needs.update(fit.checked_requests(pod.template), pods=1)
        return needs
