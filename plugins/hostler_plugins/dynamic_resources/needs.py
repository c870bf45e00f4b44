"""A pod's claims as its cycle found them, and what they come to on each node."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from hostler import Ints, Mask, Nodes, Status
from hostler.objects import NodeSelector, ResourceClaim
from hostler_plugins.dynamic_resources.answers import Answers
from hostler_plugins.dynamic_resources.demand import Refusal, preference
from hostler_plugins.dynamic_resources.extended import Backed
from hostler_plugins.dynamic_resources.inventory import Inventory
from hostler_plugins.dynamic_resources.search import CANNOT_ALLOCATE

NOT_AVAILABLE = Status.unresolvable("resourceclaim not available on the node")
TOO_FEW = Status.unresolvable(CANNOT_ALLOCATE)
IN_USE = Status.unschedulable(CANNOT_ALLOCATE)
"""In place of `TOO_FEW`, for a pod that may preempt for devices."""
LEFT_OVER = Status.unresolvable("cannot schedule extended resource claim")


class Wanted(msgspec.Struct, frozen=True):
    """The claims to allocate on the nodes of a mask, or on all. With `backed`, the last is made for those."""

    claims: Sequence[ResourceClaim]
    answers: Answers
    where: Mask | None = None
    backed: Backed = {}


class Needs(msgspec.Struct, frozen=True):
    """`given_up` are allocated claims whose devices will not get ready. `left_over` is a claim that an
    earlier attempt made for the pod's extended resources."""

    allocated: Sequence[ResourceClaim] = ()
    wanted: Sequence[Wanted] = ()
    given_up: Sequence[ResourceClaim] = ()
    left_over: ResourceClaim | None = None

    def at(self, row: int) -> Wanted | None:
        return next((each for each in self.wanted if each.where is None or each.where[row]), None)

    def rejections(self, inventory: Inventory, nodes: Nodes) -> dict[Status, Mask]:
        if self.left_over:
            return {LEFT_OVER: np.ones(len(nodes), bool)}
        rejections: dict[Status, Mask] = {}
        for wanted, here, numbers in self._sites(inventory, nodes):
            for refusal, mask in wanted.answers.refusals(inventory.sites, numbers):
                status = rejection(refusal, wanted.claims)
                if wanted.where is None:
                    rejections[status] = mask
                else:
                    rejections.setdefault(status, np.zeros(len(nodes), bool))[here] = mask
        selectors = [selector for claim in self.allocated if (selector := nodes_of(claim))]
        if selectors or self.given_up:
            elsewhere = np.full(len(nodes), bool(self.given_up))
            for ruled_out in [~nodes.matching(selector) for selector in selectors]:
                elsewhere |= ruled_out
            for mask in rejections.values():
                elsewhere &= ~mask
            rejections[NOT_AVAILABLE] = elsewhere
        return rejections

    def freeable(self, inventory: Inventory, nodes: Nodes) -> Mask:
        """The nodes on which evictions might free enough devices."""
        mask = np.zeros(len(nodes), bool)
        for wanted, here, numbers in self._sites(inventory, nodes):
            mask[here] = wanted.answers.need.could_help(inventory.sites, numbers)
        return mask

    def preferences(self, inventory: Inventory, nodes: Nodes) -> Ints:
        """For each node, the sum of `preference` over all claims; or 0 where there is none to allocate."""
        settled = sum(
            preference(claim.spec.devices, {result.request for result in allocation.devices.results})
            for claim in self.allocated
            if (allocation := claim.status.allocation)
        )
        scores = np.zeros(len(nodes), np.int64)
        for wanted, here, numbers in self._sites(inventory, nodes):
            scores[here] = settled + wanted.answers.preferences(inventory.sites, numbers)
        return scores

    def _sites(self, inventory: Inventory, nodes: Nodes) -> Iterator[tuple[Wanted, Mask | slice, Ints]]:
        for wanted in self.wanted:
            here = slice(None) if wanted.where is None else nodes.narrow(wanted.where)
            yield wanted, here, nodes.narrow(inventory.site_numbers())[here]


def nodes_of(claim: ResourceClaim) -> NodeSelector | None:
    return claim.status.allocation.node_selector if claim.status.allocation else None


def rejection(refusal: Refusal, claims: Sequence[ResourceClaim]) -> Status:
    return Status.unresolvable(refusal.message([claim.key for claim in claims]))
