"""Places a gang of pods all at once or not at all.

A gang is placed on one fork, so one that does not fit holds nothing, and two gangs cannot each hold half of
what the other needs. Members that already have a node count toward its size.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from hostler import (
    Change,
    Event,
    GroupTrial,
    Handle,
    Ints,
    Mask,
    NodeView,
    Plugin,
    PodInfo,
    PodTemplate,
    Status,
)
from hostler.objects import Pod

from .declarations import KINDS, bears_on, check, gang_of, rules_of, succeeded
from .members import Members

_MAX_HOPELESS_TRIES = 4
_ROOM_EVENTS = Event.POD_REMOVED, Event.POD_CHANGED, Event.NODE_ALLOCATABLE, Event.NODE_TAINTS
_INT64_SAFE = 2**62


class Gangs(Plugin):
    watches = KINDS
    wakes_on = (*KINDS, Event.NODE_LABELS, Event.POD_ADDED, *_ROOM_EVENTS)
    timeout_s = math.inf  # it waits only for other plugins, which have deadlines of their own

    def __init__(self, args: Any, handle: Handle) -> None:
        super().__init__(args, handle)
        self._lack_room = WeakSet[PodTemplate]()  # some domains were skipped for these

    def group_of(self, pod: PodTemplate) -> str | None:
        return gang_of(pod)

    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        return check(pod.template)

    def members_needed(self, pods: Sequence[PodInfo]) -> int:
        """How many of these waiting members of one gang must be placed at once.

        It is more than there are if the gang is incomplete or its declaration is bad.
        """
        snapshot, gang = self.handle.snapshot, gang_of(pods[0].template)
        if gang is None:
            return len(pods)
        rules = rules_of(snapshot, gang, pods)
        if isinstance(rules, Status):
            return len(pods) + 1
        running = len(snapshot.index(Members).of.get(gang, ()))
        return max(rules.minimum - running - succeeded(snapshot, gang, pods), 0)

    gang_of = staticmethod(gang_of)

    def running_gang(self, gang: str) -> tuple[list[PodInfo], int] | None:
        """For preemption: the members that have a node, and how many may go without taking the rest along.

        None if its declaration is missing or bad, as then nothing says that they need each other.
        """
        snapshot = self.handle.snapshot
        members = snapshot.index(Members).pods(gang)
        if not members or isinstance(rules := rules_of(snapshot, gang, members), Status):
            return None
        spare = len(members) + succeeded(snapshot, gang, members) - rules.minimum
        return members, 0 if rules.disrupted_whole else max(spare, 0)

    def nodes_with_members(self) -> Mask | None:
        """None stands for no node."""
        snapshot = self.handle.snapshot
        if not snapshot.index(Members).of:
            return None
        return snapshot.nodes.column("has a gang's member", _has_member, bool, reads_pods=True)

    async def place_group(self, pods: Sequence[PodInfo], trial: GroupTrial) -> Status | None:
        snapshot, gang = self.handle.snapshot, gang_of(pods[0].template) or ""
        rules = rules_of(snapshot, gang, pods)
        if isinstance(rules, Status):
            return rules
        size, topology_key = rules.minimum, next(iter(rules.topology_keys), "")
        running = Counter(snapshot.index(Members).of.get(gang, {}).values())
        needed = size - running.total() - succeeded(snapshot, gang, pods)
        if len(pods) < needed:
            return Status.unresolvable(
                f"gang {gang} has {len(pods) + running.total()} of the {size} pods that it needs"
            )
        most, why = -1, f"no node has the label {topology_key}"
        for preempt in False, True:
            for domain in self._domains(topology_key, running, pods, needed, preempt):
                placed, refusal = await _place(pods, needed, trial, domain, preempt)
                if placed >= max(needed, 1):
                    return None
                if placed > most:
                    most, why = placed, refusal
                trial.clear()
        within = f" within one {topology_key}" if topology_key else ""
        fit = running.total() + max(most, 0)
        return Status.unschedulable(
            why if needed <= 0 else f"gang {gang} needs {size} pods{within} and only {fit} fit: {why}"
        )

    def _domains(
        self, key: str, running: Counter[str], pods: Sequence[PodInfo], needed: int, preempt: bool
    ) -> Iterator[Mask | None]:
        """The sets of nodes to try: the domain of the running members; or else the one that the gang was
        nominated for, and then the others, fullest first, to keep the roomy ones for larger gangs.

        Of those that are plainly too small, only the roomiest few are tried, for the message.
        """
        if not key:
            yield None
            return
        snapshot, first = self.handle.snapshot, pods[0]
        domains = snapshot.nodes.label(key)

        def domain_of(node_name: str) -> int:
            row = snapshot.row(node_name)
            return 0 if row is None else int(domains.ids[row])

        order = [domain for name, _ in running.most_common() if (domain := domain_of(name))][:1]
        if not order:
            nomination, room = snapshot.placement(first.uid), Counter[int]()
            resource = max(first.requests, key=lambda name: ("/" in name, name == "cpu"), default="pods")
            for domain, free in zip(
                domains.ids.tolist(), snapshot.nodes.free(resource).tolist(), strict=True
            ):
                room[domain] += free
            nominated, values = domain_of(nomination.node_name) if nomination else 0, domains.values
            order = sorted(room.keys() - {0}, key=lambda each: (each != nominated, room[each], values[each]))
        if len(order) > _MAX_HOPELESS_TRIES:
            most = np.bincount(domains.ids, self._most_members(pods, preempt)).tolist()
            hopeless = sorted((each for each in order if most[each] < needed), key=lambda each: -most[each])
            if skipped := set(hopeless[_MAX_HOPELESS_TRIES:]):
                order = [each for each in order if each not in skipped]
                self._lack_room.update(pod.template for pod in pods)
        for domain in order:
            yield domains.ids == domain

    def _most_members(self, pods: Sequence[PodInfo], preempt: bool) -> Ints:
        """For each node, a number of members that it cannot take more than."""
        nodes, most = self.handle.snapshot.nodes, np.full(len(self.handle.snapshot.nodes), len(pods))
        priority, templates = max(pod.priority for pod in pods), [pod.template for pod in pods]
        for plugin in self.handle.plugins("most_members", at="filter"):
            applies = all(map(plugin.applies, templates))
            if applies and (own := plugin.most_members(templates, nodes)) is not None:
                most = np.minimum(most, own)
        for fit in self.handle.plugins("checked_requests", at="filter"):
            asks = [dict(fit.checked_requests(each), pods=1) for each in set(templates)]
            for resource in asks[0]:
                if least := min(_INT64_SAFE, *(each.get(resource, 0) for each in asks)):
                    room = nodes.free(resource) + (self._evictable(priority, resource) if preempt else 0)
                    most = np.minimum(most, np.maximum(room // least, 0))
        return most.astype(np.int64)

    def _evictable(self, priority: int, resource: str) -> Ints | int:
        plugins = self.handle.plugins("post_filter", at="post_filter")
        if not self.handle.plugins("may_evict") and all(hasattr(plugin, "could_free") for plugin in plugins):
            return sum(plugin.could_free(priority, resource) for plugin in plugins)
        return self.handle.snapshot.nodes.requested(resource)

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        """Room is the other plugins' concern, except in domains that they were not asked about."""
        if change.event in _ROOM_EVENTS:
            if pod in self._lack_room:
                return True
            if change.event is not Event.POD_REMOVED:
                return False
        changed = change.new or change.old
        if isinstance(changed, KINDS):
            return bears_on(changed, gang_of(pod))
        if isinstance(changed, Pod):
            return gang_of(pod) is not None and gang_of(PodInfo(changed).template) == gang_of(pod)
        return True


def _has_member(node: NodeView) -> bool:
    return any(gang_of(pod.template) for pod in node.pods)


async def _place(
    pods: Sequence[PodInfo], needed: int, trial: GroupTrial, among: Mask | None, preempt: bool
) -> tuple[int, str]:
    """How many were placed, and why the first that was not. It stops once too few are left to make up the
    number.

    Members beyond that number evict nobody, unless the gang is already running.
    """
    placed, first_refusal = 0, ""
    for tried, pod in enumerate(pods, 1):
        refusal = await trial.place(pod, among, preempt=preempt and placed < max(needed, 1))
        placed, first_refusal = placed + (refusal is None), first_refusal or refusal or ""
        if placed + len(pods) - tried < needed:
            break
    return placed, first_refusal
