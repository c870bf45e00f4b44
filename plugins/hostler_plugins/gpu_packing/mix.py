"""The mix of requests, learnt from the pods placed so far."""

from collections import Counter
from collections.abc import Iterable

from hostler_plugins.gpu_packing.fragmentation import Fragmentation, Sample
from hostler_plugins.gpu_packing.gpus import Room
from hostler_plugins.gpu_packing.requests import GpuRequest, Model

_MEMORY_PODS = 20_000
"""At this total, all weights are halved, so that the mix follows a workload that drifts."""
_LEAST_PODS = 50
"""Fewer say too little about the pods to come."""
_MAX_KINDS = 2048
_MAX_PODS_PER_SAMPLE = 200


class Mix:
    """Estimates come from a sample that is renewed as the mix grows. Asking for one changes no later one."""

    def __init__(self) -> None:
        self._weights: Counter[GpuRequest] = Counter()
        self._allowed: dict[bytes, set[Model]] = {}
        self._total = self._due = 0
        self._sample = Sample([], {})
        self._fragmentation: Fragmentation | None = None

    def learn(self, ask: GpuRequest, models: Iterable[Model]) -> None:
        """Count a pod that could have run on these models.

        What its constraints allow is whatever pods with the same constraints have been able to use. That
        covers selectors, affinity and taints alike, without reading any.
        """
        self._weights[ask] += 1
        self._allowed.setdefault(ask.constraints, set()).update(models)
        self._total, self._due = self._total + 1, self._due - 1
        if self._total >= _MEMORY_PODS or len(self._weights) > _MAX_KINDS:
            self._forget()

    @property
    def is_learnt(self) -> bool:
        return self._total >= _LEAST_PODS

    @property
    def sample_is_due(self) -> bool:
        return self._due <= 0

    def take_sample(self, everywhere: Room) -> None:
        kinds = [
            (ask, weight, frozenset(self._allowed[ask.constraints])) for ask, weight in self._weights.items()
        ]
        free = everywhere.gpu_milli()
        by_model = {
            model: int(free[everywhere.model == n].sum()) for n, model in enumerate(everywhere.models)
        }
        self._sample, self._fragmentation = Sample(kinds, by_model), None
        self._due = min(_MAX_PODS_PER_SAMPLE, self._total // 4)

    def fragmentation(self, models: tuple[Model, ...]) -> Fragmentation:
        if self._fragmentation is None or self._fragmentation.models != models:
            self._fragmentation = Fragmentation(self._sample, models)
        return self._fragmentation

    def _forget(self) -> None:
        kept = self._weights.most_common(_MAX_KINDS // 2)
        self._weights = Counter({ask: (weight + 1) // 2 for ask, weight in kept})
        self._allowed = {ask.constraints: self._allowed[ask.constraints] for ask in self._weights}
        self._total = self._weights.total()
