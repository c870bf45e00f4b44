"""What the two scores have in common."""

from hostler import Plugin, PodInfo
from hostler.objects import ResourceClaim, ResourceSlice
from hostler_plugins.gpu_packing.gpus import GpuUse, NodeGpus
from hostler_plugins.gpu_packing.requests import GpuArgs, GpuRequest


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
