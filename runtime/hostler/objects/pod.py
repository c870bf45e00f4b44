"""Pods."""

import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from hostler.objects.affinity import Affinity, TopologySpreadConstraint
from hostler.objects.meta import Condition, Object, Record
from hostler.objects.node import Toleration
from hostler.objects.quantity import ResourceList
from hostler.objects.volumes import Volume


class Resources(Record, frozen=True, gc=False):
    requests: ResourceList = {}
    limits: ResourceList = {}


class ContainerPort(Record, frozen=True, gc=False):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class RestartRule(Record, frozen=True, gc=False):
    action: str = ""


class Container(Record, frozen=True, gc=False):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Whether, as an init container, it keeps running beside the others."""
        return self.restart_policy == "Always"


class SchedulingGate(Record, frozen=True, gc=False):
    name: str


class SchedulingGroup(Record, frozen=True, gc=False):
    pod_group_name: str = ""


class PodResourceClaim(Record, frozen=True, gc=False):
    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodOS(Record, frozen=True, gc=False):
    name: str = ""


class PodSpec(Record, frozen=True, gc=False):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: ResourceList = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    runtime_class_name: str = ""
    host_network: bool = False
    workload_ref: Any = None  # of Kubernetes 1.35; decoded only so that a pod which sets it can be refused
    scheduling_group: SchedulingGroup | None = None
    # The scheduler reads neither of these: a kubelet checks the first, and quotas select by the second.
    os: PodOS | None = None
    active_deadline_seconds: int | None = None
    host_users: bool | None = None

    def accepts_node(self, name: str, labels: Mapping[str, str]) -> bool:
        """Whether such a node meets the node selector and the required node affinity."""
        required = self.affinity.node_affinity.required
        selected = all(labels.get(key) == value for key, value in self.node_selector.items())
        return selected and (required is None or required.matches(name, labels))


class ContainerStatus(Record, frozen=True, gc=False):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


class PodResourceClaimStatus(Record, frozen=True, gc=False):
    name: str
    resource_claim_name: str = ""


class PodExtendedResourceClaimStatus(Record, frozen=True, gc=False):
    resource_claim_name: str = ""


class PodStatus(Record, frozen=True, gc=False):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    start_time: str = ""
    nominated_node_name: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaimStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    extended_resource_claim_status: PodExtendedResourceClaimStatus | None = None

    def condition(self, type: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == type:
                return condition
        return None


class Pod(Object, frozen=True, gc=False):
    plural = "pods"

    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        """Whether it has stopped for good, and so takes no room."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        ready = self.status.condition("Ready") if self.status.phase == "Running" else None
        return ready is not None and ready.status == "True"

    def claim_names(self) -> list[str]:
        """The ResourceClaims that it uses. One from a template is listed only once it has been made."""
        made = {status.name: status.resource_claim_name for status in self.status.resource_claim_statuses}
        names = (claim.resource_claim_name or made.get(claim.name) for claim in self.spec.resource_claims)
        return [name for name in names if name]

    def extended_claim_name(self) -> str:
        """The name that the claim for its extended resources has, or would get. It may have no such claim."""
        if (made := self.status.extended_resource_claim_status) and made.resource_claim_name:
            return made.resource_claim_name
        return (
            f"{self.name[:200].rstrip('-.')}-extended-resources-{zlib.crc32(self.metadata.uid.encode()):08x}"
        )
