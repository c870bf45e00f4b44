"""The queues of Volcano, KAI and scheduler-plugins.

A field of the type `Any` is decoded only so that `unfollowed_fields` can name it.
"""

from typing import Any

from hostler.objects.meta import Object, Record
from hostler.objects.pod_groups import FORMER_SCHEDULER_PLUGINS, SCHEDULER_PLUGINS, VOLCANO
from hostler.objects.quantity import ResourceList


class VolcanoGuarantee(Record, frozen=True):
    resource: ResourceList = {}


class VolcanoQueueSpec(Record, frozen=True):
    parent: str = ""
    deserved: ResourceList = {}
    capability: ResourceList = {}
    guarantee: VolcanoGuarantee = VolcanoGuarantee()
    weight: int = 1
    reclaimable: bool = True
    priority: int = 0
    dequeue_strategy: str = "traverse"
    affinity: Any = None


class VolcanoQueueStatus(Record, frozen=True):
    state: str = ""


class VolcanoQueue(Object, frozen=True):
    api_version = VOLCANO
    kind = "Queue"
    plural = "queues"
    namespaced = False

    spec: VolcanoQueueSpec = VolcanoQueueSpec()
    status: VolcanoQueueStatus = VolcanoQueueStatus()


class KaiQueueResource(Record, frozen=True):
    """A `quota` or `limit` of -1 is no limit."""

    quota: float = 0
    limit: float = 0
    over_quota_weight: float = 0


class KaiQueueResources(Record, frozen=True):
    """In GPUs, milli-CPUs and megabytes (10^6 bytes)."""

    gpu: KaiQueueResource = KaiQueueResource()
    cpu: KaiQueueResource = KaiQueueResource()
    memory: KaiQueueResource = KaiQueueResource()


class KaiQueueSpec(Record, frozen=True):
    parent_queue: str = ""
    resources: KaiQueueResources = KaiQueueResources()
    priority: int = 100
    preempt_min_runtime: Any = None
    reclaim_min_runtime: Any = None


class KaiQueue(Object, frozen=True):
    api_version = "scheduling.run.ai/v2"
    kind = "Queue"
    plural = "queues"
    namespaced = False

    spec: KaiQueueSpec = KaiQueueSpec()


class ElasticQuotaSpec(Record, frozen=True):
    min: ResourceList = {}
    max: ResourceList = {}


class ElasticQuota(Object, frozen=True):
    api_version = SCHEDULER_PLUGINS
    other_versions = (FORMER_SCHEDULER_PLUGINS,)
    plural = "elasticquotas"

    spec: ElasticQuotaSpec = ElasticQuotaSpec()
