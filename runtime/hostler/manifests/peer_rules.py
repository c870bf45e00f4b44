"""The checks of gang and queue objects that their own API servers and webhooks make."""

from collections.abc import Callable, Sequence
from typing import Any

from hostler import objects as o
from hostler.manifests.problems import FieldError
from hostler.manifests.rules import check_key, check_labels, check_resource_name


def _distinct(names: Sequence[str], field: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise FieldError(field, f"{name!r} is there twice")
        seen.add(name)


def _native_pod_group(group: o.NativePodGroup) -> None:
    policy, mode = group.spec.scheduling_policy, group.spec.disruption_mode
    if (policy.basic is None) == (policy.gang is None):
        raise FieldError("spec.schedulingPolicy", "needs either basic or gang")
    if mode.single is not None and mode.all is not None:
        raise FieldError("spec.disruptionMode", "cannot be both single and all")


def _topology(topology: o.Topology) -> None:
    if not topology.spec.levels:
        raise FieldError("spec.levels", "missing; a Topology needs at least one")
    _distinct([level.node_label for level in topology.spec.levels], "spec.levels")


def _resource_groups(spec: o.ClusterQueueSpec | o.CohortSpec) -> None:
    groups = spec.resource_groups
    _distinct([name for group in groups for name in group.covered_resources], "resourceGroups")
    _distinct([flavor.name for group in groups for flavor in group.flavors], "resourceGroups")


def _resource_group(group: o.ResourceGroup) -> None:
    if not group.flavors:
        raise FieldError("flavors", "missing; a resource group needs at least one")
    for at, flavor in enumerate(group.flavors):
        if sorted(each.name for each in flavor.resources) != sorted(group.covered_resources):
            covered = ", ".join(group.covered_resources) or "none"
            raise FieldError(f"flavors[{at}].resources", f"must be the coveredResources: {covered}")


def _cluster_queue(spec: o.ClusterQueueSpec) -> None:
    """Only a cohort may lend more than its own quota, as it also has its children's."""
    _resource_groups(spec)
    for in_spec, group in enumerate(spec.resource_groups):
        for in_group, flavor in enumerate(group.flavors):
            for at, quota in enumerate(flavor.resources):
                if quota.lending_limit is not None and quota.lending_limit > quota.nominal_quota:
                    raise FieldError(
                        f"resourceGroups[{in_spec}].flavors[{in_group}].resources[{at}].lendingLimit",
                        f"{quota.lending_limit} is above the nominalQuota of {quota.nominal_quota}",
                    )


def _local_queue(queue: o.LocalQueue) -> None:
    if not queue.spec.cluster_queue:
        raise FieldError("spec.clusterQueue", "missing")


def _kai_resource(amounts: o.KaiQueueResource) -> None:
    for field, amount in ("quota", amounts.quota), ("limit", amounts.limit):
        if amount < 0 and amount != -1:
            raise FieldError(field, f"{amount:g} is negative; -1 means no limit")
    if amounts.over_quota_weight < 0:
        raise FieldError("overQuotaWeight", f"{amounts.over_quota_weight:g} is negative")


PEER_RULES: dict[type, Callable[[Any], None]] = {
    o.NativePodGroup: _native_pod_group,
    o.TopologyConstraint: lambda constraint: check_key(constraint.key, "key"),
    o.Topology: _topology,
    o.TopologyLevel: lambda level: check_key(level.node_label, "nodeLabel"),
    o.ClusterQueueSpec: _cluster_queue,
    o.CohortSpec: _resource_groups,
    o.ResourceGroup: _resource_group,
    o.FlavorResource: lambda quota: check_resource_name(quota.name),
    o.LocalQueue: _local_queue,
    o.ResourceFlavorSpec: lambda spec: check_labels(spec.node_labels, "nodeLabels"),
    o.KaiQueueResource: _kai_resource,
}
