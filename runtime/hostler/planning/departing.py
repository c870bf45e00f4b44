"""Pods that are about to lose their nodes anyway. They will need room before any plan's pods do."""

import math
from collections.abc import Container
from typing import get_args

from hostler.controllers.nodes import tolerated_s
from hostler.objects import Pod
from hostler.planning.eviction_step import Step, evict_together
from hostler.planning.evictions import Evictions, Obstacle, tenants
from hostler.planning.sandbox import Sandbox


def departing_pods(sandbox: Sandbox, but: Container[str] = ()) -> list[Pod]:
    """Those of the nodes that are being removed, and those that a taint will evict."""
    pods = {}
    for name in *sandbox.departing, *sandbox.evicting:
        for pod in () if name in but else tenants(sandbox.store.node(name)):
            if name in sandbox.departing or tolerated_s(pod.pod, sandbox.world.node(name))[0] < math.inf:
                pods[pod.key] = pod.pod
    return list(pods.values())


async def empty_departing(sandbox: Sandbox, but: Container[str] = ()) -> Step:
    """Evict them in the world, whatever stands in the way. Call it in a fork."""
    for name in sandbox.departing:
        sandbox.world.cordon(name)
    if not (pods := departing_pods(sandbox, but)):
        return Step()
    with sandbox.forked() as fork:
        fork.commit()
        return await evict_together(sandbox, pods, (), Evictions(sandbox, get_args(Obstacle), wait=False))
