"""What would another profile or version change? Each simulates the same cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import msgspec

from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Node, Object, Pod
from hostler.planning.evictions import tenants
from hostler.planning.prices import price_of, total_of
from hostler.planning.simulate import Simulation, simulate
from hostler.snapshot.store import SnapshotStore


class Outcome(msgspec.Struct, frozen=True):
    """A node is used if it has a pod that is not a DaemonSet's or a mirror. `use` is the requested fraction
    of each resource of the used nodes, and `cost` their price, if each has one. `failures` are those of its
    `Simulation`."""

    config: str
    placed_count: int
    pending_count: int
    preempted_count: int
    nodes_used_count: int
    use: dict[str, float]
    cost: float | None
    kubernetes_version: str = ""
    failures: list[str] = []


class Difference(msgspec.Struct, frozen=True):
    """The pod's node under each configuration, or None where it has none."""

    pod: str
    nodes: list[str | None]


class Comparison(msgspec.Struct, frozen=True):
    outcomes: list[Outcome]
    differences: list[Difference]


async def compare(
    objects: Iterable[Object],
    configs: Iterable[tuple[str, Sequence[Profile], Settings]],
    *,
    on_progress: Callable[[int], None] | None = None,
) -> Comparison:
    """Run `simulate` for each name, profiles and settings. Like it, this needs an event loop of its own."""
    objects = list(objects)
    return await compare_each([(objects, *config) for config in configs], on_progress)


async def compare_each(
    runs: Iterable[tuple[Sequence[Object], str, Sequence[Profile], Settings]],
    on_progress: Callable[[int], None] | None,
) -> Comparison:
    """As `compare`, where each configuration has the objects that its own version admitted."""
    outcomes, homes = [], []
    for objects, name, profiles, settings in runs:
        result = await simulate(objects, profiles, settings, on_progress=on_progress)
        pods = [pod for pod in result.cluster.objects(Pod) if not pod.finished]
        store, features = (
            SnapshotStore([*result.cluster.objects(Node), *pods]),
            settings.for_objects(objects).features,
        )
        store.follow(features)
        outcomes.append(_outcome(name, result, store, features.version))
        homes.append({pod.key: pod.spec.node_name or None for pod in pods})
    rows = ((pod, [home.get(pod) for home in homes]) for pod in sorted(set().union(*homes)))
    return Comparison(outcomes, [Difference(pod, nodes) for pod, nodes in rows if len(set(nodes)) > 1])


def _outcome(name: str, result: Simulation, store: SnapshotStore, version: str) -> Outcome:
    used = [view for view in store.nodes if tenants(view)]
    offered, free = Counter[str](), Counter[str]()
    for view in used:
        offered.update(view.allocatable)
        free.update({resource: view.free(resource) for resource in view.allocatable})
    use = {name: round(1 - free[name] / amount, 6) for name, amount in sorted(offered.items()) if amount}
    cost = total_of(price_of(view.node) for view in used if view.node) if used else None
    counts = len(result.placed), len(result.pending), len(result.preempted), len(used)
    return Outcome(name, *counts, use, cost, version, result.failures)
