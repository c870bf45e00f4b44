"""The metrics that are read off the scheduler when they are asked for, and so cost a pod nothing."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hostler.actors.inspection import Inspection
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.framework.backlog import QueueUse
from hostler.framework.events import Event
from hostler.scheduling.waiting import Cause, Stage
from hostler.service.state import ServiceState
from hostler.threads import LoopThread

_THREAD_WAIT_S = 10.0
QUEUES = {
    Stage.HELD: "active",
    Stage.ACTIVE: "active",
    Stage.IN_FLIGHT: "in_flight",
    Stage.PARKED: "unschedulable",
    Stage.BACKOFF: "backoff",
    Stage.PENALTY: "backoff",
    Stage.BACKLOG: "active",
}
_EVENTS = {
    Event.NODE_ADDED: "NodeAdd",
    Event.NODE_REMOVED: "NodeDelete",
    Event.NODE_LABELS: "NodeUpdateNodeLabel",
    Event.NODE_ANNOTATIONS: "NodeUpdateNodeAnnotation",
    Event.NODE_TAINTS: "NodeUpdateNodeTaint",
    Event.NODE_ALLOCATABLE: "NodeUpdateNodeAllocatable",
    Event.POD_ADDED: "AssignedPodAdd",
    Event.POD_REMOVED: "AssignedPodDelete",
    Event.POD_CHANGED: "AssignedPodUpdate",
}
_QUEUE_GAUGES = {
    "used": "What a queue is charged, in CPUs, bytes and counts.",
    "guarantee": "What a queue is entitled to.",
    "limit": "The most that a queue may use.",
    "waiting_jobs": "Waiting pods and gangs, by what they wait for.",
    "longest_wait_seconds": "The age of a queue's oldest waiting job.",
    "reserved_nodes": "Nodes that are held for one of the queue's jobs.",
    "expected_start_timestamp_seconds": "When that job is expected to start, if that is known.",
}


class Exposition(Collector):
    """All of the service's metrics, as a Prometheus collector."""

    def __init__(self, state: ServiceState, thread: LoopThread) -> None:
        self._state, self._thread = state, thread

    def describe(self) -> list[Metric]:
        """So that registering does not collect."""
        return []

    def collect(self) -> list[Metric]:
        """Prometheus' own HTTP server collects from a thread."""
        return self._thread.ask(lambda: list(self._collect()), _THREAD_WAIT_S)

    def _collect(self) -> Iterator[Metric]:
        state = self._state
        for metric in state.metrics.registry.collect():
            metric.samples = [sample for sample in metric.samples if not sample.name.endswith("_created")]
            for labels in (sample.labels for sample in metric.samples if "le" in sample.labels):
                labels["le"] = labels["le"].removesuffix(".0")  # as Go writes it: queries match on the text
            yield metric
        if state.scheduler:
            yield from _of_scheduler(state.scheduler.inspection)
            yield from _of_queues(state.scheduler.inspection.queue_use())
        if state.leadership:
            held = {state.leadership.lease_name: state.leadership.election.holds()}
            yield _gauges("leader_election_master_status", "1 while we hold the Lease.", "name", held)
        if isinstance(state.cluster, KubernetesCluster):
            dropped = state.cluster.dropped_event_count
            yield CounterMetricFamily("hostler_dropped_events", "Events that were never written.", dropped)
        if state.shadow:
            yield _counters("hostler_shadow_bindings", "Others' bindings.", "verdict", state.shadow.counts)


def _of_scheduler(inspection: Inspection) -> Iterator[Metric]:
    now = inspection.statistics()
    pending = {name: getattr(now.queue, name) for name in ("active", "backoff", "unschedulable", "gated")}
    sizes = {"nodes": now.nodes, "pods": now.placed_pods, "assumed_pods": now.assumed_pods}
    lookups = {"hit": now.cache_hits, "miss": now.cache_misses}
    yield _gauges("scheduler_pending_pods", "Pending pods by queue.", "queue", pending)
    yield _gauges("scheduler_cache_size", "What the snapshot holds.", "type", sizes)
    yield _gauges("hostler_mailbox_depth", "Messages that wait.", "actor", now.mailbox_depths)
    yield _counters("hostler_mailbox_messages", "Messages taken.", "actor", now.messages_received)
    yield _counters("hostler_cache_lookups", "Lookups of plugins' answers.", "result", lookups)
    yield GaugeMetricFamily("hostler_foreign_pods", "Pending pods of other schedulers.", now.foreign_pods)
    yield GaugeMetricFamily("hostler_bindings_in_flight", "Placed, not yet bound.", now.bindings_in_flight)

    entered: Counter[tuple[str, str]] = Counter()
    for (cause, stage), count in inspection.traffic.entered.items():
        if cause:
            entered[_event_name(cause), QUEUES[stage]] += count
    incoming = CounterMetricFamily(
        "scheduler_queue_incoming_pods", "Pods that entered a queue, by cause.", labels=["event", "queue"]
    )
    for labels, count in entered.items():
        incoming.add_metric(labels, count)
    yield incoming


def _of_queues(by_profile: Mapping[str, list[QueueUse]]) -> Iterator[Metric]:
    families: dict[str, GaugeMetricFamily] = {}

    def add(name: str, value: float | None, **labels: str) -> None:
        if value is not None:
            family = GaugeMetricFamily(f"hostler_queue_{name}", _QUEUE_GAUGES[name], labels=list(labels))
            families.setdefault(name, family).add_metric(list(labels.values()), value)

    for profile, queues in by_profile.items():
        for queue in queues:
            labels = {"profile": profile, "queue": queue.name}
            for quota in queue.quotas:
                unit = 1000 if quota.resource == "cpu" else 1
                for name, amount in (
                    ("used", quota.used),
                    ("guarantee", quota.guarantee),
                    ("limit", quota.limit),
                ):
                    add(
                        name, amount and amount / unit, **labels, resource=quota.resource, flavor=quota.flavor
                    )
            for cause, count in queue.waiting.items():
                add("waiting_jobs", count, **labels, waits_for=cause)
            add("longest_wait_seconds", queue.longest_wait_s, **labels)
            add("reserved_nodes", len(queue.reserved_nodes), **labels)
            add("expected_start_timestamp_seconds", queue.expected_start_s, **labels)
    yield from families.values()


def _event_name(cause: Cause) -> str:
    if isinstance(cause, Event):
        return _EVENTS[cause]
    return cause if isinstance(cause, str) else f"{cause.__name__}Update"


def _gauges(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    return _filled(GaugeMetricFamily(name, text, labels=[label]), values)


def _counters(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    return _filled(CounterMetricFamily(name, text, labels=[label]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
