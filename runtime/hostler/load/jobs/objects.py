"""A trace of jobs as Kubernetes objects. GPUs are an extended resource, and a team is a namespace."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, count

from hostler import objects as k8s
from hostler.load.jobs.traces import JobTrace
from hostler.load.trace_objects import node_object
from hostler.objects import Object, ObjectMeta, Pod, Quantity
from hostler.workloads.queued_jobs import gang_annotations

GPU = "nvidia.com/gpu"
_LABEL_LENGTH = 63
_STEM_LENGTH = 48
"""It leaves room for numbers."""


class JobObjects:
    """Jobs go by their index in the trace."""

    def __init__(self, trace: JobTrace) -> None:
        self._trace, self._namespaces = trace, _namespaces(job.team for job in trace.jobs)
        self._digit_count = len(str(len(trace.jobs)))
        sizes = sorted(Counter(node.gpu_count for node in trace.nodes).items(), reverse=True)
        at_least = accumulate(node_count for _, node_count in sizes)
        self._node_counts = [(size, total) for (size, _), total in zip(sizes, at_least, strict=True) if size]

    def cluster(self) -> Iterator[Object]:
        """A trace has no limit on the pods of a node, so neither have these."""
        for name in self._namespaces.values():
            yield k8s.Namespace(ObjectMeta(name))
        for node in self._trace.nodes:
            pods = Quantity(len(self._trace.jobs) + node.gpu_count)
            yield node_object(node, {"pods": pods, GPU: Quantity(node.gpu_count)})

    def shape(self, gpu_count: int) -> tuple[int, int] | None:
        """How many pods, and the GPUs of each. A gang's pods are as large as the largest nodes of which
        there are enough. None if not even the empty cluster holds it."""
        if gpu_count <= (self._node_counts[0][0] if self._node_counts else 0):
            return 1, gpu_count
        fits = (size for size, node_count in self._node_counts if size * node_count >= gpu_count)
        return (-(-gpu_count // size), size) if (size := next(fits, 0)) else None

    def pods(self, index: int, try_number: int = 0) -> list[Pod]:
        """Empty for a job that has no `shape`. Each try has pods, and a gang, of its own."""
        job = self._trace.jobs[index]
        pod_count, gpu_count = self.shape(job.gpu_count) or (0, 0)
        # Pods that arrive together take their turns by name, so names sort as the file does.
        name = f"{index:0{self._digit_count}}-{_stem(job.name)}" + (f"-{try_number}" if try_number else "")
        gang = gang_annotations(name, pod_count) if pod_count > 1 else {}
        names = [f"{name}-{member}" for member in range(pod_count)] if gang else [name] * pod_count
        spec, namespace = _spec(gpu_count, job.limit_s, job.priority), self._namespaces[job.team]
        return [
            Pod(ObjectMeta(each, namespace=namespace, uid=each, annotations=gang), spec) for each in names
        ]


def _namespaces(teams: Iterable[str]) -> dict[str, str]:
    """A team whose name is valid keeps it. Any other gets the nearest that is free."""
    unique = dict.fromkeys(teams)
    namespaces = {team: team for team in unique if team == _stem(team, _LABEL_LENGTH)}
    taken, numbers = set(namespaces), count(2)
    for team in unique:
        if team not in namespaces:
            name = stem = _stem(team)
            while name in taken:
                name = f"{stem}-{next(numbers)}"
            taken.add(namespaces.setdefault(team, name))
    return namespaces


def _stem(text: str, length: int = _STEM_LENGTH) -> str:
    """The text as a DNS label."""
    return re.sub(r"[^a-z0-9-]+", "-", text.lower())[:length].strip("-") or "x"


@lru_cache(maxsize=4096)
def _spec(gpu_count: int, limit_s: int | None, priority: int) -> k8s.PodSpec:
    gpus = {GPU: Quantity(gpu_count)} if gpu_count else {}
    container = k8s.Container("main", "trace", k8s.Resources(gpus, gpus))
    return k8s.PodSpec((container,), priority=priority, active_deadline_seconds=limit_s)
