"""The checker's rule for gangs that preemption has touched."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from hostler.objects import Pod
from hostler.testing.simulation.history import History, Horizon
from hostler.testing.simulation.rules import is_running
from hostler.testing.simulation.scenario import GANG, GANG_SIZE


class GangEvictions:
    """A gang may be short for other reasons: members go unseen, or never get the node that they were given.

    So it counts the members that were ever given one and not evicted, unless their end was known when the
    last victim was chosen.
    """

    def __init__(self, history: History, note: Callable[[str, str], None]) -> None:
        self._history, self._note = history, note
        self._evicted: defaultdict[str, set[str]] = defaultdict(set)
        self._chosen_by: dict[str, Horizon] = {}

    def evicted(self, victim: Pod, chosen_by: Horizon) -> None:
        if (gang := victim.metadata.annotations.get(GANG)) and not victim.metadata.deletion_timestamp:
            if gang not in self._evicted:
                self._note("evicted from a gang", gang)
            self._evicted[gang].add(victim.metadata.uid)
            self._chosen_by[gang] = chosen_by

    def left_short(
        self, pods: Sequence[Pod], given_nodes: Collection[str], bound_by_others: Collection[str]
    ) -> Iterator[str]:
        """At rest. The collections are of UIDs."""
        staying = [pod for pod in pods if is_running(pod) and not pod.metadata.deletion_timestamp]
        for gang, evicted in self._evicted.items():
            left = [pod for pod in staying if pod.metadata.annotations.get(GANG) == gang]
            if any(pod.metadata.uid not in bound_by_others for pod in left):
                count = sum(uid not in evicted and self._counts(uid, gang) for uid in given_nodes)
                if count < (minimum := int(left[0].metadata.annotations[GANG_SIZE])):
                    yield f"a preemption has left {gang} with {count} of the {minimum} pods that it needs"

    def _counts(self, uid: str, gang: str) -> bool:
        return self._history.pods[uid][0].object.metadata.annotations.get(GANG) == gang and not any(
            event.deleted or event.object.metadata.deletion_timestamp or event.object.status.phase == "Failed"
            for event in self._history.told_of(uid, self._chosen_by[gang])
        )
