"""Nodes that an autoscaler is already removing. Their pods will need room before any plan's do."""

from collections.abc import Container

from hostler.planning.evictions import tenants
from hostler.planning.sandbox import Sandbox


async def empty_departing(sandbox: Sandbox, but: Container[str] = ()) -> None:
    """Evict their pods in the world, whatever stands in the way. Call it in a fork."""
    world, names = sandbox.world, [name for name in sandbox.departing if name not in but]
    for name in names:
        world.cordon(name)
        for pod in tenants(sandbox.store.node(name)):
            await world.evict(pod.pod, force=True)
    if names:
        await world.settle()
