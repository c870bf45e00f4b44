"""The extension points of DynamicResources."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Annotated
from weakref import WeakKeyDictionary

import anyio
import msgspec
from msgspec.structs import replace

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
    Pod,
    ResourceClaim,
    backing_class,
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
from hostler_plugins.dynamic_resources.conditions import is_given_up, wait_until_ready
from hostler_plugins.dynamic_resources.demand import Demand, Refusal
from hostler_plugins.dynamic_resources.eviction import Shortage
from hostler_plugins.dynamic_resources.extended import (
    Backed,
    ClassCounts,
    by_lacking,
    claim_for,
    pod_status_for,
)
from hostler_plugins.dynamic_resources.inventory import Inventory, taken_by
from hostler_plugins.dynamic_resources.needs import (
    IN_USE,
    NOT_AVAILABLE,
    TOO_FEW,
    Needs,
    Wanted,
    nodes_of,
    rejection,
)
from hostler_plugins.dynamic_resources.ordering import advised_order
from hostler_plugins.dynamic_resources.search import TIMED_OUT, Budget, Pick, Search
from hostler_plugins.dynamic_resources.writes import ClaimWriter

_MAX_DEMANDS = 1024
_DEALLOCATION_TIMEOUT_S = 5.0


class DynamicResourcesArgs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`filter_timeout_s` bounds one pod's search for devices, over all nodes. Zero lifts the limit."""

    filter_timeout_s: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    binding_timeout_s: Annotated[float, msgspec.Meta(ge=1)] = 600.0
    """How long after their allocation a claim's devices have to meet their binding conditions."""


_NEEDS = StateKey[Needs]("the pod's claims")
_BACKED = StateKey[Backed]("the resources that the last claim is made for")
_HELD = StateKey[list[tuple[ResourceClaim, Allocation]]]("each claim as found, and its allocation")
_WRITTEN = StateKey[list[ResourceClaim]]("the claims that may have been reserved")


