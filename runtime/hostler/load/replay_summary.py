"""A replay in a few figures."""

from collections import defaultdict

import msgspec
import numpy as np

from hostler.load.replay import Replay
from hostler.load.traces import Trace

_PERIODS = 20


class Waits(msgspec.Struct, frozen=True):
    """Of the pods or jobs that started."""

    mean: float
    p50: float
    p99: float
    max: float


def waits_of(waited_s: list[float]) -> Waits | None:
    if not waited_s:
        return None
    return Waits(float(np.mean(waited_s)), *np.percentile(waited_s, [50, 99, 100], method="higher").tolist())


class Period(msgspec.Struct, frozen=True):
    start_s: float
    gpu_allocation: float


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
    """Allocations are fractions of the cluster's GPUs. In a timed trace, `gpu_allocation` is the mean from
    the first arrival to the last event, and `use` the mean in each of twenty equal periods."""

    gpu_allocation: float
    peak_gpu_allocation: float
    placed_count: int
    pending_count: int
    wait_s: Waits | None = None
    use: list[Period] = []


def summarize(trace: Trace, result: Replay) -> Summary:
    changes: defaultdict[float, int] = defaultdict(int)
    for pod in trace.pods:
        changes[pod.arrival_s if trace.timed else 0.0] = 0
    for stay in result.placed:
        changes[stay.start_s] += len(stay.gpus) * stay.gpu_milli
        if stay.end_s is not None:
            changes[stay.end_s] -= len(stay.gpus) * stay.gpu_milli
    times = sorted(changes) or [0.0]
    levels = np.cumsum([changes[at] for at in times]) / max(1, trace.gpu_milli)
    mean, use = float(levels[-1]), []
    if len(times) > 1:
        areas = np.append(0, np.cumsum(levels[:-1] * np.diff(times)))
        edges = np.linspace(times[0], times[-1], _PERIODS + 1)
        means = np.diff(np.interp(edges, times, areas)) / ((times[-1] - times[0]) / _PERIODS)
        mean, use = float(means.mean()), list(map(Period, edges.tolist(), means.tolist()))
    waits = waits_of([stay.waited_s for stay in result.placed]) if trace.timed else None
    return Summary(mean, float(levels.max()), len(result.placed), len(result.pending), waits, use)
