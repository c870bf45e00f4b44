"""Fields of the gang and queue objects that constrain scheduling, and that no built-in plugin follows."""

from collections.abc import Sequence

from hostler.objects.kueue import ClusterQueue, FlavorFungibility
from hostler.objects.meta import Object
from hostler.objects.pod import Pod
from hostler.objects.pod_groups import KaiPodGroup, NativePodGroup, VolcanoPodGroup
from hostler.objects.queues import KaiQueue, KaiQueueSpec, VolcanoQueue

KINDS_WITH_UNFOLLOWED = frozenset(
    (NativePodGroup, VolcanoPodGroup, KaiPodGroup, ClusterQueue, VolcanoQueue, KaiQueue)
)


def unfollowed_fields(obj: Object, members: Sequence[Pod] = ()) -> list[str]:
    """The paths of those that are set. Whether some of a gang's matter depends on its `members`."""
    fields: dict[str, object] = {}
    if isinstance(obj, NativePodGroup):
        fields = {
            "resourceClaims": obj.spec.resource_claims,
            "parentCompositePodGroupName": obj.spec.parent_composite_pod_group_name,
        }
    elif isinstance(obj, VolcanoPodGroup):
        tasks, minimum = obj.spec.min_task_member, obj.spec.min_member
        fields = {
            # Volcano itself ignores minimums of tasks that add up to more than the gang's.
            "minTaskMember": 0 < sum(tasks.values()) <= minimum < len(members)
            and minimum not in tasks.values(),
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
    return [f"spec.{name}" for name, is_set in fields.items() if is_set]
