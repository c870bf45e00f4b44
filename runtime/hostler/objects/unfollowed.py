"""Fields of the gang and queue objects that constrain scheduling, and that no built-in plugin follows."""

from collections import Counter
from collections.abc import Sequence

from hostler.objects.kueue import ClusterQueue, FlavorFungibility
from hostler.objects.meta import Object
from hostler.objects.pod import Pod
from hostler.objects.pod_groups import KaiPodGroup, NativePodGroup, PodGroup, VolcanoPodGroup
from hostler.objects.quantity import ResourceList
from hostler.objects.queues import KaiQueue, KaiQueueSpec, VolcanoQueue
from hostler.objects.requests import amounts_of, pod_requests

KINDS_WITH_UNFOLLOWED = frozenset(
    (PodGroup, NativePodGroup, VolcanoPodGroup, KaiPodGroup, ClusterQueue, VolcanoQueue, KaiQueue)
)


def unfollowed_fields(obj: Object, members: Sequence[Pod] = ()) -> list[str]:
    """The paths of those that are set. Whether some of a gang's matter depends on its `members`."""
    fields: dict[str, object] = {}
    if isinstance(obj, NativePodGroup):
        fields = {
            "resourceClaims": obj.spec.resource_claims,
            "parentCompositePodGroupName": obj.spec.parent_composite_pod_group_name,
            "priority": bool(obj.spec.priority)
            and any(pod.spec.priority != obj.spec.priority for pod in members),
            "preemptionPolicy": obj.spec.preemption_policy == "Never"
            and any(pod.spec.preemption_policy != "Never" for pod in members),
        }
    elif isinstance(obj, VolcanoPodGroup):
        tasks, minimum = obj.spec.min_task_member, obj.spec.min_member
        fields = {
            # Volcano itself ignores minimums of tasks that add up to more than the gang's.
            "minTaskMember": 0 < sum(tasks.values()) <= minimum < len(members)
            and list(tasks.values()) != [minimum],
            "networkTopology": obj.spec.network_topology,
            "subGroupPolicy": obj.spec.sub_group_policy,
        }
    elif isinstance(obj, KaiPodGroup):
        fields = {
            "subGroups": obj.spec.sub_groups,
            "preemptibility": obj.spec.preemptibility == "non-preemptible",
        }
    elif isinstance(obj, ClusterQueue):
        fields = {
            "preemption.borrowWithinCohort": obj.spec.preemption.borrow_within_cohort.policy != "Never",
            "flavorFungibility": obj.spec.flavor_fungibility != FlavorFungibility(),
            "admissionScope": obj.spec.admission_scope,
            "concurrentAdmissionPolicy": obj.spec.concurrent_admission_policy,
        }
    elif isinstance(obj, VolcanoQueue):
        fields = {"affinity": obj.spec.affinity, "priority": obj.spec.priority}
    elif isinstance(obj, KaiQueue):
        fields = {
            "priority": obj.spec.priority != KaiQueueSpec().priority,
            "preemptMinRuntime": obj.spec.preempt_min_runtime not in (None, "0s"),
            "reclaimMinRuntime": obj.spec.reclaim_min_runtime not in (None, "0s"),
        }
    if isinstance(obj, NativePodGroup | VolcanoPodGroup | KaiPodGroup) and (
        name := obj.spec.priority_class_name
    ):
        fields["priorityClassName"] = any(pod.spec.priority_class_name != name for pod in members)
    if isinstance(obj, PodGroup | VolcanoPodGroup):
        fields["minResources"] = _exceeds(obj.spec.min_resources, members)
    return [f"spec.{name}" for name, is_set in fields.items() if is_set]


def _exceeds(least: ResourceList, members: Sequence[Pod]) -> bool:
    """Whether a gang that has yet to start wants more room than its pods ask for, as Spark's does."""
    if not (least and members) or any(pod.spec.node_name for pod in members):
        return False
    asked = sum((Counter(pod_requests(pod.spec)) for pod in members), Counter[str]())
    for_quotas = "pods", "count/", "requests.", "limits."  # which Volcano adds
    return any(n > asked[name] for name, n in amounts_of(least).items() if not name.startswith(for_quotas))
