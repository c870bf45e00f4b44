"""Which nodes can take a pod: those that pre_filter allows, and that pass with and without nominated pods."""

from collections.abc import Set
from contextlib import AbstractContextManager

from hostler.engine.feasibility import Feasibility, PluginStatus
from hostler.engine.filter_runner import FilterRunner, Prelude
from hostler.engine.plans import Plan
from hostler.engine.trials import NodeTrial, node_trial, outranking
from hostler.framework.cycle_state import CycleState
from hostler.framework.status import Status
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo

_MAX_NODES_RETRIED_FOR_MESSAGE = 32


def refusal_of(plan: Plan) -> Prelude | None:
    """What takes the place of pre_filter for a pod with a field that Hostler cannot honour."""
    return (("", Status.unresolvable(plan.refusal)), None, []) if plan.refusal else None


class Filtering(FilterRunner):
    async def feasible(
        self, plan: Plan, pod: PodInfo, state: CycleState, among: Nodes, *, thorough: bool = False
    ) -> Feasibility:
        """Run pre_filter, then the filters. If `thorough`, every filter is asked about every node."""
        prelude = refusal_of(plan) or await self.pre_filter(plan.hooks["pre_filter"], pod, state)
        return await self.after(prelude, plan, pod, state, among, thorough)

    async def after(
        self,
        prelude: Prelude,
        plan: Plan,
        pod: PodInfo,
        state: CycleState,
        among: Nodes,
        thorough: bool = False,
    ) -> Feasibility:
        """The rest of `feasible`, once pre_filter has run."""
        rejection, names, narrowed_by = prelude
        if rejection:
            return self._outright(rejection)
        if names is not None:
            rows = {row for name in names if (row := self._store.row(name)) is not None}
            among = self._store.nodes.take(
                sorted(rows if among.rows is None else rows.intersection(among.rows))
            )
        outcome = await self.filter(plan, pod, state, among, thorough)
        if names is not None:
            reason = f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(narrowed_by))}]"
            outcome.others = narrowed_by[0], Status.unresolvable(reason)
        if self._store.nominations:
            await self._count_nominated(plan, pod, state, outcome, thorough)
        return outcome

    def _outright(self, rejection: PluginStatus) -> Feasibility:
        outcome = Feasibility(self._store, self._store.nodes.take([]))
        outcome.others, outcome.outright = rejection, True
        return outcome

    async def _count_nominated(
        self, plan: Plan, pod: PodInfo, state: CycleState, outcome: Feasibility, thorough: bool
    ) -> None:
        """A node must pass both without its nominated pods, who may never come, and with them."""
        names: Set[str] = self._store._nominees.keys()
        if len(outcome.tried) < len(names):
            names &= {node.name for node in outcome.tried}
        positions = [position for name in names if (position := outcome.position(name)) is not None]
        failing = [] if outcome.failed is None else [each for each in positions if outcome.failed[each]]
        passing = list(set(positions).difference(failing))
        await self._filter_with_nominated(plan, pod, state, outcome, passing)
        # On nodes that fail anyway, nominated pods can only add to the reasons in the message.
        if thorough or (len(failing) <= _MAX_NODES_RETRIED_FOR_MESSAGE and not len(outcome.passed())):
            await self._filter_with_nominated(plan, pod, state, outcome, failing)

    async def _filter_with_nominated(
        self, plan: Plan, pod: PodInfo, state: CycleState, outcome: Feasibility, positions: list[int]
    ) -> None:
        for position in sorted(positions):
            if outranking(self._store, pod, name := outcome.tried[position].name):
                with self.trial(plan, pod, name, state) as trial:
                    trial.add_nominated()
                    if rejection := await trial.as_it_stands():
                        outcome.crowd_out(position, rejection)

    def trial(
        self, plan: Plan, pod: PodInfo, node_name: str, state: CycleState
    ) -> AbstractContextManager[NodeTrial]:
        return node_trial(self, self._store, plan, pod, node_name, state)
