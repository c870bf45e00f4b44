"""Places a gang of pods all at once or not at all.

A gang is placed on one fork, so one that does not fit holds nothing, and two gangs cannot each hold half of
what the other needs. Members that already have a node count toward its size.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from hostler import Change, Event, GroupTrial, Index, Mask, Plugin, PodInfo, PodTemplate, SnapshotView, Status
from hostler.objects import Pod, PodGroup

POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
NAME = "hostler/gang"
MIN_MEMBER = "hostler/gang-min-member"
TOPOLOGY_KEY = "hostler/gang-topology-key"


def gang_of(pod: PodTemplate) -> str | None:
    """The gang's ``namespace/name``."""
    name = pod.labels.get(POD_GROUP_LABEL) or pod.annotations.get(NAME)
    return f"{pod.namespace}/{name}" if name else None


class Members(Index):
    """For each gang, how many of its members are on each node. Those that are terminating do not count."""

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.on_nodes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if (gang := gang_of(pod.template)) and not pod.terminating:
            self.on_nodes[gang] += Counter({node_name: sign})
            if not self.on_nodes[gang]:
                del self.on_nodes[gang]


class Gangs(Plugin):
    watches = (PodGroup,)
    wakes_on = (PodGroup, Event.NODE_LABELS, Event.POD_ADDED, Event.POD_REMOVED)
    timeout_s = math.inf  # it waits only for other plugins, which have deadlines of their own

    def group_of(self, pod: PodTemplate) -> str | None:
        return gang_of(pod)

    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        annotations = pod.template.annotations
        for key in annotations:
            if key.startswith(NAME) and key not in (NAME, MIN_MEMBER, TOPOLOGY_KEY):
                return Status.unresolvable(
                    f"the annotation {key} is not {NAME}, {MIN_MEMBER} or {TOPOLOGY_KEY}"
                )
        if NAME in pod.template.labels and not gang_of(pod.template):
            return Status.unresolvable(f"{NAME} must be an annotation, not a label")
        if (MIN_MEMBER in annotations or TOPOLOGY_KEY in annotations) and not gang_of(pod.template):
            return Status.unresolvable(f"the pod has a gang's settings but no {NAME} annotation")
        return None

    async def place_group(self, pods: Sequence[PodInfo], trial: GroupTrial) -> Status | None:
        snapshot, gang = self.handle.snapshot, gang_of(pods[0].template) or ""
        rules = _rules(gang, snapshot.get(PodGroup, gang), pods)
        if isinstance(rules, Status):
            return rules
        size, topology_key = rules
        running = Counter(snapshot.index(Members).on_nodes.get(gang))
        needed = size - running.total()
        if len(pods) < needed:
            return Status.unresolvable(
                f"gang {gang} has {len(pods) + running.total()} of the {size} pods that it needs"
            )
        most, why = -1, f"no node has the label {topology_key}"
        for preempt in False, True:
            for domain in self._domains(topology_key, running, pods[0]):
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

    def _domains(self, key: str, running: Counter[str], first: PodInfo) -> Iterator[Mask | None]:
        """The sets of nodes to try: the domain of the running members; or else the one that the gang was
        nominated for, and then the others, fullest first, to keep the roomy ones for larger gangs."""
        if not key:
            yield None
            return
        snapshot = self.handle.snapshot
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
        for domain in order:
            yield domains.ids == domain

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        """Room is the other plugins' concern. Here it matters only who is in the gang, and so where it must
        be."""
        changed = change.new or change.old
        if isinstance(changed, PodGroup):
            return changed.key == gang_of(pod)
        if isinstance(changed, Pod):
            return gang_of(pod) is not None and gang_of(PodInfo(changed).template) == gang_of(pod)
        return True


def _rules(gang: str, group: PodGroup | None, pods: Sequence[PodInfo]) -> tuple[int, str] | Status:
    """The gang's least size and its topology key, from its PodGroup or else its members' annotations."""
    keys = {pod.annotations[TOPOLOGY_KEY] for pod in pods if TOPOLOGY_KEY in pod.annotations}
    sizes = {pod.annotations[MIN_MEMBER] for pod in pods if MIN_MEMBER in pod.annotations}
    if group is not None:
        sizes = {str(max(1, group.spec.min_member))}
        keys = (
            {group.metadata.annotations[TOPOLOGY_KEY]} if TOPOLOGY_KEY in group.metadata.annotations else keys
        )
    if not sizes:
        return Status.unresolvable(f"gang {gang} has neither a PodGroup nor the annotation {MIN_MEMBER}")
    if len(sizes) > 1 or len(keys) > 1:
        return Status.unresolvable(
            f"the pods of gang {gang} disagree on {MIN_MEMBER if len(sizes) > 1 else TOPOLOGY_KEY}"
        )
    size = sizes.pop()
    if not (size.isascii() and size.isdigit() and len(size) < 10 and int(size) > 0):
        return Status.unresolvable(
            f"the annotation {MIN_MEMBER} must be a whole number from 1 up, not {size!r}"
        )
    return int(size), keys.pop() if keys else ""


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
