"""The real kube-scheduler's algorithm time, with its stock profile, sampling and rate limit.

The rate limit holds bindings back, so the API server takes next to no CPU from it. It is timed on the start
of the stream only. That favours it, as its cycles grow with the pods placed.
"""

import re
import time
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from hostler.load import make_stream
from hostler.objects import Pod
from tests.cluster.control_plane import ControlPlane, wait_until

_ROUND_S = 8
_QPS = 50


def algorithm_times_s(shape: str, node_count: int, pod_count: int, sample: int, rounds: int) -> list[float]:
    """The mean time of an attempt in each round, over up to `sample` attempts. Each is a new process."""
    stream = make_stream(
        shape, node_count=node_count, pod_count=pod_count, scheduler_name="default-scheduler"
    )
    pods = islice(stream.pods(), sample + rounds * _ROUND_S * _QPS // 2)
    # It queues the pods that it lists by name, so number them to keep the stream's order.
    numbered = [replace(p, metadata=replace(p.metadata, name=f"{i:06}-{p.name}")) for i, p in enumerate(pods)]
    with ControlPlane() as plane:
        plane.create([*stream.nodes, *(obj for obj in stream.setup if not isinstance(obj, Pod))])
        plane.create([*(obj for obj in stream.setup if isinstance(obj, Pod)), *numbered])
        return [_round(plane, sample) for _ in range(rounds)]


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
