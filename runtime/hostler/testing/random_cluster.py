"""Random nodes and pods, from so few names and values that their constraints collide."""

from random import Random
from typing import Any

from msgspec.structs import replace

from hostler.objects import HOSTNAME_LABEL, ZONE_LABEL, Document, Node, Pod
from hostler.testing.builders import make_node, make_pod

APPS = ("web", "db", "cache", "batch")
ZONES = ("east", "west", "north")
_DISKS = ("ssd", "hdd")
_IMAGES = ("app:1", "app:2", "big:latest")
_WIDGET = "example.com/widget"


def random_node(random: Random, name: str) -> Node:
    taints = [taint for taint in ("team=a:NoSchedule", "spot:PreferNoSchedule") if random.random() < 0.15]
    return make_node(
        name,
        cpu=random.choice((2, 3, 4, 8)),
        memory=random.choice(("4Gi", "7Gi", "16Gi")),
        pods=random.choice((3, 6, 110)),
        allocatable={_WIDGET: random.randint(1, 3)} if random.random() < 0.4 else None,
        zone=random.choice(ZONES) if random.random() < 0.9 else None,
        labels={"disk": random.choice(_DISKS)},
        taints=taints,
        unschedulable=random.random() < 0.05,
        images={image: random.randint(30, 900) * 2**20 for image in _IMAGES if random.random() < 0.3},
    )


def random_pod(random: Random, name: str) -> Pod:
    """Each kind of constraint that needs no other object turns up in about one pod in six."""

    def sometimes(**fields: Any) -> Document:
        return fields if random.random() < 1 / 6 else {}

    app, disk = random.choice(APPS), {"key": "disk", "operator": "In", "values": [random.choice(_DISKS)]}
    requests = {
        "cpu": random.choice((None, "250m", "500m", "1", "1500m", "3")),
        "memory": random.choice((None, "300Mi", "1Gi", "3Gi")),
    }
    limits = sometimes(**{_WIDGET: 1})
    port = {"containerPort": 80, "hostPort": random.choice((80, 443)), **sometimes(hostIP="10.0.0.1")}
    container = {
        "name": "main",
        "image": random.choice(_IMAGES),
        "resources": {"requests": requests | limits, "limits": limits},
        **sometimes(ports=[port]),
    }
    zone = {"key": ZONE_LABEL, "operator": random.choice(("In", "NotIn")), "values": [random.choice(ZONES)]}
    affinity = {
        "nodeAffinity": _terms(
            sometimes(required={"nodeSelectorTerms": [{"matchExpressions": [zone]}]}),
            sometimes(preferred=[{"weight": 5, "preference": {"matchExpressions": [disk]}}]),
        ),
        "podAffinity": _terms(
            sometimes(required=[_term(random, app)]) if random.random() < 0.5 else {},
            sometimes(preferred=[{"weight": 10, "podAffinityTerm": _term(random, app)}]),
        ),
        "podAntiAffinity": _terms(
            sometimes(required=[_term(random, app)]),
            sometimes(preferred=[{"weight": 20, "podAffinityTerm": _term(random, app)}]),
        ),
    }
    when = random.choice(("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"))
    spread = {"maxSkew": random.randint(1, 2), "whenUnsatisfiable": when, **_term(random, app)}
    return make_pod(
        name,
        labels={"app": app},
        containers=[container],
        affinity=affinity,
        priority=random.choice((0, 0, 0, 10, 1000)),
        **sometimes(node_selector={"disk": random.choice(_DISKS)}),
        **sometimes(tolerations=[{"key": random.choice(("team", "spot")), "operator": "Exists"}]),
        **sometimes(topology_spread_constraints=[spread]),
    )


def random_objects(random: Random, node_count: int, pod_count: int) -> list[Node | Pod]:
    """Random nodes, then pending pods. The pods are replicas of a few templates, so caches get used."""
    kinds = [random_pod(random, "pod") for _ in range(max(2, pod_count // 4))]
    nodes = [random_node(random, f"node-{number}") for number in range(node_count)]
    return [*nodes, *(renamed(random.choice(kinds), f"pod-{number}") for number in range(pod_count))]


def renamed(pod: Pod, name: str) -> Pod:
    return replace(pod, metadata=replace(pod.metadata, name=name))


def _term(random: Random, own_app: str) -> Document:
    return {
        "topologyKey": random.choice((HOSTNAME_LABEL, ZONE_LABEL)),
        "labelSelector": {"matchLabels": {"app": random.choice((own_app, own_app, *APPS))}},
    }


def _terms(required: Document, preferred: Document) -> Document:
    return {f"{name}DuringSchedulingIgnoredDuringExecution": v for name, v in (required | preferred).items()}
