"""One pod on one node, while other pods are taken off their nodes or put on that one."""

from collections.abc import Iterator
from contextlib import contextmanager

from hostler.engine.claim_release import ClaimRelease
from hostler.engine.feasibility import PluginStatus
from hostler.engine.filter_runner import FilterRunner
from hostler.engine.hooks import cloned
from hostler.engine.plans import Plan
from hostler.framework.cycle_state import CycleState
from hostler.framework.status import Status
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore


def outranking(store: SnapshotStore, pod: PodInfo, node_name: str) -> list[PodInfo]:
    """The pods whose nominations hold room on the node against this one."""
    nominees = (nomination.pod for nomination in store.nominated_for(node_name))
    return [other for other in nominees if other.priority >= pod.priority and other.uid != pod.uid]


class NodeTrial:
    """A plugin with ``add_pod`` and ``remove_pod`` keeps its own state current. For the others,
    ``pre_filter`` simply runs again on the fork, which is cheap where it reads the snapshot's counts.
    As in kube-scheduler, a filter that the cycle skipped stays skipped, whichever pods are added."""

    def __init__(
        self,
        runner: FilterRunner,
        store: SnapshotStore,
        plan: Plan,
        pod: PodInfo,
        node_name: str,
        state: CycleState,
    ) -> None:
        self._runner, self._store = runner, store
        self._plan, self._pod, self._state = plan, pod, state
        state.on_trial = True
        self._node = self._store.node(node_name)
        self._nodes = self._store.nodes.take([self._store._table.row_of[node_name]])
        self._removed: dict[str, Placement | None] = {}
        self._claims: ClaimRelease | None = None
        incremental = {hook.plugin for hook in plan.hooks["add_pod"] + plan.hooks["remove_pod"]}
        left_alone = incremental | state.skip_filters
        self._rerun = tuple(hook for hook in plan.hooks["pre_filter"] if hook.plugin not in left_alone)
        self._nominated = outranking(store, pod, node_name)

    def remove(self, other: PodInfo, *, free_devices: bool = False) -> None:
        record = self._removed[other.uid] = self._store.placement(other.uid)
        self._store.release(other.uid)
        if free_devices:
            self._claims = self._claims or ClaimRelease(self._store)
            self._claims.release(other)
        self._tell("remove_pod", other, record.node_name if record else self._node.name)

    def add(self, other: PodInfo) -> None:
        record = self._removed.pop(other.uid, None) or Placement(other, self._node.name)
        self._store.place(record)
        if self._claims:
            self._claims.restore(other)
        self._tell("add_pod", other, record.node_name)

    def add_nominated(self) -> None:
        for other in self._nominated:
            self.add(other)

    def _tell(self, method: str, other: PodInfo, node_name: str) -> None:
        for hook in self._plan.hooks[method]:
            if hook.plugin not in self._state.skip_filters and self._store.row(node_name) is not None:
                hook.call(self._pod, other, self._store.node(node_name), self._state)

    async def as_it_stands(self) -> PluginStatus | None:
        await self._runner.driver.pause()
        rejection, _, _ = await self._runner.pre_filter(self._rerun, self._pod, self._state)
        if not rejection:
            outcome = await self._runner.filter(self._plan, self._pod, self._state, self._nodes, False)
            rejection = None if outcome.failed is None else outcome.rejection(self._node.name)
        self._state.skip_filters.difference_update([hook.plugin for hook in self._rerun])
        return rejection

    async def rejection(self) -> Status | None:
        rejection = None
        if self._nominated:
            name = self._node.name
            with node_trial(self._runner, self._store, self._plan, self._pod, name, self._state) as crowded:
                crowded.add_nominated()
                rejection = await crowded.as_it_stands()
        rejection = rejection or await self.as_it_stands()
        return rejection and rejection[1]


@contextmanager
def node_trial(
    runner: FilterRunner, store: SnapshotStore, plan: Plan, pod: PodInfo, node_name: str, state: CycleState
) -> Iterator[NodeTrial]:
    """A trial on a fork and a clone of the state, so that it leaves no trace."""
    with store.forked():
        yield NodeTrial(runner, store, plan, pod, node_name, cloned(state))
