"""The real kube-scheduler's algorithm time, with its stock profile, sampling and rate limit.

The rate limit holds bindings back, so the API server takes next to no CPU from it. All of a stream would take
it minutes, and its cycles grow with the pods placed. So it is timed on the middle of the stream, with the
earlier pods where Hostler puts them.
"""

import re
import time
from contextlib import suppress

import trio
from msgspec.structs import replace

from hostler.load import Stream, make_stream
from hostler.objects import Object, Pod
from hostler.planning import simulate
from tests.cluster.control_plane import ControlPlane, wait_until

_ROUND_S = 8
_QPS = 50


def algorithm_times_s(
    shape: str, node_count: int, pod_count: int, sample: int, rounds: int, *, from_start: bool = False
) -> list[float]:
    """The mean time of an attempt in each round, over up to `sample` attempts. Each is a new process."""
    stream = make_stream(
        shape, node_count=node_count, pod_count=pod_count, scheduler_name="default-scheduler"
    )
    pods, start = list(stream.pods()), 0 if from_start else max(0, pod_count - sample) // 2
    setup = _after(stream, pods[:start])
    pods = pods[start : start + sample + rounds * _ROUND_S * _QPS // 2]
    # It queues the pods that it lists by name, so number them to keep the stream's order.
    numbered = [replace(p, metadata=replace(p.metadata, name=f"{i:06}-{p.name}")) for i, p in enumerate(pods)]
    with ControlPlane() as plane:
        plane.create([*stream.nodes, *(obj for obj in setup if not isinstance(obj, Pod))])
        plane.create([*(obj for obj in setup if isinstance(obj, Pod)), *numbered])
        return [_round(plane, sample) for _ in range(rounds)]


def _after(stream: Stream, pods: list[Pod]) -> list[Object]:
    """The stream's setup once these pods have been scheduled."""
    result = trio.run(simulate, [*stream.nodes, *stream.setup, *pods])
    nodes, evicted = {each.pod: each.node for each in result.placed}, {each.pod for each in result.preempted}
    placed = [replace(pod, spec=replace(pod.spec, node_name=nodes[pod.key])) for pod in pods]
    return [obj for obj in stream.setup if obj.key not in evicted] + placed


def _round(plane: ControlPlane, attempts: int) -> float:
    scheduler = plane.start_scheduler()

    def read() -> tuple[float, float]:
        text = plane.request("GET", "/metrics", port=scheduler.port)
        found = dict(
            re.findall(r"^scheduler_scheduling_algorithm_duration_seconds_(sum|count) (\S+)", text, re.M)
        )
        return float(found.get("sum", 0)), float(found.get("count", 0))

    def enough() -> bool:
        time.sleep(0.5)
        return read()[1] >= attempts

    try:
        wait_until(lambda: read()[1])
        with suppress(TimeoutError):
            wait_until(enough, _ROUND_S)
        total_s, count = read()
    finally:
        scheduler.stop()
    return total_s / count
