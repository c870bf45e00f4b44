"""A cluster at one moment, as the answers that the JSON API would give, for a report."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import TypeVar

from hostler.engine.engine import Engines
from hostler.objects import Document, Pod
from hostler.planning.explain.judging import Judge
from hostler.scheduling.causes import Refusal
from hostler.service import views
from hostler.snapshot.pod_info import PodInfo

T = TypeVar("T")

_NODES_PER_POD = 10
_MAX_VERDICTS = 100_000
_LEAST_EXPLAINED, _MOST_EXPLAINED = 20, 300


async def scene(engines: Engines, pending: Sequence[Refusal], pods: Iterable[Pod]) -> Document:
    """`pods` has those that are `pending`. Explaining a pod takes a verdict on every node, so on a large
    cluster only some are explained: pending ones of every cause, and placed ones of every template."""
    by_key = {pod.key: pod for pod in pods}
    store, judge = engines.first.store, Judge(engines, by_key.values())
    causes = views.causes(pending, len(pending))
    count = min(max(_MAX_VERDICTS // max(1, len(store.nodes)), _LEAST_EXPLAINED), _MOST_EXPLAINED)
    waiting = [by_key[key] for key in _in_turns(each["pods"] for each in causes["causes"]) if key in by_key]
    replicas: dict[object, list[PodInfo]] = {}
    for placement in sorted(store.placements, key=lambda each: each.pod.key):
        replicas.setdefault(placement.pod.template, []).append(placement.pod)
    chosen = [*waiting[:count], *(info.pod for info in _in_turns(replicas.values())[:count])]
    return {
        "profiles": list(engines.by_name),
        "nodes": views.nodes(store) | views.labels(store),
        "node": [views.node(store, view.name) for view in store.nodes],
        "pending": causes,
        "explain": [views.explanation(await judge.explain(pod), _NODES_PER_POD) for pod in chosen],
    }


def _in_turns(groups: Iterable[Sequence[T]]) -> list[T]:
    """The first of each group, then the second of each, and so on."""
    numbered = (pair for group in groups for pair in enumerate(group))
    return [item for _, item in sorted(numbered, key=itemgetter(0))]
