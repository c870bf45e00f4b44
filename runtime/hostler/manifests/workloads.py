"""What a workload's controller would create next, given the objects that exist.

Each function yields objects one at a time, and relies on its caller adding each to the inventory
before asking for the next. Nothing is ever deleted: a surplus or outdated pod stays.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
from msgspec.structs import replace

from hostler.manifests.daemon_sets import daemon_pod, node_of
from hostler.manifests.inventory import Inventory
from hostler.manifests.stateful_sets import revision_of, stateful_claims, stateful_pod
from hostler.manifests.templates import owned_by, suffix_for, uid_for
from hostler.objects import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    LabelSelector,
    Node,
    Object,
    PersistentVolumeClaim,
    Pod,
    PodTemplateSpec,
    ReplicaSet,
    ReplicasSpec,
    ReplicationController,
    Selector,
    StatefulSet,
    from_data,
)

WORKLOADS = frozenset((Deployment, ReplicaSet, ReplicationController, DaemonSet, StatefulSet, Job, CronJob))

_HASH_LABEL = "pod-template-hash"
_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"


def missing_objects(workload: Object, inventory: Inventory) -> Iterator[Object]:
    if workload.metadata.deletion_timestamp:
        return
    match workload:
        case Deployment():
            yield from _deployment(workload, inventory)
        case ReplicaSet() | ReplicationController() if not _is_rolled_out(workload, inventory):
            count = workload.spec.replicas - len(_active(pods_of(workload, inventory)))
            yield from _replicas(workload, workload.spec.template, count, inventory)
        case DaemonSet():
            served = {node_of(pod) for pod in pods_of(workload, inventory) if not pod.finished}
            pods = (
                daemon_pod(workload, node) for name, node in inventory.of(Node).items() if name not in served
            )
            yield from (pod for pod in pods if pod is not None and pod.key not in inventory.of(Pod))
        case StatefulSet():
            yield from _stateful_set(workload, inventory)
        case Job():
            yield from _job(workload, inventory)
        case CronJob() if not workload.spec.suspend and not inventory.owned(Job, workload):
            template = workload.spec.job_template
            name = inventory.free_name(Job, workload.metadata.namespace, f"{workload.name}-")
            job = Job(owned_by(workload, template.metadata, name), template.spec)
            job = replace(job, metadata=replace(job.metadata, uid=uid_for(job)))
            yield job
            yield from _job(job, inventory)


def pods_of(workload: Object, inventory: Inventory) -> list[Pod]:
    """The pods that a workload has already, with those that it would adopt."""
    pods = inventory.owned(Pod, workload)
    if isinstance(workload, Deployment):
        by_set = (pod for each in inventory.owned(ReplicaSet, workload) for pod in inventory.owned(Pod, each))
        return list({pod.name: pod for pod in (*by_set, *pods)}.values())
    if (
        isinstance(workload, ReplicaSet | ReplicationController)
        and len(_active(pods)) < workload.spec.replicas
    ):
        selector = Selector.of(workload.spec.selector)
        orphans = inventory.orphans(workload.metadata.namespace)
        return pods + [pod for pod in orphans if selector.matches(pod.metadata.labels)]
    return pods


def _active(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if not pod.finished and not pod.metadata.deletion_timestamp]


def _is_rolled_out(workload: Object, inventory: Inventory) -> bool:
    """Whether a Deployment in the input decides how many pods this has."""
    owner = workload.metadata.controller
    return (
        owner is not None
        and owner.kind == "Deployment"
        and workload.sibling_key(owner.name) in inventory.of(Deployment)
    )


def _replicas(owner: Object, template: PodTemplateSpec, count: int, inventory: Inventory) -> Iterator[Pod]:
    shared, prefix = owned_by(owner, template.metadata, ""), f"{owner.name}-"
    for _ in range(count):
        name = inventory.free_name(Pod, shared.namespace, prefix)
        yield Pod(replace(shared, name=name, generate_name=prefix), template.spec)


def _deployment(deployment: Deployment, inventory: Inventory) -> Iterator[Object]:
    pods = _active(pods_of(deployment, inventory))
    sets = inventory.owned(ReplicaSet, deployment)
    current = next((each for each in sets if _has_template(each, deployment.spec.template)), None)
    count = deployment.spec.replicas - len(pods)
    if current is None and (count > 0 or not sets):
        # A dump may hold the pods without their ReplicaSet. The newest pod then says what it is called.
        newest = None if sets else max(pods, key=lambda pod: pod.metadata.creation_timestamp, default=None)
        current = _replica_set(deployment, newest)
        if current.key in inventory.of(ReplicaSet):
            current = inventory.of(ReplicaSet)[current.key]
        else:
            yield current
    if current is not None:
        yield from _replicas(current, current.spec.template, count, inventory)


def _has_template(replica_set: ReplicaSet, template: PodTemplateSpec) -> bool:
    own = replica_set.spec.template
    labels = {key: value for key, value in own.metadata.labels.items() if key != _HASH_LABEL}
    return (own.spec, labels) == (template.spec, template.metadata.labels)


def _template_hash(deployment: Deployment) -> str:
    """The order of labels and requests in the file has no part in it."""
    text = msgspec.json.encode(deployment.spec.template, enc_hook=str, order="deterministic")
    return suffix_for(text, 10)


def _replica_set(deployment: Deployment, pod: Pod | None) -> ReplicaSet:
    spec, owner = deployment.spec, pod.metadata.controller if pod else None
    digest = pod.metadata.labels.get(_HASH_LABEL) if pod else None
    hashed = {_HASH_LABEL: digest or _template_hash(deployment)}
    selector = spec.selector or LabelSelector()
    labelled = replace(spec.template.metadata, labels=spec.template.metadata.labels | hashed)
    replica_set = ReplicaSet(
        owned_by(
            deployment, replace(labelled, annotations={}), f"{deployment.name[:242]}-{hashed[_HASH_LABEL]}"
        ),
        ReplicasSpec(
            spec.replicas,
            replace(selector, match_labels=selector.match_labels | hashed),
            PodTemplateSpec(labelled, spec.template.spec),
        ),
    )
    uid = (owner and owner.uid) or uid_for(replica_set)
    return replace(replica_set, metadata=replace(replica_set.metadata, uid=uid))


def _stateful_set(stateful_set: StatefulSet, inventory: Inventory) -> Iterator[Object]:
    revision, first, spec = revision_of(stateful_set), stateful_set.spec.ordinals.start, None
    for ordinal in range(first, first + stateful_set.spec.replicas):
        if f"{stateful_set.key}-{ordinal}" in inventory.of(Pod):
            continue
        for document in stateful_claims(stateful_set, ordinal):
            claim = from_data(PersistentVolumeClaim, document)
            if claim.key not in inventory.of(PersistentVolumeClaim):
                yield claim
        pod = from_data(Pod, stateful_pod(stateful_set, ordinal, revision))
        spec = spec if pod.spec == spec else pod.spec
        yield replace(pod, spec=spec)


def _job(job: Job, inventory: Inventory) -> Iterator[Pod]:
    spec, pods = job.spec, pods_of(job, inventory)
    ends = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
    if spec.suspend or any(each.type in ends and each.status == "True" for each in job.status.conditions):
        return
    done, active = [pod for pod in pods if pod.status.phase == "Succeeded"], _active(pods)
    succeeded = max(job.status.succeeded, len(done))
    if spec.completions is None:
        count = 0 if succeeded else spec.parallelism - len(active)
    else:
        count = min(spec.parallelism, spec.completions - succeeded) - len(active)
    identity = {"job-name": job.name, "controller-uid": job.metadata.uid}
    labels = (
        spec.template.metadata.labels
        | identity
        | {f"batch.kubernetes.io/{k}": v for k, v in identity.items()}
    )
    if spec.completion_mode != "Indexed":
        template = replace(spec.template, metadata=replace(spec.template.metadata, labels=labels))
        yield from _replicas(job, template, count, inventory)
        return
    taken = {pod.metadata.annotations.get(_INDEX_LABEL) for pod in done + active}
    free = (index for index in map(str, range(spec.completions or spec.parallelism)) if index not in taken)
    for index in islice(free, max(count, 0)):
        name = inventory.free_name(Pod, job.metadata.namespace, f"{job.name}-{index}-")
        metadata = owned_by(job, spec.template.metadata, name, labels | {_INDEX_LABEL: index})
        yield Pod(
            replace(metadata, annotations=metadata.annotations | {_INDEX_LABEL: index}), spec.template.spec
        )
