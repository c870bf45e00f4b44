"""Binds a pod through the cluster's API."""

import math

from hostler import Plugin, PodInfo


class DefaultBinder(Plugin):
    # The cluster's client has deadlines of its own, and knows whether a request went out.
    timeout_s = math.inf

    async def bind(self, pod: PodInfo, node_name: str) -> None:
        await self.handle.cluster.bind(pod.pod, node_name)
