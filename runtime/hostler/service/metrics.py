"""What is counted as it happens, under kube-scheduler's names, labels and buckets."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import anyio
from prometheus_client import CollectorRegistry, Counter, Histogram

from hostler.framework.plugin import POINTS
from hostler.scheduling.outcomes import Decision

_POINT_OF = {
    method: point.title().replace("_", "") for point, methods in POINTS.items() for method in methods
}
_POINT_OF |= {"normalize_score": "Score", "unreserve": "Unreserve"}
_MAX_ATTEMPTS_LABEL = 15


def _growing(first: float, count: int, factor: float = 2) -> list[float]:
    """By repeated multiplication, which rounds as kube-scheduler's bounds do."""
    bounds = [first]
    while len(bounds) < count:
        bounds.append(bounds[-1] * factor)
    return bounds


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def histogram(name: str, text: str, buckets: list[float], *labels: str) -> Histogram:
            return Histogram(name, text, labels, "scheduler", registry=registry, buckets=buckets)

        attempts = Counter(
            "scheduler_schedule_attempts", "Attempts by result.", ["profile", "result"], registry=registry
        )
        attempt_s = histogram(
            "scheduling_attempt_duration_seconds",
            "Time to choose a node and bind.",
            _growing(0.001, 15),
            "profile",
            "result",
        )
        self._by_result = cache(lambda *labels: (attempts.labels(*labels), attempt_s.labels(*labels)))
        self._algorithm_s = histogram(
            "scheduling_algorithm_duration_seconds", "Time to choose a node.", _growing(0.001, 15)
        )
        self._tries = histogram("pod_scheduling_attempts", "Attempts that a pod needed.", _growing(1, 5))
        waited_s = histogram(
            "pod_scheduling_sli_duration_seconds",
            "Time from when a pod could first be tried until it is seen bound.",
            _growing(0.01, 20),
            "attempts",
        )
        self._waited_s = cache(waited_s.labels)
        self._preemptions = Counter(
            "scheduler_preemption_attempts", "Attempts in which no node fitted.", registry=registry
        )
        self._victims = histogram("preemption_victims", "Victims of a preemption.", _growing(1, 7))
        point_s = histogram(
            "framework_extension_point_duration_seconds",
            "Time in all plugins of an extension point, in a sample of attempts.",
            _growing(0.0001, 12),
            "extension_point",
            "profile",
            "status",
        )
        plugin_s = histogram(
            "plugin_execution_duration_seconds",
            "Time in one plugin at an extension point, in a sample of attempts.",
            _growing(0.00001, 20, 1.5),
            "extension_point",
            "plugin",
            "status",
        )
        self._point_s, self._plugin_s = cache(point_s.labels), cache(plugin_s.labels)
        self._reloads = Counter("hostler_config_reloads", "Reloads by result.", ["result"], registry=registry)

    def count_decisions(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if not decision.sequence:
                continue  # it was turned away before any attempt
            result = "scheduled" if decision.node_name else "error" if decision.error else "unschedulable"
            attempts, attempt_s = self._by_result(decision.profile, result)
            attempts.inc()
            attempt_s.observe(decision.attempt_s)
            self._algorithm_s.observe(decision.algorithm_s)
            if decision.plugins:
                self._preemptions.inc()
            if decision.victims:
                self._victims.observe(len(decision.victims))
            if decision.timings:
                self._count_timings(decision)

    def count_scheduled_pod(self, tries: int, first_active_at: float) -> None:
        self._tries.observe(tries)
        label = str(tries) if tries < _MAX_ATTEMPTS_LABEL else f"{_MAX_ATTEMPTS_LABEL}+"
        self._waited_s(label).observe(anyio.current_time() - first_active_at)

    def count_reload(self, succeeded: bool) -> None:
        self._reloads.labels("applied" if succeeded else "refused").inc()

    def _count_timings(self, decision: Decision) -> None:
        by_plugin: defaultdict[tuple[str, str], float] = defaultdict(float)
        by_point: defaultdict[str, float] = defaultdict(float)
        for plugin, method, seconds in decision.timings:
            if point := _POINT_OF.get(method):
                by_plugin[point, plugin] += seconds
                by_point[point] += seconds
        for (point, plugin), seconds in by_plugin.items():
            self._plugin_s(point, plugin, _status(point, decision)).observe(seconds)
        for point, seconds in by_point.items():
            self._point_s(point, decision.profile, _status(point, decision)).observe(seconds)


def _status(point: str, decision: Decision) -> str:
    """As in kube-scheduler, filters that pass no node have still succeeded."""
    return "Unschedulable" if point == "PostFilter" and not decision.nominated_node_name else "Success"
