"""Traces in the form of Alibaba's 2023 GPU trace: one CSV file of nodes, and one of pods."""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hostler.errors import InputError
from hostler.manifests.csv_files import Row, read_rows
from hostler.manifests.limits import MAX_MADE_OBJECTS

MILLI_PER_GPU = 1000
POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
_MAX_GPUS = 128
"""A ResourceSlice holds no more."""
_TIMES = ("creation_time", "deletion_time", "scheduled_time")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class TraceNode(msgspec.Struct, frozen=True, gc=False):
    name: str
    cpu_milli: int
    memory_mib: int
    gpu_count: int = 0
    model: str = ""


class TracePod(msgspec.Struct, frozen=True, gc=False):
    """It asks for `gpu_milli` of each of `gpu_count` GPUs, of any of `models` or, with none, of any model.

    It runs for `duration_s` from when it is placed, or with None for good.
    """

    name: str
    cpu_milli: int
    memory_mib: int
    gpu_count: int = 0
    gpu_milli: int = 0
    models: tuple[str, ...] = ()
    arrival_s: float = 0.0
    duration_s: float | None = None

    @property
    def total_gpu_milli(self) -> int:
        return self.gpu_count * self.gpu_milli


class Trace(msgspec.Struct, frozen=True):
    """Unless it is `timed`, each pod gets one try, in order, and stays."""

    nodes: Sequence[TraceNode]
    pods: Sequence[TracePod]
    timed: bool = False

    @property
    def gpu_milli(self) -> int:
        """What the cluster has."""
        return MILLI_PER_GPU * sum(node.gpu_count for node in self.nodes)


def read_nodes(path: str | Path) -> list[TraceNode]:
    """Raises `InputError`."""
    rows = read_rows(path, ("sn", "cpu_milli", "memory_mib", "gpu"), ("model",))
    return [
        TraceNode(name, *_size(row), row.whole("gpu", _MAX_GPUS), row.text("model"))
        for name, row in named_rows(rows, "sn")
    ]


def read_trace(nodes_path: str | Path, pods_path: str | Path, *, with_times: bool = True) -> Trace:
    """It is timed if `with_times` and the pods have times. Raises `InputError`."""
    nodes = read_nodes(nodes_path)
    pod_rows = read_rows(pods_path, POD_COLUMNS, ("gpu_spec", *(_TIMES if with_times else ())))
    timed = with_times and any(map(pod_rows[0].has, _TIMES))
    for column in _TIMES[:2]:
        if timed and not pod_rows[0].has(column):
            raise pod_rows[0].fault(column, "the file has other times, but no such column")
    return Trace(nodes, [_pod(name, row, timed) for name, row in named_rows(pod_rows, "name")], timed)


def inflate(trace: Trace, ratio: float, seed: int) -> Trace:
    """Shuffle the pods, then drop some or add random copies, until they ask for `ratio` times the cluster's
    GPUs, or just under. A copy of ``web`` is called ``web-copy-N``. Raises `InputError`."""
    asked_milli, target_milli = sum(pod.total_gpu_milli for pod in trace.pods), ratio * trace.gpu_milli
    if not asked_milli or not trace.gpu_milli:
        raise InputError("a trace can be inflated only if its nodes have GPUs and its pods ask for some")
    if not ratio > 0 or len(trace.pods) * target_milli / asked_milli > MAX_MADE_OBJECTS:
        raise InputError(f"the ratio must be above 0, and make at most {MAX_MADE_OBJECTS:,} pods: {ratio}")
    chance, pods = random.Random(seed), list(trace.pods)
    chance.shuffle(pods)
    if asked_milli >= target_milli:
        while asked_milli > target_milli:
            asked_milli -= pods.pop().total_gpu_milli
        return Trace(trace.nodes, pods)
    names = {pod.name for pod in pods}
    while (asked_milli := asked_milli + (pod := chance.choice(trace.pods)).total_gpu_milli) <= target_milli:
        name = pod.name
        while name in names:
            name += f"-copy-{len(pods)}"
        pods.append(replace(pod, name=name))
    return Trace(trace.nodes, pods)


def named_rows(rows: list[Row], column: str) -> Iterator[tuple[str, Row]]:
    """Each row with its name, which must be its own."""
    lines: dict[str, int] = {}
    for row in rows:
        name = row.text(column)
        if not name:
            raise row.fault(column, "the value is missing")
        if _TOTALS.fullmatch(name):
            raise row.fault(column, f"{name!r} looks like a row of totals; remove it")
        if lines.setdefault(name, row.line) != row.line:
            raise row.fault(column, f"{name!r} is on line {lines[name]} too")
        yield name, row


def _size(row: Row) -> tuple[int, int]:
    return row.whole("cpu_milli"), row.whole("memory_mib")


def _pod(name: str, row: Row, timed: bool) -> TracePod:
    count, milli = row.whole("num_gpu", _MAX_GPUS), row.whole("gpu_milli", MILLI_PER_GPU)
    if bool(count) != bool(milli):
        raise row.fault("gpu_milli", f"it is {milli} and num_gpu is {count}; either both are 0 or neither")
    models = tuple(sorted({model.strip() for model in row.text("gpu_spec").split("|")} - {""}))
    pod = TracePod(name, *_size(row), count, milli, models)
    if not timed:
        return pod
    pod = replace(pod, arrival_s=float(row.number("creation_time")))
    if not row.text("deletion_time"):
        return pod
    start = "scheduled_time" if row.text("scheduled_time") else "creation_time"
    duration_s = row.number("deletion_time") - row.number(start)
    if duration_s < 0:
        raise row.fault("deletion_time", f"{row.text('deletion_time')} is before the {start}")
    return replace(pod, duration_s=float(duration_s))
