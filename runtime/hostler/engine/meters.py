"""Calls, time and errors, by plugin and extension point."""

import msgspec

from hostler.framework.plugin import POINT_OF

_EXACT_CALLS = 100
_QUICK_S = 20e-6
_UNTIMED_CALLS = 30


class PluginStatistics(msgspec.Struct, frozen=True):
    """What one plugin has done at one extension point. The counts are exact.

    An array form is one call for all its nodes, and a cached answer is none. `total_s` is real time, waiting
    included. So calls that run side by side add up to more than the time that has passed, and ``post_filter``
    and ``group`` include the filters that they try. Where a plain method has had 100 calls and takes under
    20 µs, one call in 31 is timed and stands for the others.

    `error_count` counts exceptions, wrong answers, missed deadlines and calls not made to a plugin that
    hangs, whatever the ``on_error``. ``applies`` and ``signature`` appear as a `point` only with errors.
    """

    plugin: str
    point: str
    calls: int
    total_s: float
    error_count: int


class Meter:
    """For one method. Reading the clock costs as much as many a call, so `untimed` calls may go without: the
    caller only counts that down. An array form, whose time varies with its nodes, is always timed."""

    __slots__ = ("_calls", "_granted", "_may_sample", "error_count", "total_s", "untimed")

    def __init__(self, method: str) -> None:
        self._may_sample = method not in ("filter_nodes", "score_nodes")
        self._calls = self._granted = self.untimed = self.error_count = 0
        self.total_s = 0.0

    @property
    def calls(self) -> int:
        return self._calls + self._granted - self.untimed

    def record(self, calls: int, took_s: float) -> None:
        """These calls were timed. Those since the last that were are taken to have been like them."""
        each_s, skipped = took_s / (calls or 1), self._granted - self.untimed
        self._calls += calls + skipped
        self.total_s += took_s + skipped * each_s
        is_quick = each_s < _QUICK_S and self._calls >= _EXACT_CALLS and self._may_sample
        self._granted = self.untimed = _UNTIMED_CALLS if is_quick else 0


class Meters:
    """They are filed by name, so all profiles share them and they outlast a reload."""

    def __init__(self) -> None:
        self._meters: dict[tuple[str, str], dict[str, Meter]] = {}

    def of(self, plugin: str, method: str) -> Meter:
        at_point = self._meters.setdefault((plugin, POINT_OF.get(method, method)), {})
        return at_point.setdefault(method, Meter(method))

    def statistics(self) -> list[PluginStatistics]:
        """Of the points that were used, by plugin and point."""
        found = []
        for (plugin, point), meters in sorted(self._meters.items()):
            calls = sum(meter.calls for meter in meters.values())
            error_count = sum(meter.error_count for meter in meters.values())
            if calls or error_count:
                total_s = sum(meter.total_s for meter in meters.values())
                found.append(PluginStatistics(plugin, point, calls, total_s, error_count))
        return found
