"""The objects that declare a gang. Four API groups call theirs PodGroup.

A field of the type `Any` is decoded only so that `unfollowed_fields` can name it.
"""

from typing import Any

from hostler.objects.meta import Object, Record
from hostler.objects.quantity import ResourceList

SCHEDULER_PLUGINS, FORMER_SCHEDULER_PLUGINS = (
    "scheduling.x-k8s.io/v1alpha1",
    "scheduling.sigs.k8s.io/v1alpha1",
)
VOLCANO = "scheduling.volcano.sh/v1beta1"


class PodGroupSpec(Record, frozen=True):
    min_member: int = 1
    min_resources: ResourceList = {}


class PodGroup(Object, frozen=True):
    """Of scheduler-plugins."""

    api_version = SCHEDULER_PLUGINS
    other_versions = (FORMER_SCHEDULER_PLUGINS,)
    plural = "podgroups"

    spec: PodGroupSpec = PodGroupSpec()


class GangPolicy(Record, frozen=True):
    min_count: int


class SchedulingPolicy(Record, frozen=True):
    """One of the two. Under `basic`, the pods are placed one by one."""

    basic: dict[str, Any] | None = None
    gang: GangPolicy | None = None


class TopologyConstraint(Record, frozen=True):
    key: str


class SchedulingConstraints(Record, frozen=True):
    topology: tuple[TopologyConstraint, ...] = ()


class DisruptionMode(Record, frozen=True):
    """One of the two. v1alpha2 calls them ``Pod`` and ``PodGroup``."""

    single: dict[str, Any] | None = None
    all: dict[str, Any] | None = None


class NativePodGroupSpec(Record, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    scheduling_constraints: SchedulingConstraints = SchedulingConstraints()
    disruption_mode: DisruptionMode = DisruptionMode()
    priority_class_name: str = ""
    resource_claims: Any = None
    parent_composite_pod_group_name: Any = None
    priority: int | None = None
    preemption_policy: str = ""


class NativePodGroup(Object, frozen=True):
    """Kubernetes' own."""

    api_version = "scheduling.k8s.io/v1beta1"
    other_versions = ("scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1alpha2")
    kind = "PodGroup"
    plural = "podgroups"

    spec: NativePodGroupSpec = NativePodGroupSpec()


class VolcanoPodGroupSpec(Record, frozen=True):
    min_member: int = 0
    queue: str = "default"
    priority_class_name: str = ""
    min_task_member: dict[str, int] = {}
    network_topology: Any = None
    sub_group_policy: Any = None
    min_resources: ResourceList = {}


class VolcanoPodGroup(Object, frozen=True):
    api_version = VOLCANO
    kind = "PodGroup"
    plural = "podgroups"

    spec: VolcanoPodGroupSpec = VolcanoPodGroupSpec()


class KaiTopologyConstraint(Record, frozen=True):
    """Each level is a node label."""

    required_topology_level: str = ""
    preferred_topology_level: str = ""
    topology: str = ""


class KaiPodGroupSpec(Record, frozen=True):
    min_member: int = 1
    queue: str = ""
    priority_class_name: str = ""
    preemptibility: str = ""
    topology_constraint: KaiTopologyConstraint = KaiTopologyConstraint()
    sub_groups: Any = None


class KaiPodGroup(Object, frozen=True):
    api_version = "scheduling.run.ai/v2alpha2"
    kind = "PodGroup"
    plural = "podgroups"

    spec: KaiPodGroupSpec = KaiPodGroupSpec()
