"""The extension points of DynamicResources."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Annotated
from weakref import WeakKeyDictionary

import anyio
import msgspec

from hostler import (
    MAX_SCORE,
    Change,
    CycleState,
    Diagnosis,
    Event,
    Handle,
    Ints,
    Nodes,
    NodeView,
    Plugin,
    PodInfo,
    PodTemplate,
    Rejections,
    StateKey,
    Status,
)
from hostler.objects import (
    Allocation,
    DeviceClaim,
    DeviceClass,
    NodeSelector,
    ResourceClaim,
    from_json,
    to_json,
)
from hostler_plugins.dynamic_resources.allocation import NodeDevices
from hostler_plugins.dynamic_resources.answers import Answers
from hostler_plugins.dynamic_resources.claims import (
    ClaimMissing,
    claim_keys,
    other_consumers,
    reserved,
    usable_claims,
)
from hostler_plugins.dynamic_resources.demand import Demand, Refusal, preference
from hostler_plugins.dynamic_resources.inventory import Inventory, taken_by
from hostler_plugins.dynamic_resources.ordering import advised_order
from hostler_plugins.dynamic_resources.search import Budget, Pick, Search
from hostler_plugins.dynamic_resources.writes import ClaimWriter

NOT_AVAILABLE = Status.unresolvable("resourceclaim not available on the node")

_MAX_DEMANDS = 1024
_DEALLOCATION_TIMEOUT_S = 5.0
_CLASS_AS_RESOURCE = "deviceclass.resource.kubernetes.io/"


class DynamicResourcesArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`filter_timeout_s` bounds one pod's search for devices, over all nodes. Zero lifts the limit."""

    filter_timeout_s: Annotated[float, msgspec.Meta(ge=0)] = 1.0


class _Claims(msgspec.Struct, frozen=True):
    """A pod's claims as its cycle found them. `answers` are for the `unallocated` ones, if there are any."""

    allocated: Sequence[ResourceClaim] = ()
    unallocated: Sequence[ResourceClaim] = ()
    answers: Answers | None = None


_CLAIMS = StateKey[_Claims]("the pod's claims")
_HELD = StateKey[list[tuple[ResourceClaim, Allocation]]]("each claim as found, and its allocation")
_WRITTEN = StateKey[list[str]]("the claims that may have been reserved")


