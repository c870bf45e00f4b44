"""One profile over one snapshot: where would this pod go? Nothing here changes the snapshot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import msgspec

from hostler.engine import scoring
from hostler.engine.answers import Points, Scores
from hostler.engine.drivers import SyncDriver
from hostler.engine.feasibility import Feasibility
from hostler.engine.filter_runner import Prelude
from hostler.engine.filtering import Filtering, refusal_of
from hostler.engine.plans import Plan, Plans
from hostler.engine.steps import Step
from hostler.errors import InputError
from hostler.framework.cycle_state import CycleState
from hostler.framework.handle import ClusterAccess, Nomination, Trial, WaitingPod
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.snapshot.nodes import Nodes
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore
from hostler.snapshot.table import Ints
from hostler.snapshot.view import SnapshotView


class Fit(msgspec.Struct, frozen=True, gc=False):
    """The best node, the objects that the pod would hold there, and the plan that chose it."""

    node_name: str
    held: tuple[Object, ...]
    plan: Plan


class _Ranked(msgspec.Struct, gc=False):
    """From the ranking cache: the feasible nodes, their totals from some scorers, and the scorers left."""

    feasible: Nodes
    totals: Points
    scored_by: frozenset[str]
    other_scorers: list[Step[Scores]]


class Engine:
    """Every method raises `PluginError` if a plugin fails."""

    def __init__(
        self,
        profile: Profile,
        store: SnapshotStore,
        driver: SyncDriver,
        settings: Settings,
        cluster: ClusterAccess | None = None,
        waiting_pods: Mapping[str, WaitingPod] | None = None,
    ) -> None:
        self.profile, self.store, self.driver, self.seed = profile, store, driver, settings.seed
        self.features = settings.features
        store.follow(self.features)
        self.filtering = Filtering(store, driver, settings.thread_rows)
        outdated: set[str] = set()
        handle_of = partial(_Handle, self, cluster, {} if waiting_pods is None else waiting_pods, outdated)
        self.plans = Plans(profile, store.view, handle_of, driver, outdated, cache=settings.cache)

    async def choose(self, pod: PodInfo, state: CycleState, among: Nodes | None = None) -> Fit | Feasibility:
        """The best of the nodes (default: all), or why none fits.

        After pre_filter, the feasible nodes come from the first of three sources that has any: the node
        that the pod is nominated for, the ranking cache, or a run of all filters, which alone gives reasons.
        """
        pod = pod.under(self.features)
        store, filtering, plan = self.store, self.filtering, self.plans.of(pod.template)
        prelude = refusal_of(plan) or await filtering.pre_filter(plan.hooks["pre_filter"], pod, state)
        feasible = ranked = None
        if among is None and store.nominations:
            feasible = await self._nominated_node(prelude, plan, pod, state)
        elif among is None and (ranked := self._ranked(prelude, plan, pod, state)):
            feasible = ranked.feasible
        if feasible is None:
            outcome = await filtering.after(
                prelude, plan, pod, state, store.nodes if among is None else among
            )
            feasible = outcome.passed()
            if not len(feasible):
                return outcome
        count, position = len(feasible), 0
        if count > 1:
            await scoring.pre_score(plan, pod, state, feasible, self.driver)
            scorers, totals = plan.scorers, None
            if ranked and ranked.scored_by.isdisjoint(state.skip_scores):  # a plugin may skip another's score
                scorers, totals = ranked.other_scorers, ranked.totals
            raw = await scoring.raw_scores(scorers, pod, state, feasible, store.nodes, self.driver)
            position = scoring.best(scoring.total(raw, pod, state, totals), count, pod, self.seed)
        name = feasible[position].name
        return Fit(name, self.held(plan, pod, name, state) if plan.hooks["hold"] else (), plan)

    async def _nominated_node(
        self, prelude: Prelude, plan: Plan, pod: PodInfo, state: CycleState
    ) -> Nodes | None:
        """The node that the pod is nominated for, if it passes the filters."""
        own = self.store.placement(pod.uid)
        row = self.store.row(own.node_name) if own else None
        if row is None:
            return None
        passed = (
            await self.filtering.after(prelude, plan, pod, state, self.store.nodes.take([row]))
        ).passed()
        return passed if len(passed) else None

    def _ranked(self, prelude: Prelude, plan: Plan, pod: PodInfo, state: CycleState) -> _Ranked | None:
        """None if the ranking cache cannot serve this pod, or has no node for it."""
        shortcut = self.plans.shortcut(plan)
        if shortcut is None or prelude[0] is not None or prelude[1] is not None:
            return None
        ranking, rest = shortcut
        left = ranking.narrowed(rest.filters, pod, state)
        if left is None:
            return None
        self.filtering.hits += ranking.filter_count
        return _Ranked(left[0], left[1], ranking.scorer_names, rest.scorers)

    def held(self, plan: Plan, pod: PodInfo, node_name: str, state: CycleState) -> tuple[Object, ...]:
        held: list[Object] = []
        for hook in plan.hooks["hold"]:
            answer = hook.call(pod, self.store.node(node_name), state) or ()
            if not isinstance(answer, list | tuple) or not all(isinstance(obj, Object) for obj in answer):
                raise hook.wrong(answer, "a list of objects")
            held += answer
        return tuple(held)

    async def examine(
        self, pod: PodInfo, state: CycleState
    ) -> tuple[Feasibility, dict[str, Ints], str | None]:
        """All that can be said of a pod: every filter's verdict on every node, each plugin's weighted scores
        for the nodes that passed, and the best of those."""
        pod = pod.under(self.features)
        store, plan = self.store, self.plans.of(pod.template)
        outcome = await self.filtering.feasible(plan, pod, state, store.nodes, thorough=True)
        feasible = outcome.passed()
        if not len(feasible):
            return outcome, {}, None
        await scoring.pre_score(plan, pod, state, feasible, self.driver)
        raw = await scoring.raw_scores(plan.scorers, pod, state, feasible, store.nodes, self.driver)
        best = scoring.best(scoring.total(raw, pod, state), len(feasible), pod, self.seed)
        own = store.placement(pod.uid)
        keeps_own = own and own.nominated and own.node_name in (node.name for node in feasible)
        name = own.node_name if own and keeps_own else feasible[best].name
        return outcome, dict(scoring.by_plugin(raw, pod, state, len(feasible))), name

    async def post_filter(
        self, pod: PodInfo, outcome: Feasibility, state: CycleState, *, preempt: bool = True
    ) -> tuple[str, Nomination | None]:
        """Look for a way to make room, if it may `preempt`. Returns the pod's whole message, and what becomes
        of its nomination."""
        pod = pod.under(self.features)
        message, plan = outcome.message, self.plans.of(pod.template)
        nomination, reasons = None, list[str]()
        is_worth_trying = preempt and not plan.refusal and len(self.store.nodes)
        for hook in plan.hooks["post_filter"] if is_worth_trying else ():
            answer = await self.driver.call(hook, pod, outcome, state)
            if isinstance(answer, Nomination):
                nomination = answer
                reasons = [*([] if answer.node_name else reasons), *filter(None, [answer.reason])]
                if answer.node_name:
                    break
            elif status := hook.status(answer):
                reasons += status.reasons
        detail = outcome.others[1].detail if outcome.others else ""
        return " ".join(filter(None, [message, ", ".join(reasons), detail])), nomination


class _Handle:
    def __init__(
        self,
        engine: Engine,
        cluster: ClusterAccess | None,
        waiting: Mapping[str, WaitingPod],
        outdated: set[str],
        plugin: str,
    ) -> None:
        self._engine, self._cluster, self._outdated, self._plugin = engine, cluster, outdated, plugin
        self.snapshot: SnapshotView = engine.store.view
        self.features, self.waiting_pods = engine.features, waiting
        self._offers: dict[tuple[str, str | None], list[Any]] = {}

    @property
    def cluster(self) -> ClusterAccess:
        if self._cluster is None:
            raise RuntimeError("there is no cluster behind this snapshot")
        return self._cluster

    def wake(self) -> None:
        self._outdated.add(self._plugin)
        if background := self._engine.driver.background:
            background.wake(self._plugin)

    async def pause(self) -> None:
        await self._engine.driver.pause()

    def plugins(self, offering: str, *, at: str | None = None) -> list[Any]:
        if (offering, at) not in self._offers:
            profile, started = self._engine.profile, self._engine.plans.plugins
            plugins = (started[use.name] for use in (profile.at(at) if at else profile.plugins))
            self._offers[offering, at] = [plugin for plugin in plugins if hasattr(plugin, offering)]
        return list(self._offers[offering, at])

    def trial(self, pod: PodInfo, node_name: str, state: CycleState) -> AbstractContextManager[Trial]:
        return self._engine.filtering.trial(self._engine.plans.of(pod.template), pod, node_name, state)


class Engines:
    """An engine for each profile, over one store. A pod that names none of them gets the first."""

    def __init__(
        self,
        profiles: Sequence[Profile],
        store: SnapshotStore,
        driver: SyncDriver,
        settings: Settings,
        cluster: ClusterAccess | None = None,
        waiting_pods: Mapping[str, WaitingPod] | None = None,
    ) -> None:
        self.by_name = {p.name: Engine(p, store, driver, settings, cluster, waiting_pods) for p in profiles}
        if not profiles or len(self.by_name) < len(profiles):
            raise InputError("there must be at least one profile, and each needs a name of its own")
        self.first = self.by_name[profiles[0].name]
        self.may_ask_ahead = any(engine.plans.may_ask_ahead for engine in self)

    def of(self, pod: PodInfo) -> Engine:
        return self.by_name.get(pod.pod.spec.scheduler_name, self.first)

    def __iter__(self) -> Iterator[Engine]:
        return iter(self.by_name.values())
