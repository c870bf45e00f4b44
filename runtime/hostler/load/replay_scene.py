"""A replay over time, and its cluster at one moment."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hostler.load.replay import Replay
from hostler.load.timeline import Chart
from hostler.load.trace_objects import NAMESPACE, cluster_objects, placed_objects, pod_objects
from hostler.load.traces import Trace
from hostler.objects import Object
from hostler.planning.simulate import Pending

POINTS = 600

Span = tuple[float, float | None, float]
"""A start, an end or None for never, and what counts in between."""


def charts(trace: Trace, result: Replay) -> list[Chart]:
    """Each level at even steps from the first arrival to the last event. An untimed trace has none."""
    if not trace.timed or not trace.pods:
        return []
    arrivals = {f"{NAMESPACE}/{pod.name}": pod.arrival_s for pod in trace.pods}
    last_s = max(*arrivals.values(), 0, *(stay.end_s or stay.start_s for stay in result.placed))
    times_s = np.linspace(min(arrivals.values()), last_s, POINTS)
    waits: list[Span] = [(arrivals[stay.pod], stay.start_s, 1) for stay in result.placed]
    waits += [(arrivals[each.pod], None, 1) for each in result.pending]
    use = levels(_gpu_spans(result), times_s) * 100 / max(1, trace.gpu_milli)
    running = levels(((stay.start_s, stay.end_s, 1) for stay in result.placed), times_s)
    pods = {"running": running.tolist(), "waiting": levels(waits, times_s).tolist()}
    return [
        Chart("GPU use", "percent", times_s.tolist(), {"allocated": use.round(2).tolist()}),
        Chart("Running and waiting", "pods", times_s.tolist(), pods),
    ]


def at_peak(trace: Trace, result: Replay) -> tuple[list[Object], list[Pending]]:
    """The cluster when most of its GPUs were last in use, and the pods that had no node then."""
    starts_s = np.array(sorted((stay.start_s for stay in result.placed), reverse=True) or [np.inf])
    peak_s = starts_s[levels(_gpu_spans(result), starts_s).argmax()]
    stays = {stay.pod: stay for stay in result.placed}
    messages = {each.pod: each.message for each in result.pending}
    objects, pending = list(cluster_objects(trace)), []
    for pod in trace.pods:
        stay = stays.get(key := f"{NAMESPACE}/{pod.name}")
        if stay and stay.start_s <= peak_s:
            if stay.end_s is None or stay.end_s > peak_s:
                objects += placed_objects(pod, stay.node, stay.gpus)
        elif not trace.timed or pod.arrival_s <= peak_s:
            objects += pod_objects(pod)
            pending.append(Pending(key, messages.get(key, "it waited for room, and was placed later")))
    return objects, pending


def _gpu_spans(result: Replay) -> list[Span]:
    return [(stay.start_s, stay.end_s, len(stay.gpus) * stay.gpu_milli) for stay in result.placed]


def levels(spans: Iterable[Span], times_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum of the spans that are open at each time."""
    changes = [(-np.inf, 0.0)]
    for start_s, end_s, amount in spans:
        changes += [(start_s, amount)] if end_s is None else [(start_s, amount), (end_s, -amount)]
    at, amounts = np.array(sorted(changes)).T
    sums: NDArray[np.float64] = amounts.cumsum()[at.searchsorted(times_s, "right") - 1]
    return sums
