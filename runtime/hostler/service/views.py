"""The scheduler's state as JSON data. docs/http-api.md describes each shape."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import msgspec

from hostler.cluster.errors import NotFound
from hostler.objects import Document, Object, Pod, ResourceSlice
from hostler.planning.explain import Explanation
from hostler.scheduling.causes import Refusal, group_by_cause
from hostler.scheduling.outcomes import Decision
from hostler.scheduling.waiting import Stage, Waiting
from hostler.service.device_use import device_use
from hostler.service.gauges import QUEUES
from hostler.snapshot.view import SnapshotView
from hostler.workloads.ownership import workload_address


def queue(waiting: Sequence[Waiting], limit: int) -> Document:
    pods = [
        {
            "pod": each.pod.key,
            "queue": _queue_of(each),
            "priority": each.pod.priority,
            "failures": each.failures,
            "message": _message(each),
        }
        for each in waiting[:limit]
    ]
    return {"count": len(waiting), "pods": pods}


def refusals(waiting: Iterable[Waiting]) -> list[Refusal]:
    """Of the pods that have been tried."""
    return [
        Refusal(each.pod.key, message, each.refusal.plugins if each.refusal else frozenset())
        for each in waiting
        if (message := _message(each))
    ]


def causes(refused: Iterable[Refusal], limit: int) -> Document:
    """The commonest comes first."""
    groups = group_by_cause(refused, limit)
    return {"count": sum(each.count for each in groups), "causes": list(map(msgspec.structs.asdict, groups))}


def untried(waiting: Iterable[Waiting], limit: int) -> Document:
    """The pods that `refusals` leaves out."""
    keys = [each.pod.key for each in waiting if not _message(each) and each.stage is not Stage.IN_FLIGHT]
    return {"count": len(keys), "pods": keys[:limit]}


def _queue_of(each: Waiting) -> str:
    if each.refusal is not None and each.stage in (Stage.PARKED, Stage.BACKLOG):
        return "gated" if each.refusal.gated else "unschedulable"
    return QUEUES[each.stage]


def _message(each: Waiting) -> str | None:
    return each.refusal.message if each.refusal else "its binding failed" if each.failures else None


def nodes(snapshot: SnapshotView) -> Document:
    """A list for each property, taken from the snapshot's columns, so that no node costs an object."""
    rows = snapshot.nodes
    resources = snapshot.nodes.derived(
        (__name__, "resources"), lambda: sorted({name for node in rows for name in node.allocatable})
    )
    cordoned = rows.column((__name__, "cordoned"), lambda n: bool(n.node and n.node.spec.unschedulable), bool)
    allocatable: Document = {name: rows.allocatable(name).tolist() for name in resources}
    requested: Document = {name: (rows.allocatable(name) - rows.free(name)).tolist() for name in resources}
    if snapshot.all(ResourceSlice):
        allocatable["devices"], requested["devices"] = device_use(snapshot)
    return {
        "count": len(rows),
        "names": snapshot.nodes.derived((__name__, "names"), lambda: [node.name for node in rows]),
        "unschedulable": cordoned.tolist(),
        "allocatable": allocatable,
        "requested": requested,
    }


def labels(snapshot: SnapshotView, wanted: Collection[str] | None = None) -> Document:
    """The keys of all the nodes' labels, and a list of values for the `wanted` ones (default: all)."""
    rows = snapshot.nodes
    keys = snapshot.nodes.derived(
        (__name__, "keys"), lambda: sorted({key for node in rows for key in node.labels})
    )
    chosen = keys if wanted is None else [key for key in keys if key in wanted]
    return {"label_keys": keys, "labels": {key: [node.labels.get(key) for node in rows] for key in chosen}}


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
            {
                "pod": pod.key,
                "workload": workload_address(pod.pod) or None,
                "priority": pod.priority,
                "requests": dict(pod.template.requests),
            }
            for pod in view.pods
        ],
    }


def pod_state(pod: Pod) -> Document:
    return {
        "workload": workload_address(pod) or None,
        "phase": pod.status.phase or "Pending",
        "terminating": bool(pod.metadata.deletion_timestamp),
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
    """With only the best nodes, and after them those that fail the fewest filters. `current` is the
    verdict on a placed pod's own node, whatever its rank."""
    ranked = sorted(
        whole.nodes, key=lambda n: (n.name != whole.node, not n.feasible, -n.total, len(n.reasons))
    )
    counts = {"node_count": len(ranked), "feasible_count": sum(node.feasible for node in ranked)}
    current = next((node for node in ranked if node.name == whole.current_node), None)
    return {**msgspec.structs.asdict(whole), "nodes": ranked[:limit], "current": current, **counts}


def names(objects: Iterable[Object]) -> list[Document]:
    return [{"kind": type(obj).__name__, "key": obj.key} for obj in objects]
