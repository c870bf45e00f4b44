"""Which set has a pod, and which of its replicas the pod is."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from hostler.objects import Pod, Selector, StatefulSet

_ORDINAL = re.compile("0|[1-9][0-9]{0,9}")


def owning(sets: Iterable[StatefulSet]) -> Callable[[Pod], list[str]]:
    """A function from a pod to the key of its set, in a list that is empty if it has none.

    Of the sets that select a pod, the oldest has it, and the name breaks a tie. A pod that names its
    controller is open to no other.
    """
    by_namespace = defaultdict(list)
    for each in sorted(sets, key=lambda each: (each.metadata.creation_timestamp, each.name)):
        by_namespace[each.sibling_key("")].append((each.key, each.name, Selector.of(each.spec.selector)))

    def owners_of(pod: Pod) -> list[str]:
        owner = pod.metadata.controller
        if owner is None or owner.kind == "StatefulSet":
            for key, name, selector in by_namespace.get(pod.sibling_key(""), ()):
                if (owner is None or owner.name == name) and selector.matches(pod.metadata.labels):
                    return [key]
        return []

    return owners_of


def by_ordinal(stateful_set: StatefulSet, pods: Iterable[Pod]) -> dict[int, Pod]:
    """The pods that have a replica's name, lowest first."""
    found = {}
    for pod in pods:
        stem, _, end = pod.name.rpartition("-")
        if stem == stateful_set.name and _ORDINAL.fullmatch(end):
            found[int(end)] = pod
    return dict(sorted(found.items()))
