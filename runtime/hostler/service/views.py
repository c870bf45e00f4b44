"""The scheduler's state as JSON data. docs/http-api.md describes each shape."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import msgspec

from hostler.cluster.errors import NotFound
from hostler.objects import ZONE_LABEL, Document, Object
from hostler.planning.explain import Explanation
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.waiting import Stage, Waiting
from hostler.service.gauges import QUEUES
from hostler.snapshot.view import SnapshotView

_NODE_COUNTS = re.compile(r"\d+/\d+ nodes are available: (\d+ )?|(?<=, )\d+ ")


def queue(waiting: Sequence[Waiting], limit: int) -> Document:
    pods = [
        {
            "pod": each.pod.key,
            "queue": "gated" if _is_gated(each) else QUEUES[each.stage],
            "priority": each.pod.priority,
            "failures": each.failures,
            "message": _message(each),
        }
        for each in waiting[:limit]
    ]
    return {"count": len(waiting), "pods": pods}


def causes(waiting: Iterable[Waiting], limit: int) -> Document:
    """Messages that differ only in their counts of nodes have one cause. The commonest comes first."""
    by_message: defaultdict[str, list[Waiting]] = defaultdict(list)
    for each in waiting:
        if message := _message(each):
            by_message[message].append(each)
    by_cause: defaultdict[str, list[Waiting]] = defaultdict(list)
    for message, pods in by_message.items():
        by_cause[_NODE_COUNTS.sub("", message)] += pods
    groups = [
        {
            "cause": cause,
            "message": _message(pods[-1]),
            "plugins": sorted(pods[-1].refusal.plugins if pods[-1].refusal else ()),
            "count": len(pods),
            "pods": [each.pod.key for each in pods[:limit]],
        }
        for cause, pods in sorted(by_cause.items(), key=lambda group: -len(group[1]))
    ]
    return {"count": sum(map(len, by_cause.values())), "causes": groups}


def _is_gated(each: Waiting) -> bool:
    return each.stage is Stage.PARKED and each.refusal is not None and each.refusal.gated


def _message(each: Waiting) -> str | None:
    return each.refusal.message if each.refusal else "its binding failed" if each.failures else None


def nodes(snapshot: SnapshotView) -> Document:
    """A list for each property, taken from the snapshot's columns, so that no node costs an object."""
    rows, zones = snapshot.nodes, snapshot.nodes.label(ZONE_LABEL)
    resources = snapshot.derived(
        (__name__, "resources"), lambda: sorted({name for node in rows for name in node.allocatable})
    )
    cordoned = rows.column((__name__, "cordoned"), lambda n: bool(n.node and n.node.spec.unschedulable), bool)
    return {
        "count": len(rows),
        "names": snapshot.derived((__name__, "names"), lambda: [node.name for node in rows]),
        "zones": zones.map(lambda zone: zone, object).tolist(),
        "unschedulable": cordoned.tolist(),
        "allocatable": {name: rows.allocatable(name).tolist() for name in resources},
        "requested": {name: (rows.allocatable(name) - rows.free(name)).tolist() for name in resources},
    }


def node(snapshot: SnapshotView, name: str) -> Document:
    if snapshot.row(name) is None:
        raise NotFound(f"there is no node {name!r}")
    view = snapshot.node(name)
    return {
        "name": name,
        "labels": dict(view.labels),
        "taints": view.taints,
        "unschedulable": bool(view.node and view.node.spec.unschedulable),
        "allocatable": dict(view.allocatable),
        "requested": {**view.requested, "pods": len(view.pods)},
        "pods": [
            {"pod": pod.key, "priority": pod.priority, "requests": dict(pod.template.requests)}
            for pod in view.pods
        ],
    }


def decisions(recent: Sequence[tuple[float, Decision]], count: int, after: int, limit: int) -> Document:
    newest_first = zip(range(count, after, -1), reversed(recent), strict=False)
    records = [
        {
            "number": number,
            "time": time,
            "pod": decision.pod.key,
            "profile": decision.profile,
            "node": decision.node_name or None,
            "message": decision.message or None,
            "nominated_node": decision.nominated_node_name or None,
            "victims": [victim.key for victim in decision.victims],
            "error": decision.error,
            "algorithm_ms": round(decision.algorithm_s * 1000, 3),
        }
        for number, (time, decision) in islice(newest_first, limit)
    ]
    return {"count": count, "decisions": records}


def explanation(whole: Explanation, limit: int) -> Document:
    """With only the best nodes, and after them those that fail the fewest filters."""
    ranked = sorted(
        whole.nodes, key=lambda n: (n.name != whole.node, not n.feasible, -n.total, len(n.reasons))
    )
    counts = {"node_count": len(ranked), "feasible_count": sum(node.feasible for node in ranked)}
    return {**msgspec.structs.asdict(whole), "nodes": ranked[:limit], **counts}


def names(objects: Iterable[Object]) -> list[Document]:
    return [{"kind": type(obj).__name__, "key": obj.key} for obj in objects]
