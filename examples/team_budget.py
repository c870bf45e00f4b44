"""A plugin with state: each team may request so much of a resource, over the whole cluster.

It keeps no ledger of its own. What a team uses follows from the pods in the snapshot, so it is right after a
pod ends, on a fork, after a reload and after a restart.

Run this file, or use the plugin from any command, through its profile:

    hostler simulate --config examples/team_budget.toml -f examples/cluster.yaml
"""

from collections import Counter
from typing import Annotated

import msgspec
import trio

from hostler import Change, Event, Index, Plugin, PodInfo, PodTemplate, Profile, SnapshotView, Status
from hostler.objects import Pod
from hostler.planning import simulate
from hostler.testing import make_node, make_pod

TEAM_LABEL = "team"


class Usage(Index):
    """What the pods on nodes request, by team and resource.

    It belongs to the snapshot and outlasts a reload, so it must not depend on the plugin's arguments.
    """

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.amounts: Counter[tuple[str, str]] = Counter()

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        if (team := pod.labels.get(TEAM_LABEL)) is not None:
            for resource, amount in pod.requests.items():
                self.amounts[team, resource] += sign * amount
                if not self.amounts[team, resource]:
                    del self.amounts[team, resource]


class TeamBudgetArgs(msgspec.Struct, forbid_unknown_fields=True):
    resource: str = "nvidia.com/gpu"
    limits: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}
    """By team, in milli-CPUs, bytes or a count. A team that is not named has no limit."""


class TeamBudget(Plugin):
    args: TeamBudgetArgs
    wakes_on = (Event.POD_REMOVED, Event.POD_CHANGED)

    def applies(self, pod: PodTemplate) -> bool:
        return pod.labels.get(TEAM_LABEL) in self.args.limits and self.args.resource in pod.requests

    def pre_filter(self, pod: PodInfo) -> Status | None:
        """Preemption runs this again without the pods that it might evict, which may free enough."""
        team, resource, snapshot = pod.labels[TEAM_LABEL], self.args.resource, self.handle.snapshot
        used = snapshot.index(Usage).amounts[team, resource]
        for other in (nomination.pod for nomination in snapshot.nominations):
            # As with room on a node, a nomination holds its share against all but pods of higher priority.
            if (
                other.labels.get(TEAM_LABEL) == team
                and other.uid != pod.uid
                and other.priority >= pod.priority
            ):
                used += other.requests.get(resource, 0)
        if used + pod.requests[resource] > self.args.limits[team]:
            return Status.unschedulable(f"team {team} would exceed its budget of {resource}")
        return None

    def could_help(self, pod: PodTemplate, change: Change) -> bool:
        """Only a pod of the same team gives anything back."""
        old = change.old
        return isinstance(old, Pod) and old.metadata.labels.get(TEAM_LABEL) == pod.labels.get(TEAM_LABEL)


async def main() -> None:
    profile = Profile.default().with_plugin(TeamBudget, {"limits": {"red": 4}})
    pods = [
        make_pod(name, labels={TEAM_LABEL: name.partition("-")[0]}, requests={"nvidia.com/gpu": 3})
        for name in ("red-1", "red-2", "blue-1")
    ]
    result = await simulate([make_node("gpus", allocatable={"nvidia.com/gpu": 16}), *pods], [profile])
    for placed in result.placed:
        print(placed.pod, "->", placed.node)
    for pending in result.pending:
        print(pending.pod, "->", pending.message)


if __name__ == "__main__":
    trio.run(main)
