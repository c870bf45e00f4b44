"""The objects with which a cluster sets rules for its pods."""

from hostler.objects.meta import Condition, Object, Record
from hostler.objects.node import Toleration
from hostler.objects.quantity import ResourceList
from hostler.objects.selectors import LabelSelector


class Namespace(Object, frozen=True):
    plural = "namespaces"
    namespaced = False


class PriorityClass(Object, frozen=True):
    api_version = "scheduling.k8s.io/v1"
    plural = "priorityclasses"
    namespaced = False

    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class Overhead(Record, frozen=True):
    pod_fixed: ResourceList = {}


class RuntimeScheduling(Record, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True):
    api_version = "node.k8s.io/v1"
    plural = "runtimeclasses"
    namespaced = False

    handler: str = ""
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class LimitRangeItem(Record, frozen=True):
    type: str
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Record, frozen=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(Object, frozen=True):
    plural = "limitranges"

    spec: LimitRangeSpec = LimitRangeSpec()


class DisruptionBudgetSpec(Record, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class DisruptionBudgetStatus(Record, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    disrupted_pods: dict[str, str] = {}
    conditions: tuple[Condition, ...] = ()


class PodDisruptionBudget(Object, frozen=True):
    api_version = "policy/v1"
    plural = "poddisruptionbudgets"

    spec: DisruptionBudgetSpec = DisruptionBudgetSpec()
    status: DisruptionBudgetStatus = DisruptionBudgetStatus()
