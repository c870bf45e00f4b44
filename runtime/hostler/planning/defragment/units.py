"""What starts or moves as one: a pod, or a gang as the profile defines it."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable
from typing import NamedTuple

from hostler.objects import Pod
from hostler.planning.evictions import Evictions, tenants
from hostler.planning.sandbox import Sandbox
from hostler.scheduling.rules import GroupKey, QueueRules
from hostler.snapshot.pod_info import PodInfo


class Unit(NamedTuple):
    pods: tuple[PodInfo, ...]
    gang: GroupKey | None

    @property
    def kind(self) -> Hashable:
        """Pods of one kind can stand in for each other."""
        return self.gang or self.pods[0].template


def units_of(sandbox: Sandbox, pods: Iterable[PodInfo]) -> list[Unit]:
    """In the order of their first pods."""
    rules, members = QueueRules(sandbox.engines, raises=True), dict[GroupKey | str, list[PodInfo]]()
    for pod in pods:
        members.setdefault(rules.group(sandbox.engines.of(pod), pod) or pod.uid, []).append(pod)
    return [Unit(tuple(each), None if isinstance(key, str) else key) for key, each in members.items()]


def waiting_units(sandbox: Sandbox) -> list[Unit]:
    """The pending pods that are not gated, the most urgent first, and then the oldest."""
    rules = QueueRules(sandbox.engines, raises=True)
    pods = [pod for pod in sandbox.unplaced if not rules.gate(sandbox.engines.of(pod), pod)]
    pods.sort(key=lambda pod: (-pod.priority, pod.pod.metadata.creation_timestamp))
    return units_of(sandbox, pods)


def movable_units(sandbox: Sandbox, evictions: Evictions, but: Container[str]) -> list[Unit]:
    """Those whose every pod may be evicted and has a controller. A gang with a pending member stays."""
    running = [pod for node in sandbox.store.nodes for pod in tenants(node)]
    ownership, forbidden = (
        sandbox.world.controllers.workloads.ownership,
        evictions.forbidden(running, Counter()),
    )
    staying = {*forbidden, *sandbox.unplaced}

    def is_replaced(pod: Pod) -> bool:
        return (
            bool(pod.metadata.controller or ownership.owner_of(pod)) and not pod.metadata.deletion_timestamp
        )

    return [
        unit
        for unit in units_of(sandbox, [*running, *sandbox.unplaced])
        if all(pod not in staying and pod.key not in but and is_replaced(pod.pod) for pod in unit.pods)
    ]


def startable_parts(sandbox: Sandbox, unit: Unit) -> list[Unit]:
    """The whole unit, and then its first members if its plugin says that those may start alone. Nothing if
    the plugin says that members are missing."""
    plugin = unit.gang and sandbox.engines.of(unit.pods[0]).plans.plugins[unit.gang[1]]
    members_needed = getattr(plugin, "members_needed", len)
    if (needed := max(members_needed(unit.pods), 1)) >= len(unit.pods):
        return [unit] if needed == len(unit.pods) else []
    return [unit, Unit(unit.pods[:needed], unit.gang)]
