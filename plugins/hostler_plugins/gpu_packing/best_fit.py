"""Best fit, the baseline of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023)."""

from collections.abc import Sequence

import numpy as np

from hostler import MAX_SCORE, Ints, Nodes, NodeView, PodInfo
from hostler.objects import DeviceCandidate, ExactDeviceRequest
from hostler_plugins.gpu_packing.requests import WHOLE, left_and_taken
from hostler_plugins.gpu_packing.scorer import GpuScorer


class GpuBestFit(GpuScorer):
    """Prefers the node that is left with the least CPU and GPU, and there the fullest GPU that fits."""

    def score_nodes(self, pod: PodInfo, nodes: Nodes) -> Ints:
        node_gpus, ask = self._node_gpus(), self._ask(pod)
        room = node_gpus.room(nodes)
        asked_milli = ask.count * np.array([ask.size(model) for model in room.models], np.float64)
        most_cpu_milli = int(self.handle.snapshot.nodes.allocatable("cpu").max(initial=1))
        cpu_left = (room.cpu_milli - ask.cpu_milli) / most_cpu_milli
        gpu_left = (room.gpu_milli() - asked_milli.take(room.model)) / (WHOLE * max(1, node_gpus.largest))
        scores: Ints = (MAX_SCORE * (1 - (cpu_left + gpu_left) / 2)).clip(0, MAX_SCORE).astype(np.int64)
        return scores

    def order_devices(
        self, pod: PodInfo, node: NodeView, request: ExactDeviceRequest, candidates: Sequence[DeviceCandidate]
    ) -> Sequence[DeviceCandidate]:
        if request.device_class_name not in self.args.device_classes:
            return candidates
        return sorted(candidates, key=left_and_taken)
