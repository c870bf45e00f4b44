"""Unschedulable pods, filed under the plugins that rejected them.

An event costs nothing unless such a plugin cares about it, and then one hint for each template, not each pod.
"""

from collections.abc import Iterator, Sequence

from hostler.framework.events import Change
from hostler.framework.plugin import Plugin
from hostler.scheduling.rules import QueueRules
from hostler.snapshot.pod_info import PodInfo, PodTemplate


class Parking:
    def __init__(self) -> None:
        self._filed: dict[Plugin | None, dict[PodTemplate, dict[str, None]]] = {}
        self._places: dict[str, tuple[PodTemplate, Sequence[Plugin | None]]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def add(self, pod: PodInfo, wakers: Sequence[Plugin | None]) -> None:
        self._places[pod.uid] = pod.template, wakers
        for waker in wakers:
            self._filed.setdefault(waker, {}).setdefault(pod.template, {})[pod.uid] = None

    def remove(self, uid: str) -> None:
        template, wakers = self._places.pop(uid)
        for waker in wakers:
            by_template = self._filed[waker]
            del by_template[template][uid]
            if not by_template[template]:
                del by_template[template]
            if not by_template:
                del self._filed[waker]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def helped_by(self, changes: Sequence[Change]) -> dict[str, Change]:
        """The UIDs of the pods that are worth another try, and why. They stay parked until removed."""
        helped: dict[str, Change] = {}
        for waker, by_template in self._filed.items():
            if relevant := [change for change in changes if QueueRules.concerns(waker, change)]:
                for template, uids in by_template.items():
                    if cause := next((c for c in relevant if QueueRules.helps(waker, template, c)), None):
                        helped.update(dict.fromkeys(uids, cause))
        return helped
