"""Which event a pod, or a change to it, amounts to.

An event follows from what is written on the pod, so a listing says the same after a restart and on another
replica. Deleting a node is no event until a controller has marked its pods.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hostler.cluster.follow import Transition
from hostler.controllers.nodes import NODE_DELETED, NODE_TAINTED, UNREACHABLE_MESSAGE
from hostler.objects import AllocatedDevice, Condition, Node, Object, Pod, ResourceClaim
from hostler.service.events import PodBound, PodEvent, PodEvicted, PodFinished, PodLost, PodUnschedulable

_NO_CAUSE = Condition("DisruptionTarget", "True", "Deleted")


@dataclass(frozen=True)
class PodStates:
    """`nodes` and `claims` are live views, by key. Events have no cursor yet."""

    nodes: Mapping[str, Node]
    claims: Mapping[str, ResourceClaim]
    is_ours: Callable[[Pod], bool]

    def copy(self) -> "PodStates":
        """One that later changes do not reach."""
        return replace(self, nodes=dict(self.nodes), claims=dict(self.claims))

    def changes(self, transitions: Sequence[Transition[Object]]) -> Iterator[PodEvent]:
        for old, new in transitions:
            pod, is_deleted = new or old, new is None
            if type(pod) is Pod:
                is_news = type(old) is not Pod or _stage(old) != _stage(pod, is_deleted=is_deleted)
                if is_news and (event := self.latest(pod, is_deleted=is_deleted)):
                    yield event

    def latest(self, pod: Pod, *, is_deleted: bool = False) -> PodEvent | None:
        if not self.is_ours(pod):
            return None
        node_name, is_stopping = pod.spec.node_name, is_deleted or pod.metadata.deletion_timestamp
        if pod.finished:
            # kube-controller-manager fails the pods of a deleted node before it deletes them.
            if pod.status.phase == "Failed" and not is_stopping and _cause(pod).reason == NODE_DELETED:
                return PodLost(pod, "", node_name)
            return PodFinished(pod, "", node_name, pod.status.phase == "Succeeded")
        if not node_name:
            refusal = _refusal(pod)
            return PodUnschedulable(pod, "", refusal.reason, refusal.message) if refusal else None
        if not is_stopping:
            return PodBound(pod, "", node_name, self._devices(pod))
        if self._is_lost(node_name, cause := _cause(pod)):
            return PodLost(pod, "", node_name)
        return PodEvicted(pod, "", node_name, cause.reason, cause.message)

    def _devices(self, pod: Pod) -> tuple[AllocatedDevice, ...]:
        if not pod.spec.resource_claims:
            return ()
        claims = [self.claims.get(pod.sibling_key(name)) for name in pod.claim_names()]
        is_current = all(claim and _is_reserved(claim, pod) for claim in claims)
        return devices_of(pod, filter(None, claims)) if is_current else ()

    def _is_lost(self, node_name: str, cause: Condition) -> bool:
        if cause.reason != NODE_TAINTED:
            return cause.reason == NODE_DELETED
        node = self.nodes.get(node_name)  # kube-controller-manager does not say which taint it was.
        return cause.message == UNREACHABLE_MESSAGE or node is None or node.is_unreachable


def devices_of(pod: Pod, claims: Iterable[ResourceClaim]) -> tuple[AllocatedDevice, ...]:
    allocations = (claim.status.allocation for claim in claims if _is_reserved(claim, pod))
    return tuple(device for each in allocations if each for device in each.devices.results)


def _is_reserved(claim: ResourceClaim, pod: Pod) -> bool:
    return any(consumer.uid == pod.metadata.uid for consumer in claim.status.reserved_for)


def _stage(pod: Pod, *, is_deleted: bool = False) -> tuple[str, str | None]:
    """A change is an event only if it changes this."""
    if pod.finished:
        return "finished", None
    if not pod.spec.node_name:
        return "pending", refusal.message if (refusal := _refusal(pod)) else None
    return "stopping" if is_deleted or pod.metadata.deletion_timestamp else "bound", None


def _cause(pod: Pod) -> Condition:
    condition = pod.status.condition("DisruptionTarget")
    return condition if condition and condition.status == "True" else _NO_CAUSE


def _refusal(pod: Pod) -> Condition | None:
    condition = pod.status.condition("PodScheduled")
    return condition if condition and condition.status == "False" else None
