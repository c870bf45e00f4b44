"""A replay of jobs over time, and its cluster at one moment."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from hostler.load.jobs.objects import JobObjects
from hostler.load.jobs.replay import JobRecord
from hostler.load.jobs.traces import JobTrace
from hostler.load.replay_scene import POINTS, Span, levels
from hostler.load.timeline import Chart
from hostler.objects import Object


def charts(trace: JobTrace, records: Sequence[JobRecord]) -> list[Chart]:
    """Each level at even steps from the first submission to the last event."""
    used, first_s = _gpu_spans(records), min(each.submit_s for each in records)
    times_s = np.linspace(first_s, max(each.end_s or each.submit_s for each in records), POINTS)
    use = levels(used, times_s) * 100 / max(1, trace.gpu_count)
    running = levels(((start_s, end_s, 1) for start_s, end_s, _ in used), times_s)
    present = levels(((each.submit_s, each.end_s, 1) for each in records), times_s)
    jobs, since_s = {"running": running.tolist(), "waiting": (present - running).tolist()}, times_s - first_s
    return [
        Chart("GPU use", "percent", since_s.tolist(), {"allocated": use.round(2).tolist()}),
        Chart("Running and waiting", "jobs", since_s.tolist(), jobs),
    ]


def at_peak(trace: JobTrace, records: Sequence[JobRecord]) -> list[Object]:
    """The nodes, and the pods that ran, when most of the GPUs were first in use."""
    used, maker = _gpu_spans(records), JobObjects(trace)
    starts_s = np.array(sorted(start_s for start_s, _, _ in used) or [np.inf])
    peak_s, objects = starts_s[levels(used, starts_s).argmax()], list(maker.cluster())
    for index, record in enumerate(records):
        for run in record.runs():
            if run.start_s <= peak_s < run.end_s:
                for pod, node_name in zip(maker.pods(index), run.nodes, strict=True):
                    objects.append(replace(pod, spec=replace(pod.spec, node_name=node_name)))
    return objects


def _gpu_spans(records: Sequence[JobRecord]) -> list[Span]:
    return [(run.start_s, run.end_s, each.gpus) for each in records for run in each.runs()]
