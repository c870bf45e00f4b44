"""The snapshot's devices: its pools, what claims have of them, and the site of each node.

A change to a claim updates its own devices and outdates the nodes that reach them. Nothing walks all claims.
"""

from collections import defaultdict

import numpy as np

from hostler import Index, Ints, SnapshotView
from hostler.objects import (
    AllocatedDevice,
    DeviceClass,
    DeviceTaintRule,
    Object,
    ResourceClaim,
    ResourceSlice,
)
from hostler_plugins.dynamic_resources.pools import Pool, PoolId, Use
from hostler_plugins.dynamic_resources.sites import ReachablePools, Site
from hostler_plugins.dynamic_resources.taint_rules import TaintRules

Reach = list[tuple[Pool, tuple[int, ...]]]
"""A node's pools, with the positions of the devices in each that the node can use.

They go by driver and name, but those with binding conditions come last.
"""

_SPARE_SITES = 4096


def taken_by(claim: Object | None) -> list[AllocatedDevice]:
    """The devices and shares that a claim keeps from others."""
    allocation = claim.status.allocation if isinstance(claim, ResourceClaim) else None
    return [result for result in allocation.devices.results if not result.admin_access] if allocation else []


class Inventory(Index):
    """`sites` only grows, until most of it is out of use; then a new list takes its place."""

    kinds = (ResourceSlice, ResourceClaim, DeviceClass, DeviceTaintRule)

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.sites: list[Site] = []
        self._numbers: dict[ReachablePools, int] = {}
        self._slices: defaultdict[PoolId, dict[str, ResourceSlice]] = defaultdict(dict)
        self._uses: defaultdict[PoolId, dict[str, Use]] = defaultdict(dict)
        self._pools: dict[PoolId, Pool] = {}
        self._republished: set[PoolId] = set()
        self._use_changed: set[Pool] = set()
        self._nodes_seen: object = None
        self._reach: list[Reach] = []
        self._rows_of: dict[Pool, list[int]] = {}
        self.extended_claims: dict[str, ResourceClaim] = {}
        """Those made for a pod's extended resources, by the pod's UID."""
        self._site_of_row: Ints = np.zeros(0, np.int64)

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        kind = type(old or new)
        if kind is ResourceClaim:
            self._note_owner(old, new)
            if (before := taken_by(old)) != (after := taken_by(new)):
                for results, sign in (before, -1), (after, 1):
                    for result in results:
                        self._count(result, sign)
        elif kind is ResourceSlice:
            for piece, sign in (old, -1), (new, 1):
                if isinstance(piece, ResourceSlice):
                    self._publish(piece, sign)
        elif kind is DeviceTaintRule or self.snapshot.all(DeviceTaintRule):  # a rule may name a class
            self._republished.update(self._slices)

    def site_numbers(self) -> Ints:
        """For each of the snapshot's nodes, its place in `sites`. Do not change the array."""
        nodes_now = self.snapshot.nodes.derived(Inventory, object)
        if self._republished or nodes_now is not self._nodes_seen or self._is_cluttered():
            self._lay_out()
            self._nodes_seen = nodes_now
        while self._use_changed:
            for row in self._rows_of.get(self._use_changed.pop(), ()):
                self._site_of_row[row] = self._number(self._reach[row])
        return self._site_of_row

    def reach(self, row: int) -> Reach:
        """As of the last call of `site_numbers`."""
        return self._reach[row]

    def _note_owner(self, old: Object | None, new: Object | None) -> None:
        for claim in old, new:
            if (
                isinstance(claim, ResourceClaim)
                and claim.is_for_extended_resources
                and (owner := claim.metadata.controller)
            ):
                if claim is new:
                    self.extended_claims[owner.uid] = claim
                else:
                    self.extended_claims.pop(owner.uid, None)

    def _publish(self, piece: ResourceSlice, sign: int) -> None:
        pool_id = piece.spec.driver, piece.spec.pool.name
        if sign > 0:
            self._slices[pool_id][piece.name] = piece
        else:
            del self._slices[pool_id][piece.name]
        self._use_changed.discard(self._pools.pop(pool_id, None))
        self._republished.add(pool_id)
        if not self._slices[pool_id]:
            del self._slices[pool_id]
            self._republished.remove(pool_id)
            self._nodes_seen = None

    def _count(self, result: AllocatedDevice, sign: int) -> None:
        pool_id = result.driver, result.pool
        uses = self._uses[pool_id]
        use = uses.get(result.device) or uses.setdefault(result.device, Use())
        use.count(result, sign)
        if not use.owners and not use.shares:
            del uses[result.device]
            if not uses:
                del self._uses[pool_id]
        if pool := self._pools.get(pool_id):
            pool.update_use(result.device, uses.get(result.device))
            self._use_changed.add(pool)

    def _is_cluttered(self) -> bool:
        return len(self.sites) > 4 * len(self._reach) + _SPARE_SITES

    def _lay_out(self) -> None:
        for pool_id in self._republished:
            slices, rules = self._slices[pool_id].values(), TaintRules(self.snapshot, *pool_id)
            self._pools[pool_id] = Pool(slices, self._uses.get(pool_id, {}), rules.taints)
        if self._is_cluttered():
            self.sites, self._numbers = [], {}
        self._republished, self._use_changed, self._rows_of = set(), set(), {}
        self._reach = [[] for _ in range(len(self.snapshot.nodes))]
        for pool_id in sorted(self._pools, key=lambda each: (self._pools[each].has_conditions, each)):
            pool = self._pools[pool_id]
            in_reach = self._in_reach(pool)
            self._rows_of[pool] = list(in_reach)
            for row, positions in in_reach.items():
                self._reach[row].append((pool, positions))
        self._site_of_row = np.array([self._number(reach) for reach in self._reach], np.int64)

    def _in_reach(self, pool: Pool) -> dict[int, tuple[int, ...]]:
        """The positions of the pool's devices that each row can use."""
        nodes, found = self.snapshot.nodes, dict[int, tuple[int, ...]]()
        for scope, listed in pool.scopes.items():
            if isinstance(scope, str):
                rows = [] if (row := self.snapshot.row(scope)) is None else [row]
            else:
                rows = (
                    list(range(len(nodes))) if scope is None else nodes.matching(scope).nonzero()[0].tolist()
                )
            positions = tuple(listed)
            for row in rows:
                found[row] = tuple(sorted(found[row] + positions)) if row in found else positions
        return found

    def _number(self, reach: Reach) -> int:
        pools = tuple([(pool.state, positions) for pool, positions in reach])
        number = self._numbers.setdefault(pools, len(self.sites))
        if number == len(self.sites):
            self.sites.append(Site(pools))
        return number
