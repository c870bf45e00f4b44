"""What a job that names a queue passes on to its pods.

Kueue and KAI read these marks on the job. Hostler's plugins see only pods, so offline the pods get them.
"""

from hostler.objects import ObjectMeta
from hostler.objects.gang_membership import HOSTLER_GANG, HOSTLER_MIN_MEMBER

KUEUE_QUEUE, KAI_QUEUE = "kueue.x-k8s.io/queue-name", "kai.scheduler/queue"
TIME_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
_KAI_LEVELS = "kai.scheduler/topology-required-placement", "kai.scheduler/topology-preferred-placement"


def queue_labels(job: ObjectMeta) -> dict[str, str]:
    """Early releases of Kueue read annotations in their place."""
    marks = job.annotations | job.labels
    return {key: marks[key] for key in (KUEUE_QUEUE, KAI_QUEUE, TIME_LIMIT) if marks.get(key)}


def topology_annotations(job: ObjectMeta) -> dict[str, str]:
    return {key: job.annotations[key] for key in _KAI_LEVELS if key in job.annotations}


def waits_for_kueue(job: ObjectMeta) -> bool:
    """If so, Kueue starts it whole once it is admitted, even if it is written as suspended."""
    return KUEUE_QUEUE in queue_labels(job)


def gang_annotations(name: str, minimum: int) -> dict[str, str]:
    return {HOSTLER_GANG: name, HOSTLER_MIN_MEMBER: str(max(minimum, 1))}
