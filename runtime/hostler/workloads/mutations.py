"""What admission webhooks will do to a new pod, as far as a stored pod of the same template shows it.

That is injected containers and node selectors. Larger requests count for a DaemonSet's pod, as they do in
Karpenter, and for one that the VerticalPodAutoscaler has marked. Any other pod may have been resized in
place, which its replacement will not be.
"""

from collections.abc import Collection, Iterable
from itertools import chain, islice

from msgspec.structs import replace

from hostler.objects import Container, Pod, Resources
from hostler.workloads.pods import revision_label

_VPA_MARK = "vpaUpdates"
_LOOKS = 16


def sample_of(ended: Iterable[Pod], active: Iterable[Pod], revisions: Collection[str] = ()) -> Pod | None:
    """One of the first few pods, the one that is being replaced if possible. `revisions` narrow it."""
    pods = islice(chain(ended, active), _LOOKS)
    return next((pod for pod in pods if not revisions or revision_label(pod) in revisions), None)


def mutated(pod: Pod, like: Pod | None) -> Pod:
    if like is None:
        return pod
    spec, stored, owner = pod.spec, like.spec, like.metadata.controller
    is_resized = _VPA_MARK in like.metadata.annotations or (owner is not None and owner.kind == "DaemonSet")
    containers = _merged(spec.containers, stored.containers, is_resized)
    init_containers = _merged(spec.init_containers, stored.init_containers, is_resized)
    selector = stored.node_selector | spec.node_selector
    if (containers, init_containers, selector) == (spec.containers, spec.init_containers, spec.node_selector):
        return pod
    spec = replace(spec, containers=containers, init_containers=init_containers, node_selector=selector)
    mark = {key: value for key, value in like.metadata.annotations.items() if key == _VPA_MARK}
    return Pod(replace(pod.metadata, annotations=pod.metadata.annotations | mark), spec)


def _merged(
    own: tuple[Container, ...], stored: tuple[Container, ...], is_resized: bool
) -> tuple[Container, ...]:
    if len(stored) <= len(own) and not is_resized:
        return own
    others = {container.name: container for container in stored}
    pairs = [(container, others.pop(container.name, container)) for container in own]
    injected = others.values() if len(stored) > len(own) else ()
    return *(_enlarged(*pair) if is_resized else pair[0] for pair in pairs), *injected


def _enlarged(container: Container, stored: Container) -> Container:
    asked = container.resources.limits | container.resources.requests
    larger = {
        name: amount
        for name, amount in stored.resources.requests.items()
        if amount > asked.get(name, amount) or name not in asked
    }
    if not larger:
        return container
    limits = {name: amount for name, amount in container.resources.limits.items() if name not in larger}
    limits |= {name: amount for name, amount in stored.resources.limits.items() if name in larger}
    return replace(container, resources=Resources(container.resources.requests | larger, limits))
