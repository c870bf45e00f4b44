"""Looking through all pods by name. On a large cluster that takes many of the budget's turns."""

import re
from collections.abc import Iterable, Mapping

from hostler.errors import InputError
from hostler.objects import Document, Pod
from hostler.service import views
from hostler.service.time_budget import TimeBudget
from hostler.workloads.ownership import workload_address

_PODS_PER_TURN = 5000
_MAX_QUERY_LENGTH = 400


class Search:
    """A node or pod matches if each word of the query is part of its name or, for a pod, of its workload's
    kind and name. A slash parts words too, so ``deploy/web`` finds the pods of a Deployment."""

    def __init__(self, query: str, limit: int) -> None:
        self._words, self._limit = set(re.findall(r"[^\s/]+", query.lower())), limit
        if not self._words or len(query) > _MAX_QUERY_LENGTH:
            raise InputError(f"q must be a name or part of one, in at most {_MAX_QUERY_LENGTH} characters")
        self.query = query.strip()

    async def run(self, nodes: Iterable[str], pods: Mapping[str, Pod], budget: TimeBudget) -> Document:
        every, keys = list(pods.values()), list[str]()
        for start in range(0, len(every), _PODS_PER_TURN):
            async with budget.turn():
                keys += (
                    pod.key
                    for pod in every[start : start + _PODS_PER_TURN]
                    if self._matches(f"{pod.key} {workload_address(pod).lower()}")
                )
        async with budget.turn():
            names = self._in_order(name for name in nodes if self._matches(name))
            first = filter(None, map(pods.get, self._in_order(keys)[: self._limit]))
            return {
                "node_count": len(names),
                "nodes": names[: self._limit],
                "pod_count": len(keys),
                "pods": [
                    {"pod": pod.key, "node": pod.spec.node_name or None, **views.pod_state(pod)}
                    for pod in first
                ],
            }

    def _matches(self, text: str) -> bool:
        return all(word in text for word in self._words)

    def _in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (name != self.query, name))
