"""Warnings for new objects that are valid, but need what the input lacks, or miss their aim."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hostler.manifests.admission import names_a_class
from hostler.manifests.inventory import Inventory
from hostler.manifests.problems import describe
from hostler.objects import (
    CronJob,
    Deployment,
    Job,
    Node,
    Object,
    ObjectMeta,
    PersistentVolumeClaim,
    Pod,
    PodTemplateSpec,
    ResourceClaimTemplate,
    ResourceSlice,
    StatefulSet,
    StorageClass,
    from_data,
)
from hostler.objects.gang_membership import GANG_KEYS, gang_of
from hostler.objects.unfollowed import KINDS_WITH_UNFOLLOWED, unfollowed_fields
from hostler.wording import some
from hostler.workloads.queued_jobs import waits_for_kueue

_FOR_PODS = GANG_KEYS | {f"kueue.x-k8s.io/podset-{each}-topology" for each in ("required", "preferred")}
_VOLCANO_SIZE = "scheduling.volcano.sh/group-min-member"
_LIKE_GANG_KEYS = GANG_KEYS | {"scheduling.volcano.sh/group-name", "gang.scheduling.koordinator.sh/name"}


def gaps(obj: Object, inventory: Inventory) -> Iterator[str]:
    """Replicas get the same words, so that their warnings can be said once."""
    match obj:
        case Node() if "pods" not in obj.status.allocatable:
            yield f"{describe(obj)}: status.allocatable has no 'pods', so it takes none"
        case PersistentVolumeClaim() if not obj.spec.volume_name:
            name = obj.storage_class
            if name in inventory.of(StorageClass) or name in inventory.volume_classes:
                return
            if name:
                yield f"a claim names StorageClass {name!r}, which the input lacks, so its pod will wait"
            elif not names_a_class(obj):
                yield "a claim names no StorageClass, and the input has no default, so its pod will wait"
        case Pod():
            for claim in obj.spec.resource_claims:
                name = claim.resource_claim_template_name
                if name and obj.sibling_key(name) not in inventory.of(ResourceClaimTemplate):
                    yield f"a pod names ResourceClaimTemplate {name!r}, which the input lacks"
        case ResourceSlice(spec=spec):
            if not (spec.node_name or spec.node_selector or spec.all_nodes or spec.per_device_node_selection):
                yield f"{describe(obj)}: spec needs a nodeName, a nodeSelector or allNodes"
            elif spec.node_name and (nodes := inventory.of(Node)) and spec.node_name not in nodes:
                yield f"{describe(obj)}: spec.nodeName is {spec.node_name!r}, which the input lacks"
        case Deployment() | StatefulSet() | Job() | CronJob():
            if warning := misplaced(obj.metadata, [_for_pods(obj)]):
                yield f"{describe(obj)}: {warning}"


def idle_gang_mark(pod: Pod) -> str | None:
    """The warning for a label that should be an annotation, the reverse, or a form that is not read."""
    for place, marks in ("label", pod.metadata.labels), ("annotation", pod.metadata.annotations):
        if marks and not (_LIKE_GANG_KEYS.isdisjoint(marks) or gang_of(pod)):
            return (
                f"a pod has the {place} {min(_LIKE_GANG_KEYS.intersection(marks))}, which puts it in no gang"
            )
    return None


def misplaced(workload: ObjectMeta, templates: Sequence[ObjectMeta]) -> str | None:
    """The warning for a mark that none of the workload's pods will get."""
    if keys := _marks(workload).difference(*map(_marks, templates)):
        does = "makes a gang" if min(keys) in GANG_KEYS else "counts"
        return f"{min(keys)} {does} only in the pod template's metadata"
    return (
        f"the annotation {_VOLCANO_SIZE} is not followed" if _VOLCANO_SIZE in workload.annotations else None
    )


def unfollowed(objects: Sequence[Object]) -> Iterator[str]:
    """A warning for each field of a gang or a queue that is set and not followed, typed or dumped."""
    if not (suspects := [obj for obj in objects if type(obj) in KINDS_WITH_UNFOLLOWED]):
        return
    members = defaultdict(list)
    for obj in objects:
        if isinstance(obj, Pod) and not obj.finished and (gang := gang_of(obj)):
            members[gang.kind, obj.sibling_key(gang.name)].append(obj)
    keys: dict[tuple[str, str], list[str]] = {}
    for obj in suspects:
        for path in unfollowed_fields(obj, members[type(obj), obj.key]):
            keys.setdefault((type(obj).__name__, path), []).append(obj.key)
    for (kind, path), having in keys.items():
        yield f"{kind} {some(having)}: {path} is not followed"


def held_by_kueue(objects: Sequence[Object]) -> Iterator[str]:
    """Typed Jobs are no longer suspended by now."""
    jobs = (obj for obj in objects if type(obj) is Job)
    if held := [job.key for job in jobs if job.spec.suspend and waits_for_kueue(job.metadata)]:
        yield f"Jobs that wait for Kueue to admit them make no pods: {some(held)}"


def _marks(metadata: ObjectMeta) -> frozenset[str]:
    return _FOR_PODS & {*metadata.annotations, *metadata.labels}


def _for_pods(workload: Deployment | StatefulSet | Job | CronJob) -> ObjectMeta:
    if isinstance(workload, StatefulSet):
        return from_data(PodTemplateSpec, workload.spec.template).metadata
    spec = workload.spec.job_template.spec if isinstance(workload, CronJob) else workload.spec
    return spec.template.metadata
