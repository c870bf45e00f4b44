"""What a node can reach, as the search sees it. Nodes whose devices are alike, and alike in use, share
one."""

from collections import Counter
from collections.abc import Sequence

from hostler_plugins.dynamic_resources.pools import DeviceState, PoolState

ReachablePools = tuple[tuple[PoolState, tuple[int, ...]], ...]
"""Each pool in reach, with the positions of the devices in it that are."""


class Site:
    """Devices are known by their place in `states`, and counters by their pool and number.

    On a `plain` site, each device can be judged alone: no counters, binding conditions or unsound pool.
    `unsound` says of each pool whether it is incomplete or invalid, by the stricter rules of later versions.
    """

    __slots__ = (
        "counters_left",
        "incomplete",
        "invalid",
        "is_faulty",
        "plain",
        "pool_of",
        "states",
        "unsound",
    )

    def __init__(self, pools: ReachablePools) -> None:
        self.states: Sequence[DeviceState] = [
            pool.states[at] for pool, positions in pools for at in positions
        ]
        self.pool_of = [number for number, (_, positions) in enumerate(pools) for _ in positions]
        self.invalid = [pool.invalid for pool, _ in pools]
        self.incomplete = next((pool.incomplete for pool, _ in pools if pool.incomplete), "")
        self.unsound = [bool(pool.incomplete or pool.invalid or pool.miscounts) for pool, _ in pools]
        self.is_faulty = any((pool.invalid or pool.miscounts) and not pool.incomplete for pool, _ in pools)
        self.counters_left = [_counters_left(pool) for pool, _ in pools]
        special = any(state.draws or state.model.device.binding_conditions for state in self.states)
        self.plain = not special and not any(self.unsound)


def _counters_left(pool: PoolState) -> Sequence[int]:
    """Devices that the node cannot reach draw on the counters too."""
    if len(pool.counters) == 1:
        return pool.counters
    drawn: Counter[int] = Counter()
    for state in pool.states:
        if state.in_use:
            drawn.update(dict(state.draws))
    return [total - drawn[number] for number, total in enumerate(pool.counters)]
