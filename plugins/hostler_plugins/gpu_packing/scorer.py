"""What the two scores have in common."""

import numpy as np

from hostler import Plugin, PodInfo
from hostler.objects import ResourceClaim, ResourceSlice
from hostler_plugins.gpu_packing.gpus import Floats, GpuUse, NodeGpus, Room
from hostler_plugins.gpu_packing.requests import WHOLE, GpuArgs, GpuRequest


class GpuScorer(Plugin):
    """It declares no `depends`: any claim would outdate every row, so its index does the caching."""

    args: GpuArgs
    watches = (ResourceSlice, ResourceClaim)

    def _node_gpus(self) -> NodeGpus:
        return self.handle.snapshot.index(GpuUse).node_gpus(self.args)

    def _ask(self, pod: PodInfo) -> GpuRequest:
        """What the pod has yet to get."""
        claims = self.handle.snapshot.claims_of(pod)
        return GpuRequest.of(pod, [claim for claim in claims if not claim.status.allocation], self.args)

    def _left_after(self, ask: GpuRequest, room: Room) -> Floats:
        """What best fit minimises: the mean of a node's free CPU and GPU, as shares of the largest node's."""
        most_cpu_milli = int(self.handle.snapshot.nodes.allocatable("cpu").max(initial=1))
        cpu_left = (room.cpu_milli - ask.cpu_milli) / most_cpu_milli
        gpu_left = room.gpu_milli() - ask.count * room.sizes(ask).astype(np.float64)
        left: Floats = (cpu_left + gpu_left / (WHOLE * max(1, self._node_gpus().largest))) / 2
        return left
