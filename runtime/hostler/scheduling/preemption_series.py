"""Offline, many preemptions in one round.

A preemption ends a round, so that its victims leave, controllers act and its pod is placed before the next
pod is tried. Where nothing else would come of that, a fork stands in for those rounds: the victims are taken
off, the pod is put on, and the next one searches. So their decisions are the same.

The victims' replacements arrive together, and not one a round, so they queue in another order. A series
therefore goes on only while they are interchangeable.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter

import msgspec

from hostler.engine.engine import Engine, Engines, Fit
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.framework.handle import Nomination
from hostler.scheduling.nominations import nominate
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo

Foresight = Callable[[PodInfo, Nomination], bool]
"""Whether the victims would be gone at once, and nothing that bears on other pods would follow."""

_AFTER_CHOOSING = ("hold", "reserve", "permit", "pre_bind", "post_bind")


class Preemption(msgspec.Struct, frozen=True):
    """A search that has found victims, and is not recorded yet."""

    pod: PodInfo
    nomination: Nomination
    message: str
    plugins: frozenset[str]
    took_s: float


def is_sure_to_be_placed(engine: Engine, pod: PodInfo, state: CycleState) -> bool:
    """Whether a nominated pod needs nothing but its node's room, whatever leaves other nodes."""
    plan = engine.plans.bare(pod.template)
    hints = (engine.plans.hints[name] for name in plan.unsteady - state.skip_filters)
    is_about_no_pods = all(each.related_pods(pod.template) == [] for each in hints)
    return is_about_no_pods and not any(plan.hooks[method] for method in _AFTER_CHOOSING)


async def preempt_in_series(
    engines: Engines, pod: PodInfo, nomination: Nomination, following: Sequence[PodInfo], foresight: Foresight
) -> list[Preemption]:
    """The preemptions of the first of the `following` pods, up to one that needs a round of its own."""
    store, series = engines.first.store, list[Preemption]()
    owners = _owners(nomination)
    if not _is_local(nomination):
        return series
    with store.forked(), suppress(PluginError):  # the pod's own turn will show whether the error lasts
        for next_pod in following:
            if store.nominated_for(nomination.node_name):
                nominate(store, pod, nomination.node_name, 0, ())  # which may cost others theirs
            for victim in nomination.victims:
                store.release(victim.uid)
            store.place(Placement(pod, nomination.node_name))
            found = None if store.placement(next_pod.uid) else await _search(engines.of(next_pod), next_pod)
            if found is None or not _is_local(found.nomination) or not foresight(next_pod, found.nomination):
                break
            if len(owners := owners | _owners(found.nomination)) > 1:
                break
            series.append(found)
            pod, nomination = found.pod, found.nomination
    return series


def _is_local(nomination: Nomination) -> bool:
    """Victims on other nodes leave room there, for pods that only a round would wake."""
    return all(victim.spec.node_name == nomination.node_name for victim in nomination.victims)


def _owners(nomination: Nomination) -> set[tuple[str, ...]]:
    """One for each kind of replacement. Only a ReplicaSet's differ in nothing but their random names."""
    return {
        (victim.template.namespace, owner.name) if owner.kind == "ReplicaSet" else (victim.uid,)
        for victim in nomination.victims
        if (owner := victim.template.controller)
    }


async def _search(engine: Engine, pod: PodInfo) -> Preemption | None:
    await engine.driver.pause()
    state, started = CycleState(), perf_counter()
    fit = await engine.choose(pod, state)
    if isinstance(fit, Fit) or not is_sure_to_be_placed(engine, pod, state):
        return None
    plugins = fit.plugins
    message, nomination = await engine.post_filter(pod, fit, state)
    if nomination is None or not nomination.node_name:
        return None
    return Preemption(pod, nomination, message, plugins, perf_counter() - started)
