"""Places a gang of pods all at once or not at all.

A gang is placed on one fork, so one that does not fit holds nothing, and two gangs cannot each hold half of
what the other needs. Members that already have a node count toward its size.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any
from weakref import WeakSet

from hostler import Change, Event, GroupTrial, Handle, Mask, NodeView, Plugin, PodInfo, PodTemplate, Status
from hostler.objects import Pod, Topology

from .declarations import KINDS, Rules, check, check_forms, gang_of, rules_of, succeeded
from .members import Members
from .pod_sets import check_topology, group_of, is_of_a_job, pod_set_of
from .search import Search

_ROOM_EVENTS = Event.POD_REMOVED, Event.POD_CHANGED, Event.NODE_ALLOCATABLE, Event.NODE_TAINTS


class Gangs(Plugin):
    watches = (*KINDS, Topology)
    wakes_on = (*watches, Event.NODE_LABELS, Event.POD_ADDED, *_ROOM_EVENTS)
    timeout_s = math.inf  # it waits only for other plugins, which have deadlines of their own

    def __init__(self, args: Any, handle: Handle) -> None:
        super().__init__(args, handle)
        self._lack_room = WeakSet[PodTemplate]()  # any room may help these, whoever rejected them

    def group_of(self, pod: PodTemplate) -> str | None:
        return group_of(pod)

    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        return check(pod.template) or check_topology(pod.template)

    def members_needed(self, pods: Sequence[PodInfo]) -> int:
        """How many of these waiting members of one gang must be placed at once.

        It is more than there are if the gang is incomplete or its declaration is bad.
        """
        snapshot, gang = self.handle.snapshot, gang_of(pods[0].template)
        if gang is None:
            return 0 if group_of(pods[0].template) else len(pods)
        rules = rules_of(snapshot, gang, pods)
        if isinstance(rules, Status):
            return len(pods) + 1
        running = len(snapshot.index(Members).staying(gang))
        return max(rules.minimum - running - succeeded(snapshot, gang, pods), 0)

    gang_of = staticmethod(gang_of)

    def running_gang(self, gang: str) -> tuple[list[PodInfo], int, set[str]] | None:
        """For preemption: the members that have a node, how many may go without taking the rest along, and
        the UIDs of those that are about to go.

        None if its declaration is missing or bad, as then nothing says that they need each other.
        """
        snapshot = self.handle.snapshot
        members = snapshot.index(Members).pods(gang)
        if not members or isinstance(rules := rules_of(snapshot, gang, members), Status):
            return None
        spare = len(members) + succeeded(snapshot, gang, members) - rules.minimum
        leaving = snapshot.index(Members).leaving(gang)
        return members, 0 if rules.disrupted_whole else max(spare, 0), leaving

    def nodes_with_members(self) -> Mask | None:
        """None stands for no node."""
        snapshot = self.handle.snapshot
        if not snapshot.index(Members).of:
            return None
        return snapshot.nodes.column("has a gang's member", _has_member, bool, reads_pods=True)

    async def place_group(self, pods: Sequence[PodInfo], trial: GroupTrial) -> Status | None:
        snapshot, first = self.handle.snapshot, pods[0].template
        gang, pods = gang_of(first), [pod.under(self.handle.features) for pod in pods]
        rules = rules_of(snapshot, gang, pods) if gang else Rules(0)
        if isinstance(rules, Status):
            return rules
        if gang and (refusal := check_forms(gang, [*pods, *snapshot.index(Members).pods(gang)])):
            return refusal
        needed = self.members_needed(pods)
        if gang and snapshot.index(Members).leaving(gang):  # they may be spared yet
            self._lack_room.update(pod.template for pod in pods)
        if len(pods) < needed:
            has = len(pods) + rules.minimum - needed
            return Status.unresolvable(f"gang {gang} has {has} of the {rules.minimum} pods that it needs")
        pod_sets = dict.fromkeys(filter(None, (pod_set_of(pod.template) for pod in pods)))
        required = dict.fromkeys(filter(None, [*rules.topology_keys, *(each.required for each in pod_sets)]))
        keys = filter(None, [*required, *(each.preferred for each in pod_sets)])
        if absent := next((key for key in keys if not snapshot.nodes.label(key).ids.any()), None):
            shortfall: tuple[int, str, str] | None = 0, "only", f"no node has the label {absent}"
        elif is_of_a_job(first):
            shortfall = await self._place(pods, trial, rules, max(needed, 1))
        else:
            shortfall = await self._place_each(pods, trial)
        if shortfall is None:
            return None
        count, only, why = shortfall
        within = "".join(f"{' and' * bool(n)} within one {key}" for n, key in enumerate(required))
        if needed:
            fit = f"{only} {rules.minimum - needed + count} fit"
            return Status.unschedulable(f"gang {gang} needs {rules.minimum} pods{within} and {fit}: {why}")
        return Status.unschedulable(f"it must run{within}: {why}" if within else why)

    async def _place(
        self, pods: Sequence[PodInfo], trial: GroupTrial, rules: Rules, needed: int
    ) -> tuple[int, str, str] | None:
        """Within the first alternative that takes most of them. If none does, `Search.shortfall`."""
        running = self.handle.snapshot.index(Members).staying(group_of(pods[0].template) or "")
        searches = [
            Search(self.handle, trial, pods, masks, rules, running, needed) for masks in self._masks(pods)
        ]
        best = None
        for search in searches:
            if await search.in_free_room(best.count + 1 if best else needed):
                best = search
                if best.count == len(pods):
                    break
        if best and (best is search or await best.restore(anew=True)):
            return None
        for search in searches if trial.may_preempt else ():
            if await search.by_eviction():
                return None
        shortfalls = [await search.shortfall() for search in searches]
        if any(search.layouts.has_skipped for search in searches):
            self._lack_room.update(pod.template for pod in pods)
        return max(shortfalls, key=lambda shortfall: shortfall[0])

    def _masks(self, pods: Sequence[PodInfo]) -> list[Mapping[PodTemplate, Mask]]:
        """Other plugins' ``alternatives``: for each, the nodes to which some templates must keep."""
        combined: list[Mapping[PodTemplate, Mask]] = [{}]
        for plugin in self.handle.plugins("alternatives"):
            if offered := plugin.alternatives(pods):
                combined = [
                    {**one, **other, **{key: one[key] & other[key] for key in one.keys() & other.keys()}}
                    for one, other in product(combined, offered)
                ]
        return combined

    async def _place_each(self, pods: Sequence[PodInfo], trial: GroupTrial) -> tuple[int, str, str] | None:
        """A pod by itself is always in one domain, if its node has the level's label."""
        pod_set = pod_set_of(pods[0].template)
        assert pod_set
        nodes, placed, why = self.handle.snapshot.nodes, 0, None
        allowed = nodes.label(pod_set.required).ids > 0 if pod_set.required else None
        preferred = nodes.label(pod_set.preferred).ids > 0 if pod_set.preferred else None
        if preferred is not None and allowed is not None:
            preferred &= allowed
        for pod in pods:
            if preferred is None or (why := await trial.place(pod, preferred)):
                why = await trial.place(pod, allowed, preempt=not placed)
            placed += why is None
        return None if placed else (0, "only", why or "")

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        """Room is the other plugins' concern, except in domains that they were not asked about."""
        if change.event in _ROOM_EVENTS:
            if pod in self._lack_room:
                return True
            if change.event is not Event.POD_REMOVED:
                return False
        changed = change.new or change.old
        if isinstance(changed, KINDS):
            return changed.key == gang_of(pod)
        if isinstance(changed, Pod):
            return group_of(pod) is not None and group_of(PodInfo(changed).template) == group_of(pod)
        return True


def _has_member(node: NodeView) -> bool:
    return any(gang_of(pod.template) for pod in node.pods)