class DynamicResources(Plugin):
    """Allocates devices to a pod's ResourceClaims. Preemption frees none, so every rejection is
    unresolvable."""

    args: DynamicResourcesArgs
    watches = Inventory.kinds
    wakes_on = (Event.NODE_ADDED, Event.NODE_LABELS, *watches)
    timeout_s = math.inf  # a write that is abandoned may still land, after its devices went to another pod

    def __init__(self, args: DynamicResourcesArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._limit_s = args.filter_timeout_s or math.inf
        self._writer = ClaimWriter(handle)
        self._answers = lru_cache(_MAX_DEMANDS)(self._new_answers)
        self._classes_version = -1
        self._missing: WeakKeyDictionary[PodTemplate, set[str]] = WeakKeyDictionary()

    def applies(self, pod: PodTemplate) -> bool:
        return bool(pod.spec.resource_claims or self._backed_by_class(pod))

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        if change.event is not ResourceClaim:
            return True
        if (before := taken_by(change.old)) and before != taken_by(change.new):
            return True
        claim = change.new
        return claim is not None and (
            claim.key in self._missing.get(pod, ())
            or any(claim.key == f"{pod.namespace}/{c.resource_claim_name}" for c in pod.spec.resource_claims)
        )

    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        if pod.spec.resource_claims:
            try:
                claim_keys(pod)
            except Refusal as refusal:
                return Status.unresolvable(refusal.reason)
        return None

    def pre_filter(self, pod: PodInfo, state: CycleState) -> Status | None:
        state.write(_CLAIMS, _Claims())
        unallocated: list[ResourceClaim] = []
        try:
            claims = self._usable_claims(pod)
            unallocated = [claim for claim in claims if not claim.status.allocation]
            answers = self._answers_for(unallocated) if unallocated else None
        except Refusal as refusal:
            return _rejection(refusal, unallocated)
        state.write(_CLAIMS, _Claims([c for c in claims if c.status.allocation], unallocated, answers))
        return None if claims else Status.SKIP

    def filter_nodes(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Rejections:
        claims, rejections = state.read(_CLAIMS), {}
        if claims.answers:
            inventory = self.handle.snapshot.index(Inventory)
            numbers = nodes.narrow(inventory.site_numbers())
            for refusal, mask in claims.answers.refusals(inventory.sites, numbers):
                rejections[_rejection(refusal, claims.unallocated)] = mask
        if selectors := [selector for claim in claims.allocated if (selector := _nodes_of(claim))]:
            elsewhere = ~nodes.matching(selectors.pop())
            for selector in selectors:
                elsewhere |= ~nodes.matching(selector)
            for mask in rejections.values():
                elsewhere &= ~mask
            rejections[NOT_AVAILABLE] = elsewhere
        return rejections

    async def post_filter(self, pod: PodInfo, diagnosis: Diagnosis, state: CycleState) -> Status:
        """Give up an allocation that ties the pod to the wrong nodes, if no other pod uses it."""
        if resource := self._backed_by_class(pod.template):
            return Status.unschedulable(f"this scheduler does not allocate {resource} from a DeviceClass")
        claims = state.read(_CLAIMS) if _CLAIMS in state else _Claims()
        for claim in claims.allocated:
            if not other_consumers(claim, pod) and self._blocks(claim, diagnosis):
                if state.dry_run:
                    return Status.unschedulable(f"ResourceClaim {claim.key} would be deallocated")
                with anyio.fail_after(_DEALLOCATION_TIMEOUT_S):
                    await self._writer.deallocate(claim)
                return Status.unschedulable("deallocation of ResourceClaim completed")
        has_claims = claims.allocated or claims.unallocated
        return Status.unschedulable("still not schedulable" if has_claims else "no new claims to deallocate")

    def pre_score(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Status | None:
        """Only claims that are yet to be allocated can tell nodes apart."""
        scores = self.handle.features.has("DRAScoring") and _CLAIMS in state and state.read(_CLAIMS).answers
        return None if scores else Status.SKIP

    def score_nodes(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Ints:
        """Favours the nodes that can meet an earlier choice of ``firstAvailable``."""
        claims = state.read(_CLAIMS)
        assert claims.answers is not None
        inventory = self.handle.snapshot.index(Inventory)
        settled = sum(
            preference(claim.spec.devices, {result.request for result in allocation.devices.results})
            for claim in claims.allocated
            if (allocation := claim.status.allocation)
        )
        return settled + claims.answers.preferences(inventory.sites, nodes.narrow(inventory.site_numbers()))

    def normalize_score(self, pod: PodInfo, scores: Ints) -> Ints:
        return scores * MAX_SCORE // max(1, int(scores.max()))

    def hold(self, pod: PodInfo, node: NodeView, state: CycleState) -> list[ResourceClaim]:
        claims = state.read(_CLAIMS)
        held = [(claim, claim.status.allocation) for claim in claims.allocated if claim.status.allocation]
        if claims.answers:
            devices, picks = self._choose(pod, node, claims.answers)
            for number, claim in enumerate(claims.unallocated):
                held.append(
                    (claim, devices.allocation(claim, [p for p in picks if p.option.claim == number]))
                )
        state.write(_HELD, held)
        return [reserved(claim, allocation, pod) for claim, allocation in held]

    async def pre_bind(self, pod: PodInfo, node_name: str, state: CycleState) -> Status | None:
        state.write(_WRITTEN, [])
        for claim, allocation in state.read(_HELD):
            state.read(_WRITTEN).append(claim.key)
            try:
                await self._writer.reserve(claim, allocation, pod)
            except Refusal as refusal:
                return Status.unschedulable(refusal.reason)
        return None

    async def unreserve(self, pod: PodInfo, node_name: str, state: CycleState) -> None:
        for key in state.read(_WRITTEN) if _WRITTEN in state else ():
            await self._writer.unreserve(key, pod)

    def _usable_claims(self, pod: PodInfo) -> list[ResourceClaim]:
        """Notes a claim that is missing: a hint sees only the template, which does not name a generated
        one."""
        if missing := self._missing.get(pod.template):
            missing.difference_update(claim.key for claim in self.handle.snapshot.claims_of(pod))
        try:
            return usable_claims(pod, self.handle.snapshot)
        except ClaimMissing as error:
            self._missing.setdefault(pod.template, set()).add(error.key)
            raise

    def _answers_for(self, claims: Sequence[ResourceClaim]) -> Answers:
        if (version := self.handle.snapshot.version(DeviceClass)) != self._classes_version:
            self._answers.cache_clear()
            self._classes_version = version
        return self._answers(to_json([claim.spec.devices for claim in claims]))

    def _new_answers(self, specs: bytes) -> Answers:
        demand = Demand(from_json(list[DeviceClaim], specs), self.handle.snapshot.all(DeviceClass))
        return Answers(demand, self._limit_s)

    def _choose(self, pod: PodInfo, node: NodeView, answers: Answers) -> tuple[NodeDevices, list[Pick]]:
        inventory, row = self.handle.snapshot.index(Inventory), self.handle.snapshot.row(node.name)
        assert row is not None
        number = inventory.site_numbers()[row]
        site, devices = inventory.sites[number], NodeDevices(node.name, inventory.reach(row))
        if advisers := self.handle.plugins("order_devices"):
            order = partial(advised_order, advisers, pod, node, devices)
            with suppress(Refusal):  # in another order the search may run out of time
                return devices, Search(answers.demand, site, Budget(self._limit_s), order).run()
        return devices, answers.picks(site)

    def _blocks(self, claim: ResourceClaim, diagnosis: Diagnosis) -> bool:
        """Whether the claim's place rules out a node that nothing else does."""
        nodes, selector = self.handle.snapshot.nodes, _nodes_of(claim)
        others = nodes.take((~nodes.matching(selector)).nonzero()[0]) if selector else ()
        return any((found := diagnosis.rejection(n.name)) and found[1] == NOT_AVAILABLE for n in others)

    def _backed_by_class(self, pod: PodTemplate) -> str | None:
        """An extended resource of the pod's that a DeviceClass offers to supply."""
        for name in pod.requests:
            if "/" in name and (
                name.startswith(_CLASS_AS_RESOURCE)
                or any(
                    c.spec.extended_resource_name == name
                    for c in self.handle.snapshot.all(DeviceClass).values()
                )
            ):
                return name
        return None


def _nodes_of(claim: ResourceClaim) -> NodeSelector | None:
    return claim.status.allocation.node_selector if claim.status.allocation else None


def _rejection(refusal: Refusal, claims: Sequence[ResourceClaim]) -> Status:
    return Status.unresolvable(refusal.message([claim.key for claim in claims]))
