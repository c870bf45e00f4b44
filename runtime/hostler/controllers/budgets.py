"""The status of disruption budgets: how many of their pods may be evicted."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from hostler.cluster.follow import Transition
from hostler.controllers.groups import PodGroups
from hostler.controllers.loop import ControlLoop
from hostler.controllers.writes import update
from hostler.objects import (
    Deployment,
    DisruptionBudgetStatus,
    Pod,
    PodDisruptionBudget,
    ReplicaSet,
    ReplicationController,
    Selector,
    StatefulSet,
)

Scalable = Deployment | ReplicaSet | ReplicationController | StatefulSet
SCALABLE_KINDS = (Deployment, ReplicaSet, ReplicationController, StatefulSet)
Owners = Mapping[str, Mapping[str, Scalable]]
"""Workloads by the name of their kind, then by key."""


def was_typed(budget: PodDisruptionBudget) -> bool:
    """Whether no controller has given it a status. An API server would have set its generation."""
    return budget.status == DisruptionBudgetStatus() and not budget.metadata.generation


def covering(budgets: Iterable[PodDisruptionBudget]) -> Callable[[Pod], list[str]]:
    """A function from a pod to the keys of the budgets that select it."""
    selectors = defaultdict(list)
    for budget in budgets:
        selectors[budget.sibling_key("")].append((budget.key, Selector.of(budget.spec.selector)))

    @lru_cache(maxsize=8192)
    def selecting(namespace: str, pairs: tuple[tuple[str, str], ...]) -> list[str]:
        labels = dict(pairs)
        return [key for key, selector in selectors.get(namespace, ()) if selector.matches(labels)]

    return lambda pod: selecting(pod.sibling_key(""), tuple(pod.metadata.labels.items()))


def with_status(budget: PodDisruptionBudget, pods: Sequence[Pod], owners: Owners) -> PodDisruptionBudget:
    """The budget with the status that its pods give it. One with a malformed amount allows nothing."""
    spec = budget.spec
    healthy = sum(map(_is_healthy, pods))
    relative = spec.max_unavailable is not None or isinstance(spec.min_available, str)
    expected = _wanted_count(pods, owners) if relative else len(pods)
    if spec.max_unavailable is not None:
        desired = max(0, expected - _amount(spec.max_unavailable, of=expected, if_malformed=0))
    elif spec.min_available is not None:
        desired = _amount(spec.min_available, of=expected, if_malformed=healthy)
    else:
        expected = desired = 0
    allowed = max(0, healthy - desired) if expected else 0
    return replace(budget, status=DisruptionBudgetStatus(allowed, healthy, desired, expected))


def _is_healthy(pod: Pod) -> bool:
    typed_onto_a_node = bool(pod.spec.node_name) and not pod.status.phase
    return (pod.ready or typed_onto_a_node) and not pod.metadata.deletion_timestamp


def _amount(amount: int | str, *, of: int, if_malformed: int) -> int:
    if isinstance(amount, int):
        return amount
    return math.ceil(int(amount[:-1]) * of / 100) if re.fullmatch("[0-9]{1,3}%", amount) else if_malformed


def _wanted_count(pods: Sequence[Pod], owners: Owners) -> int:
    """The replicas that the pods' controllers want. One that the input lacks wants those that it has."""
    wanted: Counter[tuple[str, str]] = Counter()
    for pod in pods:
        if reference := pod.metadata.controller:
            kind, key = reference.kind, pod.sibling_key(reference.name)
            owner = owners.get(kind, {}).get(key)
            parent = owner.metadata.controller if owner else None
            if parent and parent.kind == "Deployment" and pod.sibling_key(parent.name) in owners[parent.kind]:
                kind, key = parent.kind, pod.sibling_key(parent.name)
                owner = owners[kind][key]
            if owner:
                wanted[kind, key] = owner.spec.replicas
            else:
                wanted[kind, key] += not pod.metadata.deletion_timestamp
    return wanted.total()


class Budgets:
    """Keeps the statuses true. A budget from a dump keeps its own until something that it counts changes."""

    def __init__(self, loop: ControlLoop) -> None:
        self._loop = loop
        self._groups: PodGroups | None = None
        self._budgets = loop.follow(PodDisruptionBudget, self._observe_budgets)
        self._pods = loop.follow(Pod, self._observe_pods)
        kinds: Sequence[type[Scalable]] = SCALABLE_KINDS
        self._owners = {kind.__name__: loop.follow(kind, self._observe_owners) for kind in kinds}
        self._agenda = loop.agenda(self._reconcile)

    def _observe_budgets(self, transitions: list[Transition[PodDisruptionBudget]]) -> None:
        for old, new in transitions:
            if old is None or new is None or old.spec != new.spec:
                self._groups = None
                if new is not None and (old is not None or was_typed(new)):
                    self._agenda.mark(new.key)

    def _observe_pods(self, transitions: list[Transition[Pod]]) -> None:
        if self._budgets and self._loop.listed:
            if self._groups is None:
                budgets_of = covering(self._budgets.values())
                changed = {key for pair in transitions for pod in pair if pod for key in budgets_of(pod)}
            else:
                changed = self._groups.apply(transitions)
            for key in changed:
                self._agenda.mark(key)

    def _observe_owners(self, transitions: list[Transition[Scalable]]) -> None:
        for old, new in transitions:
            if old and new and old.spec.replicas != new.spec.replicas:
                for key in self._budgets:
                    if key.startswith(new.sibling_key("")):
                        self._agenda.mark(key)

    async def _reconcile(self, key: str) -> None:
        if budget := self._budgets.get(key):
            self._groups = self._groups or PodGroups(covering(self._budgets.values()), self._pods.values())
            counted = with_status(budget, self._groups.members(key), self._owners)
            await update(self._loop.cluster, budget, counted)
