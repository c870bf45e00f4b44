"""What the two scores have in common."""

from hostler import Plugin, PodInfo
from hostler.objects import ResourceClaim, ResourceSlice
from hostler_plugins.gpu_packing.asks import Ask, GpuArgs
from hostler_plugins.gpu_packing.gpus import Fleet, GpuUse


class GpuScorer(Plugin):
    """It declares no `depends`: any claim would outdate every row, so its index does the caching."""

    args: GpuArgs
    watches = (ResourceSlice, ResourceClaim)

    def _fleet(self) -> Fleet:
        return self.handle.snapshot.index(GpuUse).fleet(self.args)

    def _ask(self, pod: PodInfo) -> Ask:
        """What the pod has yet to get."""
        claims = self.handle.snapshot.claims_of(pod)
        return Ask.of(pod, [claim for claim in claims if not claim.status.allocation], self.args)
