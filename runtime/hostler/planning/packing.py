"""Fitting pods tightly into nodes. Sizes propose a node, and the profile's filters have the last word."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hostler.engine.engine import Fit
from hostler.objects import DeviceClass, Pod, PodStatus, ResourceClaim, backing_class
from hostler.planning.sandbox import Sandbox
from hostler.scheduling.rules import Group
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo, PodTemplate
from hostler.snapshot.store import SnapshotStore
from hostler.snapshot.table import Mask

Floats = NDArray[np.float64]

Rule = Callable[[Floats, Floats], Floats]
"""From the free room (resources by nodes) and a pod's size to a rank for each node; the lowest wins."""

MAX_BACKTRACKED_PODS = 40
_PATIENCE = 250
"""How many placements one packing may take back before it gives up."""


def first(free: Floats, size: Floats) -> Floats:
    """All nodes tie, so the first wins."""
    return np.zeros(free.shape[1])


def tightest(free: Floats, size: Floats) -> Floats:
    """The node with least room left afterwards."""
    ranks: Floats = np.square(free - size[:, None]).sum(0)
    return ranks


def best_aligned(free: Floats, size: Floats) -> Floats:
    """The node whose room has most nearly the pod's shape, so that no resource is stranded."""
    ranks: Floats = -(size @ free) / (np.sqrt(np.square(free).sum(0)) + 1e-12)
    return ranks


def unplaced(pod: PodInfo) -> PodInfo:
    """The pod as a pending one, which stands for its replacement in a search. That gets new ephemeral
    volumes."""
    old = pod.pod
    volumes = tuple(volume for volume in old.spec.volumes if not volume.ephemeral)
    status = PodStatus(resource_claim_statuses=old.status.resource_claim_statuses)
    new = Pod(old.metadata, replace(old.spec, node_name="", volumes=volumes), status)
    return (
        PodInfo(new)
        if old.status.container_statuses or old.status.init_container_statuses
        else pod.updated(new)
    )


def lift(store: SnapshotStore, pod: PodInfo) -> PodInfo:
    """Take a running pod off its node, free its devices, and return it `unplaced`."""
    extended = pod.pod.sibling_key(pod.pod.extended_claim_name())
    if pod.spec.resource_claims or store.observed(ResourceClaim, extended):
        store.unschedule_pod(pod.namespace, pod.name, pod.spec.node_name)
    else:
        store.release(pod.uid)
    return unplaced(pod)


def follows_others(pod: PodInfo) -> bool:
    """Whether it may fit only after other pods have found their place."""
    return bool(pod.spec.affinity.pod_affinity.required)


