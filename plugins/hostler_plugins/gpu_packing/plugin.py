"""The extension points of GpuPacking."""

from collections.abc import Sequence

import numpy as np

from hostler import MAX_SCORE, CycleState, Handle, Ints, Nodes, NodeView, PodInfo, StateKey
from hostler.objects import DeviceCandidate, ExactDeviceRequest
from hostler_plugins.gpu_packing.gpus import Floats, Room
from hostler_plugins.gpu_packing.mix import Mix
from hostler_plugins.gpu_packing.requests import WHOLE, GpuArgs, GpuRequest, Model, left_and_taken
from hostler_plugins.gpu_packing.scorer import GpuScorer

# Too small to outvote any real difference in waste: between equal nodes, the fuller one wins.
_PER_FREE_GPU_MILLI = 1e-5
_PER_FREE_CPU_MILLI = 1e-8

_USABLE = StateKey[list[Model]]("the models of the nodes that passed the filters")


class GpuPacking(GpuScorer):
    """Prefers the node, and the GPU on it, that leaves the least GPU that no pod can use.

    It starts from the pods that are running, and learns at ``reserve``, which no dry run or fork reaches.
    Until it has seen enough, it is best fit, with a cost for opening a GPU or an ill-suited node.
    """

    def __init__(self, args: GpuArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._mix = Mix()
        self._has_mix = self._has_begun = False

    def pre_filter(self, pod: PodInfo, state: CycleState) -> None:
        """The first real attempt reads the mix anew, so that no dry run before it leaves a trace."""
        if not self._has_mix or not (state.dry_run or self._has_begun):
            self._mix, self._has_mix, self._has_begun = self._running_mix(), True, not state.dry_run

    def score_nodes(self, pod: PodInfo, nodes: Nodes, state: CycleState) -> Ints:
        room = self._node_gpus().room(nodes)
        state.write(_USABLE, [room.models[number] for number in np.bincount(room.model).nonzero()[0]])
        ask, fragmentation = self._ask(pod), self._mix.fragmentation(room.models)
        if ask.count and not self._mix.is_learnt:
            return _scores(self._left_after(ask, room) + _opening_costs(ask, room, fragmentation.tolls))
        costs = fragmentation.costs(ask, room)
        return _scores(costs + _PER_FREE_GPU_MILLI * room.gpu_milli() + _PER_FREE_CPU_MILLI * room.cpu_milli)

    def order_devices(
        self, pod: PodInfo, node: NodeView, request: ExactDeviceRequest, candidates: Sequence[DeviceCandidate]
    ) -> Sequence[DeviceCandidate]:
        if request.device_class_name not in self.args.device_classes:
            return candidates
        if not self._mix.is_learnt:
            return sorted(candidates, key=left_and_taken)
        node_gpus = self._node_gpus()
        fragmentation = self._mix.fragmentation(node_gpus.models)
        leftovers = fragmentation.leftovers[node_gpus.models.index(node_gpus.model_of(node.name))]

        def cost(candidate: DeviceCandidate) -> tuple[float, int]:
            left, taken = left_and_taken(candidate)
            opening_cost = fragmentation.opening_cost if left == WHOLE else 0
            return leftovers[max(0, left - taken)] - leftovers[left] + opening_cost, left

        return sorted(candidates, key=cost)

    def reserve(self, pod: PodInfo, node_name: str, state: CycleState) -> None:
        mix, ask = self._mix, self._ask(pod)
        if ask.count:
            node_gpus = self._node_gpus()
            mix.learn(ask, state.read(_USABLE) if _USABLE in state else [node_gpus.model_of(node_name)])
            if mix.sample_is_due:
                mix.take_sample(node_gpus.room(self.handle.snapshot.nodes))

    def _running_mix(self) -> Mix:
        snapshot, node_gpus, mix = self.handle.snapshot, self._node_gpus(), Mix()
        for node in sorted(snapshot.nodes, key=lambda node: node.name):
            for pod in sorted(node.pods, key=lambda pod: pod.key):
                if (ask := GpuRequest.of(pod, snapshot.claims_of(pod), self.args)).count:
                    mix.learn(ask, [node_gpus.model_of(node.name)])
        mix.take_sample(node_gpus.room(snapshot.nodes))
        return mix


def _opening_costs(ask: GpuRequest, room: Room, tolls: Floats) -> Floats:
    """What is added to best fit: 1 for opening a GPU. A node with no GPU in use also costs the share of its
    GPUs that pods like this would leave for lack of CPU, and its model's toll above the lowest."""
    sizes, of_idle = room.sizes(ask), (tolls - tolls.min()).take(room.model)
    if ask.cpu_milli:
        fed_milli = room.cpu_milli / ask.cpu_milli * ask.count * sizes
        of_idle += (1 - fed_milli / np.maximum(room.gpu_milli(), 1)).clip(0)
    opens_gpu = (room.parts >= sizes).sum(axis=0) < ask.count
    costs: Floats = opens_gpu + of_idle * (room.whole == room.installed)
    return costs


def _scores(costs: Floats) -> Ints:
    """Only the cheapest get the top score, however near the next may be."""
    least, most = costs.min(), costs.max()
    scores: Ints = ((MAX_SCORE - 1) * (most - costs) / (most - least or 1)).astype(np.int64)
    scores[costs == least] = MAX_SCORE
    return scores
