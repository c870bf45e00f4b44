"""Kueue's objects, with the field names of v1beta2.

A field of the type `Any` is decoded only so that `unfollowed_fields` can name it.
"""

from typing import Any

from hostler.objects.meta import Condition, Object, Record
from hostler.objects.node import Taint, Toleration
from hostler.objects.quantity import Quantity
from hostler.objects.selectors import LabelSelector

V1BETA2, V1BETA1, V1ALPHA1 = (f"kueue.x-k8s.io/{each}" for each in ("v1beta2", "v1beta1", "v1alpha1"))


class FlavorResource(Record, frozen=True):
    """A limit of None is no limit."""

    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Record, frozen=True):
    name: str
    resources: tuple[FlavorResource, ...] = ()


class ResourceGroup(Record, frozen=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class FairSharing(Record, frozen=True):
    weight: Quantity = Quantity(1)


class BorrowWithinCohort(Record, frozen=True):
    policy: str = "Never"
    max_priority_threshold: int | None = None


class ClusterQueuePreemption(Record, frozen=True):
    reclaim_within_cohort: str = "Never"
    within_cluster_queue: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class FlavorFungibility(Record, frozen=True):
    when_can_borrow: str = "MayStopSearch"
    when_can_preempt: str = "TryNextFlavor"
    preference: str = ""


class AdmissionCheckRule(Record, frozen=True):
    name: str
    on_flavors: tuple[str, ...] = ()


class AdmissionChecksStrategy(Record, frozen=True):
    admission_checks: tuple[AdmissionCheckRule, ...] = ()


class ClusterQueueSpec(Record, frozen=True):
    """A `namespace_selector` of None takes no namespace, and an empty one takes all."""

    cohort_name: str = ""
    namespace_selector: LabelSelector | None = None
    resource_groups: tuple[ResourceGroup, ...] = ()
    preemption: ClusterQueuePreemption = ClusterQueuePreemption()
    queueing_strategy: str = "BestEffortFIFO"
    fair_sharing: FairSharing = FairSharing()
    stop_policy: str = "None"
    admission_checks_strategy: AdmissionChecksStrategy = AdmissionChecksStrategy()
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    admission_scope: Any = None
    concurrent_admission_policy: Any = None


class ClusterQueueStatus(Record, frozen=True):
    conditions: tuple[Condition, ...] = ()


class ClusterQueue(Object, frozen=True):
    api_version = V1BETA2
    other_versions = (V1BETA1,)
    plural = "clusterqueues"
    namespaced = False

    spec: ClusterQueueSpec = ClusterQueueSpec()
    status: ClusterQueueStatus = ClusterQueueStatus()


class LocalQueueSpec(Record, frozen=True):
    cluster_queue: str = ""
    stop_policy: str = "None"


class LocalQueue(Object, frozen=True):
    api_version = V1BETA2
    other_versions = (V1BETA1,)
    plural = "localqueues"

    spec: LocalQueueSpec = LocalQueueSpec()


class CohortSpec(Record, frozen=True):
    parent_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()
    fair_sharing: FairSharing = FairSharing()


class Cohort(Object, frozen=True):
    api_version = V1BETA2
    other_versions = (V1BETA1, V1ALPHA1)
    plural = "cohorts"
    namespaced = False

    spec: CohortSpec = CohortSpec()


class ResourceFlavorSpec(Record, frozen=True):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Object, frozen=True):
    api_version = V1BETA2
    other_versions = (V1BETA1,)
    plural = "resourceflavors"
    namespaced = False

    spec: ResourceFlavorSpec = ResourceFlavorSpec()


class WorkloadPriorityClass(Object, frozen=True):
    api_version = V1BETA2
    other_versions = (V1BETA1,)
    plural = "workloadpriorityclasses"
    namespaced = False

    value: int = 0


class TopologyLevel(Record, frozen=True):
    node_label: str


class TopologySpec(Record, frozen=True):
    """The widest level is the first."""

    levels: tuple[TopologyLevel, ...] = ()


class Topology(Object, frozen=True):
    api_version = V1BETA2
    other_versions = (V1BETA1, V1ALPHA1)
    plural = "topologies"
    namespaced = False

    spec: TopologySpec = TopologySpec()