class Packer:
    """Sizes are vectors over the `resources` that the pods ask for and that some node offers, and no device.

    Such a resource is never overcommitted, whatever the profile. `weights` make the scarce ones count most.
    """

    def __init__(
        self, sandbox: Sandbox, pods: Sequence[PodInfo], offers: Iterable[Mapping[str, int]]
    ) -> None:
        self._sandbox, self._store = sandbox, sandbox.store
        offers = list(offers)
        asked = {name for template in {pod.template for pod in pods} for name in template.requests}
        if sandbox.engines.first.features.has("DRAExtendedResource"):
            asked = {name for name in asked if not backing_class(name, self._store.all(DeviceClass))}
        self.resources = sorted((asked | {"pods"}) & {name for offer in offers for name in offer})
        self._sizes: dict[PodTemplate, Floats] = {}
        self._patience = 0
        supply = np.maximum(sum((self.vector(offer) for offer in offers), self.vector({})), 1)
        # One over the mean node's amount puts resources on one scale, and the root of their use ranks them.
        self.weights: Floats = np.sqrt(self.total(pods) / supply) / supply * len(offers)

    def vector(self, amounts: Mapping[str, int]) -> Floats:
        return np.array([amounts.get(name, 0) for name in self.resources], float)

    def size(self, pod: PodInfo) -> Floats:
        size = self._sizes.get(pod.template)
        if size is None:
            size = self._sizes[pod.template] = self.vector({**pod.requests, "pods": 1})
        return size

    def total(self, pods: Iterable[PodInfo]) -> Floats:
        total: Floats = np.sum([self.vector({}), *map(self.size, pods)], axis=0)
        return total

    def free(self) -> Floats:
        """Resources by nodes. What is overcommitted counts as 0."""
        nodes = self._store.nodes
        free: Floats = np.array([nodes.free(name) for name in self.resources], float)
        np.maximum(free, 0, out=free)
        return free.reshape(len(self.resources), len(nodes))

    def largest_first(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        return sorted(pods, key=lambda pod: (follows_others(pod), -float(self.size(pod) @ self.weights)))

    async def best(self, pod: PodInfo, among: Mask | None, rule: Rule = tightest) -> Fit | None:
        """The rule's favourite of the nodes that pass the filters. Most often, one node is all they see."""
        free, size = self.free(), self.size(pod)
        roomy = np.asarray((free >= size[:, None]).all(0))
        rows = (roomy if among is None else among & roomy).nonzero()[0]
        if not len(rows):
            return None
        ranks = rule(free.take(rows, 1) * self.weights[:, None], size * self.weights)
        fit = await self._sandbox.fit(pod, [int(rows[ranks.argmin()])])
        if not isinstance(fit, Fit) and len(rows) > 1:
            passing = (await self._sandbox.passing(pod)).take(rows)
            if passing.any():
                fit = await self._sandbox.fit(pod, [int(rows[passing][ranks[passing].argmin()])])
        return fit if isinstance(fit, Fit) else None

    def could_hold(self, pods: Sequence[PodInfo], among: Mask) -> bool:
        """False if the room that even the smallest of the pods could use does not add up."""
        if not pods:
            return True
        sizes, free = np.array([self.size(pod) for pod in pods]), self.free()
        usable = among & (free >= sizes.min(0)[:, None]).all(0)
        return bool((free @ usable >= sizes.sum(0)).all())

    async def place_group(self, group: Group, among: Mask, rule: Rule) -> list[Placement] | None:
        """None unless every member is placed. The caller then reverts."""
        best = partial(self.best, rule=rule)
        placed, left_out = await self._sandbox.schedule(
            group.pods, lambda pod, allowed: best(pod, among if allowed is None else allowed & among)
        )
        return None if left_out else placed

    async def pack(
        self, pods: Sequence[PodInfo], among: Mask, lift: Callable[[PodInfo], PodInfo] = lambda pod: pod
    ) -> list[Placement] | None:
        """Place all of the pods in this order, or change nothing. Among the last few, it backtracks.

        `lift` is called just before a pod's turn, and gives the pod to place.
        """
        if not self.could_hold(pods, among):
            return None
        split, placements = max(0, len(pods) - MAX_BACKTRACKED_PODS), []
        with self._store.forked() as fork:
            for pod in map(lift, pods[:split]):
                if (fit := await self.best(pod, among, best_aligned)) is None:
                    return None
                placements.append(self._sandbox.take(pod, fit))
            self._patience = _PATIENCE
            if (rest := await self._backtrack(pods[split:], among, among, lift)) is None:
                return None
            fork.commit()
        return placements + rest

    async def _backtrack(
        self, pods: Sequence[PodInfo], among: Mask, untried: Mask, lift: Callable[[PodInfo], PodInfo]
    ) -> list[Placement] | None:
        """Nodes with the same room count as one, and a replica skips the nodes that failed the one before."""
        if not pods:
            return []
        if not self.could_hold(pods, among):
            return None
        pod, free = lift(pods[0]), self.free()
        has_twin = len(pods) > 1 and pods[1].template is pods[0].template
        while self._patience > 0 and (fit := await self.best(pod, untried)):
            with self._store.forked() as fork:
                placement = self._sandbox.take(pod, fit)
                rest = await self._backtrack(pods[1:], among, untried if has_twin else among, lift)
                if rest is not None:
                    fork.commit()
                    return [placement, *rest]
            self._patience -= 1
            untried = untried & (free != free[:, self._store.row(fit.node_name), None]).any(0)
        return None
