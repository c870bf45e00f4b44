"""The objects that make pods, or select them."""

import msgspec

from hostler.objects.meta import Condition, Document, Object, ObjectMeta, Record
from hostler.objects.pod import PodSpec
from hostler.objects.selectors import LabelSelector


class PodTemplateSpec(Record, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class ReplicasSpec(Record, frozen=True):
    replicas: int = 1
    selector: LabelSelector | None = None
    template: PodTemplateSpec = PodTemplateSpec()


class Deployment(Object, frozen=True):
    api_version = "apps/v1"
    plural = "deployments"

    spec: ReplicasSpec = ReplicasSpec()


class ReplicaSet(Object, frozen=True):
    api_version = "apps/v1"
    plural = "replicasets"

    spec: ReplicasSpec = ReplicasSpec()


class ReplicationControllerSpec(Record, frozen=True):
    replicas: int = 1
    selector: dict[str, str] = {}
    template: PodTemplateSpec = PodTemplateSpec()


class ReplicationController(Object, frozen=True):
    plural = "replicationcontrollers"

    spec: ReplicationControllerSpec = ReplicationControllerSpec()


class DaemonSetSpec(Record, frozen=True):
    selector: LabelSelector | None = None
    template: PodTemplateSpec = PodTemplateSpec()


class DaemonSet(Object, frozen=True):
    api_version = "apps/v1"
    plural = "daemonsets"

    spec: DaemonSetSpec = DaemonSetSpec()


class RollingUpdate(Record, frozen=True):
    partition: int = 0


class UpdateStrategy(Record, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class Ordinals(Record, frozen=True):
    start: int = 0


class StatefulSetSpec(Record, frozen=True):
    """The templates are kept whole, because the controller writes them back as pods and claims."""

    replicas: int = 1
    selector: LabelSelector | None = None
    template: Document = {}
    volume_claim_templates: tuple[Document, ...] = ()
    service_name: str = ""
    pod_management_policy: str = "OrderedReady"
    update_strategy: UpdateStrategy = UpdateStrategy()
    min_ready_seconds: int = 0
    ordinals: Ordinals = Ordinals()


class StatefulSetStatus(Record, frozen=True):
    replicas: int = 0
    ready_replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""


class StatefulSet(Object, frozen=True):
    api_version = "apps/v1"
    plural = "statefulsets"

    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()


class JobSpec(Record, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    template: PodTemplateSpec = PodTemplateSpec()


class JobStatus(Record, frozen=True):
    succeeded: int = 0
    conditions: tuple[Condition, ...] = ()


class Job(Object, frozen=True):
    api_version = "batch/v1"
    plural = "jobs"

    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class JobTemplateSpec(Record, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: JobSpec = JobSpec()


class CronJobSpec(Record, frozen=True):
    suspend: bool = False
    job_template: JobTemplateSpec = JobTemplateSpec()


class CronJob(Object, frozen=True):
    api_version = "batch/v1"
    plural = "cronjobs"

    spec: CronJobSpec = CronJobSpec()


class ServiceSpec(Record, frozen=True):
    selector: dict[str, str] = {}
    cluster_ip: str = msgspec.field(default="", name="clusterIP")


class Service(Object, frozen=True):
    plural = "services"

    spec: ServiceSpec = ServiceSpec()
