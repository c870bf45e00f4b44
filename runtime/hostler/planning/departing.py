"""Pods that are about to lose their nodes anyway. They will need room before any plan's pods do."""

import math
from collections.abc import Container

from hostler.controllers.nodes import tolerated_s
from hostler.planning.evictions import tenants
from hostler.planning.sandbox import Sandbox


async def empty_departing(sandbox: Sandbox, but: Container[str] = ()) -> None:
    """Evict those of the nodes that are being removed, and those that a taint will evict. Call it in a
    fork."""
    world, names = (
        sandbox.world,
        dict.fromkeys(sandbox.evicting, False) | dict.fromkeys(sandbox.departing, True),
    )
    for name, is_removed in names.items():
        if name in but:
            continue
        if is_removed:
            world.cordon(name)
        for pod in tenants(sandbox.store.node(name)):
            if is_removed or tolerated_s(pod.pod, world.node(name))[0] < math.inf:
                await world.evict(pod.pod, force=True)
    if names:
        await world.settle()
