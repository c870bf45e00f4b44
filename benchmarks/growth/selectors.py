"""How costs grow with the number of selectors: those of Services, spreading and pod affinity.

A time is that of `simulate` on 1,000 nodes, less that for the nodes alone.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import median

import anyio

from benchmarks import offline
from benchmarks.figures import Row
from benchmarks.growth.timing import cpu_s
from hostler.load import constraints
from hostler.load.stream import Blueprint, node
from hostler.objects import (
    HOSTNAME_LABEL,
    ZONE_LABEL,
    Deployment,
    Document,
    Namespace,
    Object,
    ObjectMeta,
    Pod,
    from_data,
    to_data,
)
from hostler.planning import simulate

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _team(namespace: str = "default") -> Blueprint:
    return Blueprint(0, 0, 0, namespace, "hostler")


def _cpu_s(objects: Iterable[Object]) -> float:
    cluster = [*map(node, range(1000)), *objects]
    return cpu_s(lambda: anyio.run(simulate, cluster, backend="trio"))


def _growth(objects_of: Callable[[int], Iterable[Object]], count: int) -> str:
    idle_s = min(_cpu_s([]) for _ in range(2))
    once_s = median(_cpu_s(objects_of(count)) for _ in range(3)) - idle_s
    tenfold_s = _cpu_s(objects_of(10 * count)) - idle_s
    return f"{once_s:.2f} s, then {tenfold_s:.1f} s: {tenfold_s / once_s:.1f} times"


def _teams(count: int, *, by_label: bool) -> Iterator[Object]:
    """Each has 5 web pods and 5 database pods that keep apart, and a Service for both. They take turns."""
    teams = [_team(f"team-{index}") for index in range(count)]
    for team in teams:
        yield Namespace(ObjectMeta(team.namespace, labels={"team": team.namespace}))
        yield from map(team.service, ("web", "db"))
    for ordinal in range(5):
        for team in teams:
            apart = constraints.apart_from("db", HOSTNAME_LABEL, hard=True)
            if by_label:
                [term] = apart["affinity"]["podAntiAffinity"][_REQUIRED]
                term["namespaceSelector"] = {"matchLabels": {"team": team.namespace}}
            yield Pod(team.meta(f"web-{ordinal}", {"app": "web"}), team.spec())
            yield Pod(team.meta(f"db-{ordinal}", {"app": "db", "ordinal": str(ordinal)}), team.spec(**apart))


def namespaces() -> Iterator[Row]:
    what = "200, then 2,000 namespaces of 10 pods, with the same labels"
    yield what, _growth(lambda count: _teams(count, by_label=False), 200)
    yield f"{what} and namespace selectors", _growth(lambda count: _teams(count, by_label=True), 200)


def _beside_parked(count: int, stuck: Callable[[str], Document]) -> Iterator[Object]:
    """So many unlike pods that fit nowhere, and then ten times as many that do."""
    team = _team()
    for app in map("stuck-{}".format, range(count)):
        yield Pod(team.meta(app, {"app": app}), team.spec(**stuck(app)))
    spec = team.spec()
    yield from (Pod(team.meta(f"web-{index}", {"app": "web"}), spec) for index in range(10 * count))


def _near_absent_pod(app: str) -> Document:
    term = {"labelSelector": {"matchLabels": {"app": f"partner-of-{app}"}}, "topologyKey": ZONE_LABEL}
    return {"affinity": {"podAffinity": {_REQUIRED: [term]}}}


def _over_absent_racks(app: str) -> Document:
    [constraint] = constraints.zone_spread(app, hard=True)["topologySpreadConstraints"]
    return {"topologySpreadConstraints": [constraint | {"topologyKey": "rack"}]}


def parked_pods() -> Iterator[Row]:
    for rule, stuck in ("pod affinity", _near_absent_pod), ("spreading", _over_absent_racks):
        what = f"300, then 3,000 pods unschedulable due to {rule}, while ten times as many are placed"
        yield what, _growth(lambda count, stuck=stuck: _beside_parked(count, stuck), 300)


def _deployment(app: str) -> Deployment:
    labels, spec = {"app": app}, _team().spec(**constraints.apart_from(app, HOSTNAME_LABEL, hard=True))
    template = {"metadata": {"labels": labels}, "spec": to_data(spec)}
    wanted = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return from_data(Deployment, {"metadata": {"name": app}, "spec": wanted})


def many_deployments() -> Iterator[Row]:
    deployments = (_deployment(f"app-{index}") for index in range(12_000))
    with tempfile.TemporaryDirectory() as folder:
        offline.write([*map(node, range(5000)), *deployments], path := Path(folder, "cluster.json"))
        run = offline.hostler("simulate", "-f", path, "-o", "json")
    yield "12,000 Deployments of 2 pods with anti-affinity, on 5,000 nodes", f"{run.peak_mib:.0f} MiB"
