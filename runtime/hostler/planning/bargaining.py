"""Cheaper purchases: a few of the new nodes are given back, and their pods packed into a cheaper mix."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations, islice

import numpy as np

from hostler.planning.node_groups import NodeGroup
from hostler.planning.packing import MAX_BACKTRACKED_PODS
from hostler.planning.purchases import Market, Purchase, cost_of
from hostler.snapshot.pod_info import PodInfo

_WORST_NODES = 7
_MIXES_TRIED = 24
_MIXES_CONSIDERED = 1500


async def bargain(market: Market, purchase: Purchase, max_tries: int) -> Purchase:
    """Improve a purchase until no trade helps, or the sandbox has counted `max_tries`."""
    while market.sandbox.tries + len(purchase.placements) < max_tries:
        better = await _trade(market, purchase, max_tries)
        if better is None:
            break
        purchase = better
    return purchase


async def _trade(market: Market, purchase: Purchase, max_tries: int) -> Purchase | None:
    store, pods_on = market.store, defaultdict[str, list[PodInfo]](list)
    for placement in purchase.placements:
        pods_on[placement.node_name].append(placement.pod)
    for returned in _returns(market, purchase, pods_on):
        if market.sandbox.tries > max_tries:
            break
        kept = {name: group for name, group in purchase.nodes.items() if name not in returned}
        staying = [each for each in purchase.placements if each.node_name not in returned]
        pods = market.packer.largest_first(pod for name in returned for pod in pods_on[name])
        refund = cost_of(purchase.nodes[name] for name in returned)
        proposal = None
        with store.forked():
            for name, group in kept.items():
                await group.add(name)
            for placement in staying:
                store.place(placement)
            market.sandbox.tries += len(staying) // 8  # setting the stage counts as work too
            for mix in islice(_mixes(market, pods, refund, kept.values()), _MIXES_TRIED):
                nodes = dict(kept)
                with store.forked():
                    for group in mix:
                        nodes[name := next(group.free_names())] = group
                        await group.add(name)
                    packed = await market.packer.pack(pods, market.everywhere())
                if packed is not None:
                    proposal = nodes, staying + packed
                if proposal or market.sandbox.tries > max_tries:
                    break
        if proposal and (confirmed := await market.confirm(*proposal)).rank < purchase.rank:
            return confirmed
    return None


def _returns(
    market: Market, purchase: Purchase, pods_on: dict[str, list[PodInfo]]
) -> Iterator[Collection[str]]:
    """Sets of nodes to give back: all if the pods are few, and then some of those that waste most."""
    waste = {
        name: group.cost - sum(map(market.worth, pods_on[name])) for name, group in purchase.nodes.items()
    }
    worst = sorted(waste, key=lambda name: -waste[name])
    if worst and len(purchase.placements) <= MAX_BACKTRACKED_PODS:
        yield worst
    for count in range(1, min(4, len(worst) + 1)):
        yield from combinations(worst[:_WORST_NODES], count)


def _mixes(
    market: Market, pods: list[PodInfo], refund: float, kept: Collection[NodeGroup]
) -> Iterator[list[NodeGroup]]:
    """The mixes of new nodes that cost less than the refund and whose room might do, cheapest first."""
    sizes, free, owned = (
        np.array([market.packer.size(pod) for pod in pods]),
        market.packer.free(),
        Counter(kept),
    )
    lacking = sizes.sum(0) - free @ (free >= sizes.min(0)[:, None]).all(0)
    homeless = np.array([not (free >= size[:, None]).all(0).any() for size in sizes])
    groups = sorted(market.groups, key=lambda group: group.cost)
    rooms = np.array([market.rooms[group] for group in groups])
    takes = np.asarray((sizes[homeless, None] <= rooms).all(2))  # pods by groups
    heap: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for _ in range(_MIXES_CONSIDERED):
        if not heap or heap[0][0] > refund - 1e-9:
            return
        cost, mix = heapq.heappop(heap)
        if (rooms[list(mix)].sum(0) >= lacking).all() and takes[:, list(mix)].any(1).all():
            yield [groups[index] for index in mix]
        for index in range(mix[-1] if mix else 0, len(groups)) if len(mix) < len(pods) else ():
            if owned[groups[index]] + mix.count(index) < groups[index].max_count:
                heapq.heappush(heap, (cost + groups[index].cost, (*mix, index)))
