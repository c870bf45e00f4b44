"""Best fit, the baseline of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023)."""

from collections.abc import Sequence

import numpy as np

from hostler import MAX_SCORE, Ints, Nodes, NodeView, PodInfo, PodTemplate
from hostler.objects import DeviceCandidate, ExactDeviceRequest
from hostler_plugins.gpu_packing.requests import GpuArgs, left_and_taken
from hostler_plugins.gpu_packing.scorer import GpuScorer


class BestFitArgs(GpuArgs, frozen=True):
    scores_resource: bool = True
    """False leaves pods that ask for `resource` to NodeResourcesFit, whose scores are cached."""


class GpuBestFit(GpuScorer):
    """Prefers the node that is left with the least CPU and GPU, and there the fullest GPU that fits."""

    args: BestFitArgs

    def applies(self, pod: PodTemplate) -> bool:
        return (
            self.args.scores_resource
            or bool(pod.spec.resource_claims)
            or not pod.requests.get(self.args.resource)
        )

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Ints:
        left = self._left_after(self._ask(pod), self._node_gpus().room(nodes))
        scores: Ints = (MAX_SCORE * (1 - left)).clip(0, MAX_SCORE).astype(np.int64)
        return scores

    def order_devices(
        self, pod: PodInfo, node: NodeView, request: ExactDeviceRequest, candidates: Sequence[DeviceCandidate]
    ) -> Sequence[DeviceCandidate]:
        if request.device_class_name not in self.args.device_classes:
            return candidates
        return sorted(candidates, key=left_and_taken)
