"""Which event a change to a pod or a node amounts to."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from hostler.actors.inspection import Inspection
from hostler.cluster.follow import Transition
from hostler.objects import AllocatedDevice, Node, Object, Pod, ResourceClaim
from hostler.service.events import PodBound, PodEvent, PodEvicted, PodFinished, PodLost, PodUnschedulable


class PodStates:
    """A bound pod is evicted or lost at most once: that takes it out of `_running`. Events have no cursor
    yet."""

    def __init__(self, inspection: Inspection, is_ours: Callable[[Pod], bool]) -> None:
        self._inspection, self._is_ours = inspection, is_ours
        self._pods, self._nodes = inspection.known(Pod), inspection.known(Node)
        self._running: dict[str, dict[str, Pod]] = {}  # by the node's name and the pod's key
        for pod in filter(is_ours, self._pods.values()):
            if pod.spec.node_name in self._nodes and not (pod.finished or pod.metadata.deletion_timestamp):
                self._running.setdefault(pod.spec.node_name, {})[pod.key] = pod

    def current(self) -> list[PodEvent]:
        return [event for pod in filter(self._is_ours, self._pods.values()) if (event := self._state(pod))]

    def _state(self, pod: Pod) -> PodEvent | None:
        if pod.finished:
            return _finished(pod)
        if not (node_name := pod.spec.node_name):
            return _unschedulable(pod)
        if pod.key in self._running.get(node_name, ()):
            return self._bound(pod)
        return self._ended(pod) if pod.metadata.deletion_timestamp else PodLost(pod, "", node_name)

    def changes(self, transitions: Sequence[Transition[Object]]) -> Iterator[PodEvent]:
        for old, new in transitions:
            obj = new or old
            if type(obj) is Pod:
                if self._is_ours(obj) and (event := self._change(old, obj, is_deleted=new is None)):  # type: ignore[arg-type]
                    yield event
            elif type(obj) is Node and new is None:
                yield from (PodLost(pod, "", obj.name) for pod in self._running.pop(obj.name, {}).values())

    def _change(self, old: Pod | None, pod: Pod, *, is_deleted: bool) -> PodEvent | None:
        node_name = pod.spec.node_name
        if pod.finished:
            self._stop(pod)
            return None if old and old.finished else _finished(pod)
        if not node_name:
            event, before = _unschedulable(pod), old and _unschedulable(old)
            return None if event and before and event.message == before.message else event
        is_new = not (old and old.spec.node_name)
        if is_deleted or pod.metadata.deletion_timestamp:
            return self._ended(pod) if self._stop(pod) or is_new else None
        if is_new or pod.key in self._running.get(node_name, ()):
            self._running.setdefault(node_name, {})[pod.key] = pod
        return self._bound(pod) if is_new else None

    def _stop(self, pod: Pod) -> bool:
        """Returns whether it was running."""
        neighbours = self._running.get(pod.spec.node_name, {})
        was_running = neighbours.pop(pod.key, None) is not None
        if was_running and not neighbours:
            del self._running[pod.spec.node_name]
        return was_running

    def _bound(self, pod: Pod) -> PodBound:
        if not pod.spec.resource_claims:
            return PodBound(pod, "", pod.spec.node_name)
        known = self._inspection.known(ResourceClaim)
        claims = [known.get(pod.sibling_key(name)) for name in pod.claim_names()]
        is_current = all(claim and _is_reserved(claim, pod) for claim in claims)
        return PodBound(
            pod, "", pod.spec.node_name, devices_of(pod, filter(None, claims)) if is_current else ()
        )

    def _ended(self, pod: Pod) -> PodEvent:
        node_name, cause = pod.spec.node_name, pod.status.condition("DisruptionTarget")
        if (node := self._nodes.get(node_name)) is None or node.is_unreachable:
            return PodLost(pod, "", node_name)
        if cause is None or cause.status != "True":
            return PodEvicted(pod, "", node_name, "Deleted")
        return PodEvicted(pod, "", node_name, cause.reason, cause.message)


def devices_of(pod: Pod, claims: Iterable[ResourceClaim]) -> tuple[AllocatedDevice, ...]:
    allocations = (claim.status.allocation for claim in claims if _is_reserved(claim, pod))
    return tuple(device for each in allocations if each for device in each.devices.results)


def _is_reserved(claim: ResourceClaim, pod: Pod) -> bool:
    return any(consumer.uid == pod.metadata.uid for consumer in claim.status.reserved_for)


def _finished(pod: Pod) -> PodFinished:
    return PodFinished(pod, "", pod.spec.node_name, pod.status.phase == "Succeeded")


def _unschedulable(pod: Pod) -> PodUnschedulable | None:
    condition = pod.status.condition("PodScheduled")
    if condition is None or condition.status != "False":
        return None
    return PodUnschedulable(pod, "", condition.reason, condition.message)
