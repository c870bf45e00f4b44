"""Placement constraints, as the fields of a pod's spec in a manifest."""

from hostler.objects import ZONE_LABEL, Document

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def zone_spread(app: str, *, hard: bool) -> Document:
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return {
        "topologySpreadConstraints": [{**_term(app, ZONE_LABEL), "maxSkew": 1, "whenUnsatisfiable": when}]
    }


def apart_from(app: str, topology_key: str, *, hard: bool) -> Document:
    terms = {_REQUIRED: [_term(app, topology_key)]} if hard else _preferred(app, topology_key)
    return {"affinity": {"podAntiAffinity": terms}}


def preferably_near(app: str, topology_key: str) -> Document:
    return {"affinity": {"podAffinity": _preferred(app, topology_key)}}


def on_nodes(label: str, values: list[str], *, hard: bool) -> Document:
    term = {"matchExpressions": [{"key": label, "operator": "In", "values": values}]}
    return _on_node_term(term) if hard else _node_affinity({_PREFERRED: [{"weight": 50, "preference": term}]})


def on_node_named(name: str) -> Document:
    return _on_node_term({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]})


def _on_node_term(term: Document) -> Document:
    return _node_affinity({_REQUIRED: {"nodeSelectorTerms": [term]}})


def _node_affinity(terms: Document) -> Document:
    return {"affinity": {"nodeAffinity": terms}}


def _preferred(app: str, topology_key: str) -> Document:
    return {_PREFERRED: [{"weight": 100, "podAffinityTerm": _term(app, topology_key)}]}


def _term(app: str, topology_key: str) -> Document:
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key}
