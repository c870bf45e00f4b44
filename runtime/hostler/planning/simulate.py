"""Where does everything go? The real actors and controllers run on the embedded cluster until nothing
moves."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from hostler.cluster.embedded import EmbeddedCluster
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod
from hostler.scheduling.outcomes import Decision
from hostler.world import World


class Placed(msgspec.Struct, frozen=True, gc=False):
    pod: str
    node: str


class Pending(msgspec.Struct, frozen=True, gc=False):
    pod: str
    message: str


class Preempted(msgspec.Struct, frozen=True, gc=False):
    pod: str
    node: str
    by: str


class Simulation(msgspec.Struct, frozen=True):
    """`placed` is in the order decided, and leaves out pods that were preempted afterwards.

    `failures` are what controllers could not create and the pods that have a node but will not run, and
    `cluster` is the cluster as the run left it.
    """

    placed: list[Placed]
    pending: list[Pending]
    preempted: list[Preempted]
    failures: list[str]
    cluster: EmbeddedCluster


async def simulate(
    objects: Iterable[Object] | EmbeddedCluster,
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    on_progress: Callable[[int], None] | None = None,
) -> Simulation:
    """Schedule every pending pod. The same objects and seed give the same result.

    `on_progress` gets the number of decisions since its last call. Give this function its own event loop,
    because it finishes only when every task in the loop is idle.
    """
    cluster = objects if isinstance(objects, EmbeddedCluster) else EmbeddedCluster(objects, offline=True)
    decisions: list[Decision] = []

    def hear(made: Sequence[Decision]) -> None:
        decisions.extend(made)
        if on_progress:
            on_progress(len(made))

    async with World.with_actors(cluster, profiles, settings, hear) as world:
        await world.settle()
    return outcome_of(world, decisions)


def outcome_of(world: World[Any], decisions: Iterable[Decision]) -> Simulation:
    """What has become of the pods of a settled world, in which these decisions were made."""
    decisions = sorted(decisions, key=attrgetter("sequence"))
    pods = {pod.metadata.uid: pod for pod in world.cluster.objects(Pod)}
    messages = {d.pod.metadata.uid: d.message for d in decisions if not d.node_name}
    pending = [
        Pending(pod.key, messages.get(uid, "it is being deleted"))
        for uid, pod in pods.items()
        if not pod.spec.node_name and not pod.finished
    ]
    waiting = world.controllers.workloads.waiting()
    pending += [Pending(pod, f"waiting on {blocker}") for pod, blocker in waiting.items()]
    placed = [
        Placed(d.pod.key, d.node_name)
        for d in decisions
        if d.node_name and (pod := pods.get(d.pod.metadata.uid)) and pod.spec.node_name
    ]
    failures = [f"{key}: {error}" for key, error in world.failures().items()]
    return Simulation(placed, pending, preempted_in(world, decisions), failures, world.cluster)


def preempted_in(world: World[Any], decisions: Iterable[Decision]) -> list[Preempted]:
    """The victims that are gone, each with its own node and its first preemptor."""
    found: dict[str, Preempted] = {}
    for decision in decisions:
        for victim in decision.victims:
            if not ((there := world.pod(victim.key)) and there.metadata.uid == victim.metadata.uid):
                each = Preempted(victim.key, victim.spec.node_name, decision.pod.key)
                found.setdefault(victim.metadata.uid, each)
    return list(found.values())
