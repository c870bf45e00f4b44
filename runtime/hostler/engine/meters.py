"""Calls, time and errors, by plugin and extension point."""

import msgspec

from hostler.framework.plugin import POINTS

_POINT_OF = {
    **{method: point for point, methods in POINTS.items() for method in methods},
    "group_of": "group",
    "add_pod": "pre_filter",
    "remove_pod": "pre_filter",
    "normalize_score": "score",
}


class PluginStatistics(msgspec.Struct, frozen=True):
    """What one plugin has done at one extension point. Every call is counted and timed; none is sampled.

    An array form is one call for all its nodes, and a cached answer is none. `total_s` is real time, waiting
    included. So calls that run side by side add up to more than the time that has passed, and ``post_filter``
    and ``group`` include the filters that they try. `error_count` counts exceptions, wrong answers and missed
    deadlines, but not rejections. ``applies`` and ``signature`` appear as a `point` only with their errors.
    """

    plugin: str
    point: str
    calls: int
    total_s: float
    error_count: int


class Meter:
    __slots__ = ("calls", "error_count", "total_s")

    def __init__(self) -> None:
        self.calls = self.error_count = 0
        self.total_s = 0.0


class Meters:
    """They are filed by name, so all profiles share them and they outlast a reload."""

    def __init__(self) -> None:
        self._meters: dict[tuple[str, str], Meter] = {}

    def of(self, plugin: str, method: str) -> Meter:
        return self._meters.setdefault((plugin, _POINT_OF.get(method, method)), Meter())

    def statistics(self) -> list[PluginStatistics]:
        """Of the points that were used, by plugin and point."""
        return [
            PluginStatistics(plugin, point, meter.calls, meter.total_s, meter.error_count)
            for (plugin, point), meter in sorted(self._meters.items())
            if meter.calls or meter.error_count
        ]
