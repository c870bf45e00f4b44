"""Which objects, of the kinds that Hostler does not read, make pods.

No list of operators is complete, so a kind that is not listed here is judged by the shape of its spec.
"""

from typing import Any

from hostler.objects import Document


def _kinds(by_group: dict[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset((group, kind) for group, kinds in by_group.items() for kind in kinds.split())


_OWNERS = _kinds(
    {
        "agent.k8s.elastic.co": "Agent",
        "apps.kruise.io": "BroadcastJob CloneSet DaemonSet StatefulSet UnitedDeployment",
        "apps.openshift.io": "DeploymentConfig",
        "argoproj.io": "ArgoCD EventBus EventSource Rollout Sensor Workflow",
        "ceph.rook.io": "CephCluster CephFilesystem CephObjectStore",
        "clickhouse.altinity.com": "ClickHouseInstallation",
        "elasticsearch.k8s.elastic.co": "Elasticsearch",
        "flink.apache.org": "FlinkDeployment",
        "grafana.integreatly.org": "Grafana",
        "jaegertracing.io": "Jaeger",
        "k8s.keycloak.org": "Keycloak",
        "k8s.mariadb.com": "MariaDB",
        "kafka.strimzi.io": "Kafka KafkaBridge KafkaConnect KafkaMirrorMaker2 KafkaNodePool",
        "kibana.k8s.elastic.co": "Kibana",
        "kubevirt.io": "VirtualMachineInstance",
        "minio.min.io": "Tenant",
        "mongodbcommunity.mongodb.com": "MongoDBCommunity",
        "monitoring.coreos.com": "Alertmanager Prometheus PrometheusAgent ThanosRuler",
        "mysql.oracle.com": "InnoDBCluster",
        "nvidia.com": "ClusterPolicy",
        "opentelemetry.io": "OpenTelemetryCollector",
        "operator.victoriametrics.com": "VMAgent VMAlert VMAlertmanager VMCluster VMSingle",
        "postgres-operator.crunchydata.com": "PostgresCluster",
        "postgresql.cnpg.io": "Cluster Pooler",
        "rabbitmq.com": "RabbitmqCluster",
        "serving.kserve.io": "InferenceService LLMInferenceService",
        "serving.knative.dev": "Configuration Service",
        "sparkoperator.k8s.io": "SparkApplication",
        "tekton.dev": "PipelineRun TaskRun",
        "trainer.kubeflow.org": "TrainJob",
    }
)
"""Their pods name them as owners, directly or not."""

_INSTALLERS = _kinds(
    {
        "acid.zalan.do": "postgresql",
        "apps.kruise.io": "AdvancedCronJob SidecarSet",
        "argoproj.io": "Application ApplicationSet CronWorkflow",
        "fleet.cattle.io": "Bundle GitRepo",
        "helm.cattle.io": "HelmChart",
        "helm.crossplane.io": "Release",
        "helm.fluxcd.io": "HelmRelease",
        "helm.toolkit.fluxcd.io": "HelmRelease",
        "install.istio.io": "IstioOperator",
        "kappctrl.k14s.io": "App",
        "keda.sh": "ScaledJob",
        "kubevirt.io": "VirtualMachine",
        "kustomize.toolkit.fluxcd.io": "Kustomization",
        "operators.coreos.com": "ClusterServiceVersion Subscription",
        "packaging.carvel.dev": "PackageInstall",
        "sparkoperator.k8s.io": "ScheduledSparkApplication",
    }
)
"""They leave no owner reference on what they make, or make it only now and then."""

_DESCRIBING_GROUPS = (
    *("autoscaling.k8s.io", "apiextensions.k8s.io", "admissionregistration.k8s.io", "metrics.k8s.io"),
    *("kueue.x-k8s.io", "cluster.x-k8s.io", "karpenter.sh", "machine.openshift.io", "gatekeeper.sh"),
    *("kyverno.io", "apiextensions.crossplane.io", "source.toolkit.fluxcd.io", "image.toolkit.fluxcd.io"),
)
_DESCRIBING_ENDINGS = (
    *("Template", "Class", "Policy", "Runtime", "Config", "Configuration", "Profile", "Definition"),
    *("Autoscaler", "ScaledObject", "Quota", "Queue", "PodGroup", "Instrumentation"),
)
_DESCRIBING = _kinds({"tekton.dev": "ClusterTask Pipeline StepAction Task"})
_AUTOSCALER_MINIMUMS = {"HorizontalPodAutoscaler": "minReplicas", "ScaledObject": "minReplicaCount"}
_POD_FIELDS = frozenset(("podTemplate", "podTemplateSpec", "podSpec", "image", "chart"))
_ENDED = frozenset(
    ("succeeded", "failed", "error", "complete", "completed", "finished", "aborted", "terminated")
)
_MAX_DEPTH = 12


def is_owner(group: str, kind: str) -> bool:
    return (group, kind) in _OWNERS


def is_installer(group: str, kind: str) -> bool:
    return (group, kind) in _INSTALLERS


def only_describes(group: str, kind: str, *, has_replicas: bool = False) -> bool:
    """Whether it may hold a pod's fields and yet make none, as a policy, a template or a node pool does."""
    if is_owner(group, kind) or is_installer(group, kind):
        return False
    if "." not in group:  # built in, unless it is misspelt
        return kind in ("Event", "ConfigMap", "Secret", "Endpoints", "ControllerRevision")
    return (
        group.endswith(_DESCRIBING_GROUPS)
        or (kind.endswith(_DESCRIBING_ENDINGS) and not has_replicas)
        or (group, kind) in _DESCRIBING
    )


def least_replicas(kind: str, spec: Document) -> tuple[str, str, int] | None:
    """For an autoscaler, the kind and name of its workload, and the fewest replicas that it allows."""
    if kind not in _AUTOSCALER_MINIMUMS or not isinstance(least := spec.get(_AUTOSCALER_MINIMUMS[kind]), int):
        return None
    target = _at(spec, "scaleTargetRef")
    return str(target.get("kind", "Deployment")), str(target.get("name")), least


def has_containers(spec: object) -> bool:
    return any(isinstance(part.get("containers"), list) and part["containers"] for part in _mappings(spec))


def has_pod_fields(spec: object) -> bool:
    """Whether it names an image or a chart, counts replicas, or asks for CPU or memory."""
    return any(
        not _POD_FIELDS.isdisjoint(part)
        or any(isinstance(part.get(field), int) and part[field] > 0 for field in ("replicas", "instances"))
        or any(name in _at(part, field) for field in ("requests", "limits") for name in ("cpu", "memory"))
        for part in _mappings(spec)
    )


def is_idle(spec: Document, status: Document) -> bool:
    """Whether it is scaled to nothing, is suspended or has ended."""
    if spec.get("replicas") == 0 or spec.get("running") is False or spec.get("runStrategy") == "Halted":
        return True
    if True in (spec.get("suspend"), _at(spec, "runPolicy").get("suspend")):
        return True
    return has_ended(spec, status)


def has_ended(spec: Document, status: Document) -> bool:
    conditions = status.get("conditions")
    states = [
        status.get("phase"),
        status.get("jobDeploymentStatus"),
        _at(status, "state").get("phase"),
        _at(status, "applicationState").get("state"),
    ]
    if isinstance(conditions, list):
        true = (each for each in conditions if isinstance(each, dict) and each.get("status") == "True")
        states += [each.get("type") for each in true]
    # One with replicas is a service, which its operator goes on trying to run.
    ended = bool(status.get("completionTime")) or any(str(state).lower() in _ENDED for state in states)
    return ended and "replicas" not in spec


def _at(mapping: Document, key: str) -> Document:
    value = mapping.get(key)
    return value if isinstance(value, dict) else {}


def _mappings(root: object) -> list[Document]:
    found: list[Document] = []
    level: list[Any] = [root]
    for _ in range(_MAX_DEPTH):
        mappings = [each for each in level if isinstance(each, dict)]
        found += mappings
        items = [item for each in level if isinstance(each, list) for item in each]
        level = items + [value for each in mappings for value in each.values()]
    return found
