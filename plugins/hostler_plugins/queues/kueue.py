"""Kueue's ClusterQueues and Cohorts as queues."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hostler import SnapshotView
from hostler.objects import (
    ClusterQueue,
    Cohort,
    Quantity,
    ResourceFlavor,
    ResourceGroup,
    Selector,
    amounts_of,
)
from hostler_plugins.queues.args import Policy
from hostler_plugins.queues.tree import (
    NO_QUOTA,
    Flavor,
    FlavorGroup,
    FlavorResource,
    Queue,
    Quota,
    deepest_first,
)

KINDS = ClusterQueue, Cohort, ResourceFlavor

_POLICIES: dict[str, Policy] = {
    "LowerPriority": "lower_priority",
    "LowerOrNewerEqualPriority": "lower_or_newer",
    "Any": "any",
}


def kueue_queues(snapshot: SnapshotView) -> tuple[dict[str, Queue], list[Queue]]:
    """The ClusterQueues by name, and the cohorts. A cohort exists once it is named, even with no object."""
    flavors, cohorts = _flavors(snapshot), dict[str, Queue]()
    terms: dict[Queue, tuple[ResourceGroup, ...]] = {}

    def cohort(name: str) -> Queue | None:
        return cohorts.setdefault(name, Queue(name, "cohort", "Kueue")) if name else None

    for name, each in sorted(snapshot.all(Cohort).items()):
        queue, parent = (
            cohorts.setdefault(name, Queue(name, "cohort", "Kueue")),
            cohort(each.spec.parent_name),
        )
        queue.weight, terms[queue] = each.spec.fair_sharing.weight.milli / 1000, each.spec.resource_groups
        if parent and queue in parent.path():
            queue.problem = f"{queue} is its own ancestor"
        else:
            queue.parent = parent
    queues = {}
    for name, obj in sorted(snapshot.all(ClusterQueue).items()):
        queues[name] = queue = _cluster_queue(obj, flavors)
        queue.parent, terms[queue] = cohort(obj.spec.cohort_name), obj.spec.resource_groups
    for queue in deepest_first([*queues.values(), *cohorts.values()]):
        _set_quotas(queue, terms.get(queue, ()), flavors)
    return queues, list(cohorts.values())


def _flavors(snapshot: SnapshotView) -> dict[str, Flavor]:
    """A pod's flavor is told from its node. So those become one that have the same nodes and users."""
    users: defaultdict[str, set[str]] = defaultdict(set)
    for queue in snapshot.all(ClusterQueue).values():
        for listed in (each for group in queue.spec.resource_groups for each in group.flavors):
            users[listed.name].add(queue.name)
    names: defaultdict[tuple[Flavor, frozenset[str]], list[str]] = defaultdict(list)
    for name, obj in sorted(snapshot.all(ResourceFlavor).items()):
        names[
            Flavor("", Selector.of(obj.spec.node_labels), obj.spec.node_taints), frozenset(users[name])
        ].append(name)
    return {
        name: replace(flavor, name="+".join(same)) for (flavor, _), same in names.items() for name in same
    }


def _cluster_queue(obj: ClusterQueue, flavors: Mapping[str, Flavor]) -> Queue:
    spec = obj.spec
    queue = Queue(
        obj.name,
        source="Kueue",
        covers_all=True,
        weight=spec.fair_sharing.weight.milli / 1000,
        reclaim=_POLICIES.get(spec.preemption.reclaim_within_cohort, "never"),
        preempt=_POLICIES.get(spec.preemption.within_cluster_queue, "never"),
        is_strict=spec.queueing_strategy == "StrictFIFO",
    )
    for group in spec.resource_groups:
        known = dict.fromkeys(flavors[each.name] for each in group.flavors if each.name in flavors)
        queue.groups += (FlavorGroup(frozenset(group.covered_resources), tuple(known)),)
        for missing in (each.name for each in group.flavors if each.name not in flavors):
            queue.problem = f"{queue} names the ResourceFlavor {missing}, which does not exist"
    if spec.admission_checks_strategy.admission_checks:
        queue.problem = f"{queue} has admission checks, which only Kueue can run"
    if spec.stop_policy not in ("", "None"):
        queue.problem = f"{queue} is stopped"
    return queue


def _set_quotas(queue: Queue, groups: Iterable[ResourceGroup], flavors: Mapping[str, Flavor]) -> None:
    """Its children have added their guarantees to it by now. Kueue's limits are relative to that sum."""
    from_children, own = dict(queue.quotas), dict[FlavorResource, Quota]()
    for listed in (each for group in groups for each in group.flavors if each.name in flavors):
        for each in listed.resources:
            key = flavors[listed.name].name, each.name
            guarantee = _amount(each.name, each.nominal_quota) + from_children.pop(key, NO_QUOTA).guarantee
            limit = guarantee + _amount(each.name, each.borrowing_limit)
            quota = Quota(guarantee, limit, max(guarantee - _amount(each.name, each.lending_limit), 0))
            own[key] = own[key] + quota if key in own else quota
    queue.quotas = from_children | own
    for key, quota in queue.quotas.items():
        if queue.parent is None:
            queue.quotas[key] = Quota(quota.guarantee, quota.guarantee)
        else:
            queue.parent.quotas[key] = queue.parent.quotas.get(key, NO_QUOTA) + Quota(quota.guarantee)


def _amount(resource: str, quantity: Quantity | None) -> float:
    return math.inf if quantity is None else amounts_of({resource: quantity})[resource]
