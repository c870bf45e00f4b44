"""The snapshot's devices: its pools, what claims have of them, and the site of each node.

A change to a claim updates its own devices and outdates the nodes that reach them. Nothing walks all claims.
"""

from collections import Counter, defaultdict
from collections.abc import Callable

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
from hostler_plugins.dynamic_resources.pools import DeviceState, Pool, PoolId, Use
from hostler_plugins.dynamic_resources.reach import PoolReach, Reach
from hostler_plugins.dynamic_resources.sites import ReachablePools, Site
from hostler_plugins.dynamic_resources.taint_rules import TaintRules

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
        self._claims: defaultdict[PoolId, Counter[tuple[str, str]]] = defaultdict(
            Counter
        )  # by key and device
        self._republished: set[PoolId] = set()
        self._use_changed: set[PoolId] = set()
        self._reach = PoolReach(snapshot)
        self.extended_claims: dict[str, ResourceClaim] = {}
        """Those made for a pod's extended resources, by the pod's UID."""
        self._site_of_row: Ints = np.zeros(0, np.int64)

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        kind = type(old or new)
        if kind is ResourceClaim:
            self._note_owner(old, new)
            if (before := taken_by(old)) != (after := taken_by(new)):
                for claim, results, sign in (old, before, -1), (new, after, 1):
                    for result in results:
                        self._count(claim.key if claim else "", result, sign)
        elif kind is ResourceSlice:
            for piece, sign in (old, -1), (new, 1):
                if isinstance(piece, ResourceSlice):
                    self._publish(piece, sign)
        elif kind is DeviceTaintRule or self.snapshot.all(DeviceTaintRule):  # a rule may name a class
            self._republished.update(self._slices)

    def site_numbers(self) -> Ints:
        """For each of the snapshot's nodes, its place in `sites`. Do not change the array."""
        count = len(self.snapshot.nodes)
        rows = self._reach.update({pool_id: self._pool(pool_id) for pool_id in self._republished})
        self._republished.clear()
        while self._use_changed:
            rows.update(self._reach.rows_of.get(self._use_changed.pop(), ()))
        if len(self._site_of_row) != count:
            self._site_of_row = np.resize(self._site_of_row, count)
        if len(self.sites) > 4 * count + _SPARE_SITES:
            self.sites, self._numbers, rows = [], {}, set(range(count))
        for row in sorted(rows):
            self._site_of_row[row] = self._number(self._reach.at(row))
        return self._site_of_row

    def reach(self, row: int) -> Reach:
        """As of the last call of `site_numbers`."""
        return self._reach.at(row)

    def claims_near(self, row: int, suits: Callable[[DeviceState], bool]) -> list[tuple[ResourceClaim, int]]:
        """The claims that keep suitable devices from a node, each with the number that it has. Any device of
        a pool counts if a suitable one draws on its counters."""
        held = Counter[str]()
        for pool, positions in self.reach(row):
            suitable = [position for position in positions if suits(pool.state.states[position])]
            names = {pool.devices[position].name for position in suitable}
            has_counters = any(pool.state.states[position].draws for position in suitable)
            for key, device in sorted(self._claims.get((pool.driver, pool.name), ())):
                if has_counters or device in names:
                    held[key] += 1
        return [
            (claim, count) for key, count in held.items() if (claim := self.snapshot.get(ResourceClaim, key))
        ]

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
        self._republished.add(pool_id)
        if not self._slices[pool_id]:
            del self._slices[pool_id]

    def _count(self, claim_key: str, result: AllocatedDevice, sign: int) -> None:
        pool_id = result.driver, result.pool
        claims, uses = self._claims[pool_id], self._uses[pool_id]
        claims[claim_key, result.device] += sign
        if not claims[claim_key, result.device]:
            del claims[claim_key, result.device]
        use = uses.get(result.device) or uses.setdefault(result.device, Use())
        use.count(result, sign)
        if not use.owners and not use.shares:
            del uses[result.device]
            if not uses:
                del self._uses[pool_id], self._claims[pool_id]
        if pool_id not in self._republished and (pool := self._reach.pools.get(pool_id)):
            pool.update_use(result.device, uses.get(result.device))
            self._use_changed.add(pool_id)

    def _pool(self, pool_id: PoolId) -> Pool | None:
        if pool_id not in self._slices:
            return None
        rules = TaintRules(self.snapshot, *pool_id)
        return Pool(self._slices[pool_id].values(), self._uses.get(pool_id, {}), rules.taints)

    def _number(self, reach: Reach) -> int:
        pools = tuple([(pool.state, positions) for pool, positions in reach])
        number = self._numbers.setdefault(pools, len(self.sites))
        if number == len(self.sites):
            self.sites.append(Site(pools))
        return number
