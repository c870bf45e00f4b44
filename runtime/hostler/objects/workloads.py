"""The objects that make pods, or select them."""

import msgspec

from hostler.objects.meta import Condition, Document, Object, ObjectMeta, Record
from hostler.objects.pod import PodSpec
from hostler.objects.selectors import LabelSelector


class PodTemplateSpec(Record, frozen=True):
    """`digest` stands for the fields of the spec that are not kept, so that a change to them shows."""

    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()
    digest: str = msgspec.field(default="", name="hostlerDigest")


class RollingUpdate(Record, frozen=True):
    """An amount is a count or a percentage. None stands for the default of the workload's kind."""

    partition: int = 0
    max_unavailable: int | str | None = None
    max_surge: int | str | None = None


class UpdateStrategy(Record, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class ReplicasSpec(Record, frozen=True):
    """Only a Deployment has a `strategy`, or can be `paused`."""

    replicas: int = 1
    selector: LabelSelector | None = None
    template: PodTemplateSpec = PodTemplateSpec()
    strategy: UpdateStrategy = UpdateStrategy()
    paused: bool = False
    min_ready_seconds: int = 0
    revision_history_limit: int = 10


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
    update_strategy: UpdateStrategy = UpdateStrategy()
    min_ready_seconds: int = 0


class DaemonSet(Object, frozen=True):
    api_version = "apps/v1"
    plural = "daemonsets"

    spec: DaemonSetSpec = DaemonSetSpec()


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


class ConditionPattern(Record, frozen=True):
    type: str
    status: str = "True"


class ExitCodePattern(Record, frozen=True):
    operator: str
    values: tuple[int, ...] = ()
    container_name: str = ""


class PodFailureRule(Record, frozen=True):
    action: str
    on_exit_codes: ExitCodePattern | None = None
    on_pod_conditions: tuple[ConditionPattern, ...] = ()


class PodFailurePolicy(Record, frozen=True):
    rules: tuple[PodFailureRule, ...] = ()


class JobSpec(Record, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    template: PodTemplateSpec = PodTemplateSpec()
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    managed_by: str = ""
    pod_replacement_policy: str = ""
    active_deadline_seconds: int | None = None


class JobStatus(Record, frozen=True):
    succeeded: int = 0
    conditions: tuple[Condition, ...] = ()
    failed: int = 0
    completed_indexes: str = ""
    failed_indexes: str = ""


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
    schedule: str = ""
    time_zone: str = ""
    concurrency_policy: str = "Allow"
    starting_deadline_seconds: int | None = None
    successful_jobs_history_limit: int = 3
    failed_jobs_history_limit: int = 1


class CronJobStatus(Record, frozen=True):
    last_schedule_time: str = ""


class CronJob(Object, frozen=True):
    api_version = "batch/v1"
    plural = "cronjobs"

    spec: CronJobSpec = CronJobSpec()
    status: CronJobStatus = CronJobStatus()


class ServiceSpec(Record, frozen=True):
    selector: dict[str, str] = {}
    cluster_ip: str = msgspec.field(default="", name="clusterIP")


class Service(Object, frozen=True):
    plural = "services"

    spec: ServiceSpec = ServiceSpec()
