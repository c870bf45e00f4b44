"""Run the scheduler inside an asyncio program: submit pods, and read the decisions."""

import asyncio

from hostler import EmbeddedCluster, Scheduler
from hostler.testing import make_node, make_pod


async def main() -> None:
    cluster = EmbeddedCluster([make_node("small", cpu=2), make_node("large", cpu=8)])
    async with Scheduler(cluster, every_pod=True) as scheduler:
        decisions = scheduler.decisions()
        for pod in make_pod("web", cpu=4), make_pod("giant", cpu=64):
            await cluster.create(pod)
            decision = await anext(decisions)
            print(decision.pod.key, "->", decision.node_name or decision.message)


asyncio.run(main())
