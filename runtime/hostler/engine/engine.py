"""One profile over one snapshot: where would this pod go? Nothing here changes the snapshot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

import msgspec

from hostler.cluster.embedded.clock import Clock
from hostler.engine import scoring, ties
from hostler.engine.answers import Points
from hostler.engine.drivers import SyncDriver
from hostler.engine.errors import PluginError
from hostler.engine.feasibility import Feasibility
from hostler.engine.filter_runner import Prelude
from hostler.engine.filtering import Filtering, refusal_of
from hostler.engine.plans import Plan, Plans
from hostler.engine.ranked_choice import RankedChoice
from hostler.errors import InputError
from hostler.framework.backlog import QueueUse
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
        clock: Clock | None = None,
    ) -> None:
        self.profile, self.store, self.driver, self.seed = profile, store, driver, settings.seed
        self.features, self.clock = settings.features, clock or Clock(is_real=True)
        store.follow(self.features)
        self.filtering = Filtering(store, driver, settings.thread_rows)
        outdated: set[str] = set()
        handle_of = partial(_Handle, self, cluster, {} if waiting_pods is None else waiting_pods, outdated)
        self.plans = Plans(profile, store.view, handle_of, driver, outdated, settings)
        self._ranked = RankedChoice(self.filtering, self.plans.hints)
        self.dispatcher = next(iter(self.plans.hooks_at("dispatch", "dispatch_jobs")), None)
        self._describers = self.plans.hooks_at("dispatch", "describe_wait")

    async def choose(self, pod: PodInfo, state: CycleState, among: Nodes | None = None) -> Fit | Feasibility:
        """The best of the nodes (default: all), or why none fits.

        After pre_filter, the answer comes from the first of three sources that has one: the node that the pod
        is nominated for, the ranking cache, or a run of all filters and scorers, which alone gives reasons.
        """
        pod = pod.under(self.features)
        store, filtering, plan = self.store, self.filtering, self.plans.bare(pod.template)
        prelude = refusal_of(plan) or await filtering.pre_filter(plan.hooks["pre_filter"], pod, state)
        is_open = prelude[0] is None and prelude[1] is None
        if is_open:
            plan = self.plans.of(pod.template)
        name = None
        if among is None and (own := store._nominated.get(pod.uid)):
            name = await self._if_it_passes(own.node_name, prelude, plan, pod, state)
        elif among is None and is_open:
            best = await self._ranked.best(plan, pod, state, self._tie_keys(pod))
            name, plan = (best, plan) if isinstance(best, str) else (None, best)
        if name is None:
            outcome = await filtering.after(
                prelude, plan, pod, state, store.nodes if among is None else among
            )
            feasible = outcome.passed()
            if not len(feasible):
                return outcome
            if len(feasible) == 1:
                name = feasible[0].name
            else:
                name, _ = await self._best_of(feasible, plan, pod, state)
        return Fit(name, self.held(plan, pod, name, state) if plan.hooks["hold"] else (), plan)

    async def _if_it_passes(
        self, node_name: str, prelude: Prelude, plan: Plan, pod: PodInfo, state: CycleState
    ) -> str | None:
        if (row := self.store.row(node_name)) is None:
            return None
        outcome = await self.filtering.after(prelude, plan, pod, state, self.store.nodes.take([row]))
        return node_name if len(outcome.passed()) else None

    async def _best_of(
        self, feasible: Nodes, plan: Plan, pod: PodInfo, state: CycleState
    ) -> tuple[str, scoring.RawScores]:
        await scoring.pre_score(plan, pod, state, feasible, self.driver)
        raw = await scoring.raw_scores(plan.scorers, pod, state, feasible, self.store.nodes, self.driver)
        return feasible[
            ties.best(scoring.total(raw, pod, state), feasible.narrow(self._tie_keys(pod)))
        ].name, raw

    def _tie_keys(self, pod: PodInfo) -> Points:
        return ties.tie_keys(pod.key, self.seed, len(self.store._table.views))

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
        best, raw = await self._best_of(feasible, plan, pod, state)
        own = store.placement(pod.uid)
        keeps_own = own and own.nominated and own.node_name in (node.name for node in feasible)
        name = own.node_name if own and keeps_own else best
        return outcome, dict(scoring.by_plugin(raw, pod, state, len(feasible))), name

    def with_wait(self, pod: PodInfo, message: str) -> str:
        """A pending pod's message, followed by what the dispatching plugin says of its wait."""
        for hook in self._describers:
            with suppress(PluginError):  # The message itself matters more.
                if isinstance(wait := hook.call(pod, CycleState()), str) and wait:
                    message = f"{message.removesuffix('.')}. {wait}"
        return message

    def queue_use(self) -> list[QueueUse]:
        """A plugin that fails here only has its error counted."""
        found: list[QueueUse] = []
        for hook in self.plans.hooks_at("dispatch", "queue_use"):
            with suppress(PluginError):
                found += hook.call(CycleState())
        return found

    async def post_filter(
        self, pod: PodInfo, outcome: Feasibility, state: CycleState, *, preempt: bool = True
    ) -> tuple[str, Nomination | None]:
        """Look for a way to make room, if it may `preempt`. Returns the pod's whole message, and what becomes
        of its nomination."""
        pod = pod.under(self.features)
        message, plan = outcome.message, self.plans.bare(pod.template)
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
    def now_s(self) -> float:
        return self._engine.clock.now_s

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
        return self._engine.filtering.trial(self._engine.plans.bare(pod.template), pod, node_name, state)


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
        clock: Clock | None = None,
    ) -> None:
        self.by_name = {
            p.name: Engine(p, store, driver, settings, cluster, waiting_pods, clock) for p in profiles
        }
        if not profiles or len(self.by_name) < len(profiles):
            raise InputError("there must be at least one profile, and each needs a name of its own")
        self.first = self.by_name[profiles[0].name]
        self.may_ask_ahead = any(engine.plans.may_ask_ahead for engine in self)

    def of(self, pod: PodInfo) -> Engine:
        return self.by_name.get(pod.pod.spec.scheduler_name, self.first)

    def __iter__(self) -> Iterator[Engine]:
        return iter(self.by_name.values())
