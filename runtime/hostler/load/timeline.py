"""A scheduler's throughput, latency and depths over time."""

from array import array
from collections import deque
from collections.abc import Iterable

import msgspec
import numpy as np

from hostler.actors.inspection import Statistics

_MAX_SAMPLES = 300

_Values = dict[tuple[str, str], dict[str, float | None]]
"""By chart, which is a title and a unit, and then by series."""


class Chart(msgspec.Struct, frozen=True):
    """Each series has a value for each time, or None where there was nothing to measure."""

    title: str
    unit: str
    times_s: list[float]
    series: dict[str, list[float | None]]


class Timeline:
    """It keeps the latest 300 samples. `latency` says from when to when the caller measures."""

    def __init__(self, latency: str) -> None:
        self._latency_title = f"Latency, {latency}"
        self._latencies_s = array("d")
        self._since_s: float | None = None
        self._samples: deque[tuple[float, _Values]] = deque(maxlen=_MAX_SAMPLES)

    def count_bound(self, latencies_s: Iterable[float]) -> None:
        self._latencies_s.extend(latencies_s)

    def sample(self, now_s: float, statistics: Statistics) -> None:
        """End a period, and start the next. The first call only starts one."""
        since_s, latencies_s = self._since_s, self._latencies_s
        self._since_s, self._latencies_s = now_s, array("d")
        if since_s is None or now_s <= since_s:
            return
        p50, p99 = (
            (np.percentile(latencies_s, [50, 99]) * 1000).round(3).tolist() if latencies_s else [None] * 2
        )
        queue = msgspec.structs.asdict(statistics.queue)
        values: _Values = {
            ("Throughput", "pods a second"): {"bound": round(len(latencies_s) / (now_s - since_s), 1)},
            (self._latency_title, "ms"): {"p50": p50, "p99": p99},
            ("Queue", "pods"): {name.replace("_", " "): count for name, count in queue.items()},
            ("Mailboxes", "messages"): dict(statistics.mailbox_depths),
        }
        self._samples.append((round(now_s, 3), values))

    def charts(self) -> list[Chart]:
        times_s, samples = [at for at, _ in self._samples], [values for _, values in self._samples]
        return [
            Chart(*heading, times_s, {name: [each[heading][name] for each in samples] for name in names})
            for heading, names in (samples[0] if samples else {}).items()
        ]