class DynamicResources(Plugin):
    """Allocates devices to a pod's ResourceClaims. Every rejection is unresolvable, but for a lack of devices
    where preemption would free some."""

    args: DynamicResourcesArgs
    watches = Inventory.kinds
    wakes_on = (Event.NODE_ADDED, Event.NODE_LABELS, Event.NODE_ALLOCATABLE, *watches)
    timeout_s = math.inf  # a write that is abandoned may still land, after its devices went to another pod

    def __init__(self, args: DynamicResourcesArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._limit_s = args.filter_timeout_s or math.inf
        self._writer = ClaimWriter(handle)
        self._answers = lru_cache(_MAX_DEMANDS)(self._new_answers)
        self._classes_version, self._counts = -1, dict[str, ClassCounts]()
        self._supplies_resources = handle.features.has("DRAExtendedResource")
        self._missing: WeakKeyDictionary[PodTemplate, set[str]] = WeakKeyDictionary()

    def applies(self, pod: PodTemplate) -> bool:
        """A class may come to supply any extended resource later."""
        if pod.spec.resource_claims:
            return True
        return "/" in "".join(pod.requests) and (self._supplies_resources or bool(self._backed(pod)))

    def class_supplying(self, resource: str) -> DeviceClass | None:
        """NodeResourcesFit leaves such a resource to this plugin, on nodes that have none of their own."""
        return (
            backing_class(resource, self.handle.snapshot.all(DeviceClass))
            if self._supplies_resources
            else None
        )

    def count_devices(self, of_class: DeviceClass, nodes: Nodes) -> tuple[Ints, Ints]:
        """How many devices of the class each node reaches, and how many of them are in use."""
        self._follow_classes()
        inventory, counts = self.handle.snapshot.index(Inventory), self._counts.get(of_class.name)
        numbers = nodes.narrow(inventory.site_numbers())
        return (counts or self._counts.setdefault(of_class.name, ClassCounts(of_class))).on(
            inventory.sites, numbers
        )

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        if change.event is Event.NODE_ALLOCATABLE:
            return self._supplies_resources and any("/" in name for name in pod.requests)
        if change.event is not ResourceClaim:
            return True
        if (before := taken_by(change.old)) and before != taken_by(change.new):
            return True
        claim = change.new
        if claim is None and isinstance(change.old, ResourceClaim):
            return change.old.is_for_extended_resources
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
        state.write(_NEEDS, Needs())
        unallocated: list[ResourceClaim] = []
        backed = self._backed(pod.template) if self._supplies_resources else {}
        try:
            claims = self._usable_claims(pod)
            unallocated = [claim for claim in claims if not claim.status.allocation]
            wanted = [Wanted(unallocated, self._answers_for(unallocated))] if unallocated else []
            if backed:
                wanted = self._with_resources(pod, unallocated, backed)
        except Refusal as refusal:
            return rejection(refusal, unallocated)
        allocated = [claim for claim in claims if claim.status.allocation]
        given_up = [claim for claim in allocated if is_given_up(claim, self.args.binding_timeout_s)]
        left_over = (
            self.handle.snapshot.index(Inventory).extended_claims.get(pod.pod.metadata.uid)
            if backed
            else None
        )
        state.write(_NEEDS, Needs(allocated, wanted, given_up, left_over))
        return None if claims or backed else Status.SKIP

    def filter_nodes(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Rejections:
        needs = own = state.read(_NEEDS)
        inventory = self.handle.snapshot.index(Inventory)
        if state.on_trial and own.wanted:
            needs = self._beside_nominees(pod, own, nodes[0])
        rejections = needs.rejections(inventory, nodes)
        if TOO_FEW in rejections and self._may_preempt(pod):
            lacking, freeable = rejections[TOO_FEW], own.freeable(inventory, nodes)
            rejections[TOO_FEW], rejections[IN_USE] = lacking & ~freeable, lacking & freeable
        return rejections

    def device_shortage(self, pod: PodInfo, node: NodeView, state: CycleState) -> Shortage | None:
        """For preemption. None if the pod lacks no device on that node."""
        snapshot, row = self.handle.snapshot, self.handle.snapshot.row(node.name)
        if row is None or _NEEDS not in state or not (wanted := state.read(_NEEDS).at(row)):
            return None
        rejections = state.read(_NEEDS).rejections(snapshot.index(Inventory), snapshot.nodes.take([row]))
        return (
            wanted.answers.need.shortage(snapshot, row)
            if TOO_FEW in rejections and rejections[TOO_FEW][0]
            else None
        )

    def _may_preempt(self, pod: PodInfo) -> bool:
        return any(each.frees_devices(pod) for each in self.handle.plugins("frees_devices", at="post_filter"))

    def _beside_nominees(self, pod: PodInfo, needs: Needs, node: NodeView) -> Needs:
        """A trial puts nominated pods on the node. Those that may preempt for devices must still get them."""
        snapshot, theirs = self.handle.snapshot, dict[str, ResourceClaim]()
        for other in node.pods:
            if other.spec.node_name or not self.applies(other.template) or not self._may_preempt(other):
                continue
            theirs |= {claim.key: claim for claim in snapshot.claims_of(other) if not claim.status.allocation}
            backed = self._backed(other.template) if self._supplies_resources else {}
            lacking = {name: of_class for name, of_class in backed.items() if not node.allocatable.get(name)}
            if lacking and other.pod.metadata.uid not in snapshot.index(Inventory).extended_claims:
                made = claim_for(other.pod, lacking, self.handle.features)
                theirs[made.key] = made
        if not theirs or not (wanted := needs.at(snapshot.row(node.name) or 0)):
            return needs
        claims = list((theirs | {claim.key: claim for claim in wanted.claims}).values())
        try:
            return replace(needs, wanted=[Wanted(claims, self._answers_for(claims))])
        except Refusal:  # the nominee cannot run at all
            return needs

    def could_free(self, priority: int, resource: str) -> int:
        """Its ``post_filter`` evicts nobody."""
        return 0

    async def post_filter(self, pod: PodInfo, diagnosis: Diagnosis, state: CycleState) -> Status | None:
        """Give up an allocation that ties the pod to the wrong nodes, if no other pod uses it."""
        if not self._supplies_resources and (backed := self._backed(pod.template)):
            return Status.unschedulable(
                f"this scheduler does not allocate {next(iter(backed))} from a DeviceClass"
            )
        needs = state.read(_NEEDS) if _NEEDS in state else Needs()
        for claim in needs.allocated:
            if not other_consumers(claim, pod) and self._blocks(claim, needs, diagnosis):
                if state.dry_run:
                    return Status.unschedulable(f"ResourceClaim {claim.key} would be deallocated")
                with anyio.fail_after(_DEALLOCATION_TIMEOUT_S):
                    await self._writer.deallocate(claim)
                return Status.unschedulable("deallocation of ResourceClaim completed")
        if needs.left_over:
            if state.dry_run:
                return Status.unschedulable(f"ResourceClaim {needs.left_over.key} would be deleted")
            with anyio.fail_after(_DEALLOCATION_TIMEOUT_S):
                await self._writer.delete(needs.left_over)
            return Status.unschedulable("deletion of ResourceClaim completed")
        if (
            self.handle.features.has("DRATimeoutIsError")
            and not state.dry_run
            and TIMED_OUT in diagnosis.message
        ):
            return Status.error(TIMED_OUT)
        if needs.allocated or needs.wanted or self._backed(pod.template):
            return Status.unschedulable("still not schedulable")
        return Status.unschedulable("no new claims to deallocate") if pod.spec.resource_claims else None

    def pre_score(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Status | None:
        """Only claims that are yet to be allocated can tell nodes apart."""
        scores = self.handle.features.has("DRAScoring") and _NEEDS in state and state.read(_NEEDS).wanted
        return None if scores else Status.SKIP

    def score_nodes(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Ints:
        """Favours the nodes that can meet an earlier choice of ``firstAvailable``."""
        return state.read(_NEEDS).preferences(self.handle.snapshot.index(Inventory), nodes)

    def normalize_score(self, pod: PodInfo, scores: Ints) -> Ints:
        return scores * MAX_SCORE // max(1, int(scores.max()))

    def hold(self, pod: PodInfo, node: NodeView, state: CycleState) -> list[ResourceClaim]:
        needs, row = state.read(_NEEDS), self.handle.snapshot.row(node.name)
        assert row is not None
        held = [(claim, claim.status.allocation) for claim in needs.allocated if claim.status.allocation]
        if wanted := needs.at(row):
            devices, picks = self._choose(pod, node, row, wanted.answers)
            for number, claim in enumerate(wanted.claims):
                held.append(
                    (claim, devices.allocation(claim, [p for p in picks if p.option.claim == number]))
                )
        state.write(_HELD, held)
        state.write(_BACKED, wanted.backed if wanted else {})
        return [reserved(claim, allocation, pod) for claim, allocation in held]

    async def pre_bind(self, pod: PodInfo, node_name: str, state: CycleState) -> Status | None:
        """The embedded cluster has no driver to meet binding conditions, so there they count as met."""
        state.write(_WRITTEN, [])
        cluster, written = self.handle.cluster, []
        try:
            for claim, allocation in state.read(_HELD):
                stored = await self._writer.create(claim) if _is_ours(claim) else claim
                state.read(_WRITTEN).append(stored)
                written.append(await self._writer.reserve(stored, allocation, pod))
            if backed := state.read(_BACKED):
                changes = {
                    "metadata": {"uid": pod.pod.metadata.uid},
                    "status": pod_status_for(pod.pod, backed, self.handle.features),
                }
                await cluster.patch(Pod, pod.key, changes, status=True)
            for claim in () if cluster.simulated else written:
                await wait_until_ready(self.handle, claim, self.args.binding_timeout_s)
        except Refusal as refusal:
            return Status.unschedulable(refusal.reason)
        return None

    async def unreserve(self, pod: PodInfo, node_name: str, state: CycleState) -> None:
        """A claim whose creation got no answer is left over, and the pod's next attempt deletes it."""
        for claim in state.read(_WRITTEN) if _WRITTEN in state else ():
            if claim.key == pod.pod.sibling_key(pod.pod.extended_claim_name()):
                await self._writer.delete(claim)
            else:
                await self._writer.unreserve(claim.key, pod)

    def _usable_claims(self, pod: PodInfo) -> list[ResourceClaim]:
        """Notes a claim that is missing: a hint sees only the template, which does not name a generated
        one."""
        if missing := self._missing.get(pod.template):
            missing.difference_update(claim.key for claim in self.handle.snapshot.claims_of(pod))
        try:
            return usable_claims(pod, self.handle.snapshot, self.handle.features)
        except ClaimMissing as error:
            self._missing.setdefault(pod.template, set()).add(error.key)
            raise

    def _with_resources(self, pod: PodInfo, own: list[ResourceClaim], backed: Backed) -> list[Wanted]:
        wanted = []
        for lacking, where in by_lacking(self.handle.snapshot.nodes, backed):
            made = claim_for(pod.pod, lacking, self.handle.features)
            # What only the pod's overhead asks for gets no device.
            claims, lacking = ([*own, made], lacking) if made.spec.devices.requests else (own, {})
            if claims:
                wanted.append(Wanted(claims, self._answers_for(claims), where, lacking))
        return wanted

    def _follow_classes(self) -> None:
        if (version := self.handle.snapshot.version(DeviceClass)) != self._classes_version:
            self._answers.cache_clear()
            self._counts.clear()
            self._classes_version = version

    def _answers_for(self, claims: Sequence[ResourceClaim]) -> Answers:
        self._follow_classes()
        return self._answers(to_json([claim.spec.devices for claim in claims]))

    def _new_answers(self, specs: bytes) -> Answers:
        classes = self.handle.snapshot.all(DeviceClass)
        return Answers(
            Demand(from_json(list[DeviceClaim], specs), classes, self.handle.features), self._limit_s
        )

    def _choose(
        self, pod: PodInfo, node: NodeView, row: int, answers: Answers
    ) -> tuple[NodeDevices, list[Pick]]:
        inventory = self.handle.snapshot.index(Inventory)
        number = inventory.site_numbers()[row]
        site, devices = inventory.sites[number], NodeDevices(node.name, inventory.reach(row))
        if advisers := self.handle.plugins("order_devices"):
            order = partial(advised_order, advisers, pod, node, devices)
            with suppress(Refusal):  # in another order the search may run out of time
                return devices, Search(answers.demand, site, Budget(self._limit_s), order).run()
        return devices, answers.picks(site)

    def _blocks(self, claim: ResourceClaim, needs: Needs, diagnosis: Diagnosis) -> bool:
        """Whether the claim's allocation rules out a node that nothing else does."""
        nodes, selector = self.handle.snapshot.nodes, nodes_of(claim)
        others = nodes.take((~nodes.matching(selector)).nonzero()[0]) if selector else ()
        ruled_out = nodes if claim in needs.given_up else others
        return any((found := diagnosis.rejection(n.name)) and found[1] == NOT_AVAILABLE for n in ruled_out)

    def _backed(self, pod: PodTemplate) -> Backed:
        """The pod's extended resources that a DeviceClass offers to supply."""
        classes = self.handle.snapshot.all(DeviceClass)
        asked = (name for name, amount in pod.requests.items() if amount and "/" in name)
        return {name: found for name in asked if (found := backing_class(name, classes))}


def _is_ours(claim: ResourceClaim) -> bool:
    """Whether this attempt makes it."""
    return claim.is_for_extended_resources and not claim.metadata.uid
