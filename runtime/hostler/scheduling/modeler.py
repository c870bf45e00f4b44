"""Which pods are on nodes, while the cluster's answer still lags behind our own decisions.

A pod is *scheduled* when the cluster says so, and *assumed* from our decision until then. An assumption ends
when its pod shows up as scheduled, is deleted, or is forgotten. Time alone never ends one, because a slow
watch would then overcommit nodes: one that is `due` must be checked against the cluster first.
"""

import builtins
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import count

from msgspec.structs import replace
from sortedcontainers import SortedDict

from hostler.objects import Pod, Selector
from hostler.scheduling.updates import Gone, Released, Update
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo


class _Timer(dict[str, Placement]):
    """One record for the assumptions that are due together, as those of a batch are."""

    due_at: float


class Modeler:
    """Which pods are on nodes: those that the cluster shows there, and those that are assumed to be.

    A scheduler's own (see `Scheduler.with_modeler`) holds room for each assumption, and checks it against the
    cluster after ``Settings.assumption_s``. A ``Modeler()`` that you make has no cluster, and so no timer.
    """

    def __init__(self, assumption_s: float = 30.0, on_update: Callable[[Update], None] | None = None) -> None:
        """`on_update` hears of each change that the snapshot must follow."""
        self.assumption_s, self._tell = assumption_s, on_update or (lambda update: None)
        self._scheduled: dict[str, PodInfo] = {}
        self._assumed: dict[str, Placement] = {}
        self._timer_of: dict[str, _Timer] = {}  # none while a binding, or a check, is in flight
        self._timers: SortedDict[float, _Timer] = SortedDict()
        self._attempts = count(-1, -1)  # for `assume`, apart from the cycle's numbers
        self.clock: Callable[[], float] = time.monotonic
        """Gives the time where a call does not."""

    def assume(self, pod: Pod, now: float | None = None) -> None:
        """Record a pod as placed on its ``spec.nodeName``, unless it is known to be scheduled."""
        if not pod.spec.node_name:
            raise ValueError(f"cannot assume pod {pod.key}: it has no spec.nodeName")
        placement = Placement(PodInfo(pod), pod.spec.node_name, next(self._attempts))
        if not self.track([placement]):
            self.check_at([placement], (self.clock() if now is None else now) + self.assumption_s)
            self._tell(placement)

    def forget(self, pod: Pod) -> None:
        """Drop the assumption and release its room. An unknown pod is no error."""
        if placement := self._assumed.get(pod.metadata.uid or pod.key):
            self.release(placement)

    def forget_by_key(self, key: str) -> None:
        """`forget`, by ``namespace/name``."""
        for placement in [each for each in self._assumed.values() if each.pod.key == key]:
            self.release(placement)

    def list(self, selector: Selector | Mapping[str, str] | str = "") -> list[Pod]:
        """The scheduled and the assumed pods whose labels match, each once and with its node's name."""
        if not isinstance(selector, Selector):
            selector = Selector.parse(selector) if isinstance(selector, str) else Selector.of(selector)
        pods = {info.key: info.pod for info in self._scheduled.values()}
        for placement in self._assumed.values():
            pod, node_name = placement.pod.pod, placement.node_name
            pods[pod.key] = replace(pod, spec=replace(pod.spec, node_name=node_name))
        return [pod for pod in pods.values() if selector.matches(pod.metadata.labels)]

    def observe(self, pod: Pod) -> None:
        """The cluster shows this pod. If it is still pending, that changes nothing."""
        if pod.finished:
            self._drop(Gone(pod.metadata.uid or pod.key, pod))
        elif pod.spec.node_name:
            uid = pod.metadata.uid or pod.key
            before = self._end(uid) or self._scheduled.get(uid)
            info = self._scheduled[uid] = before.updated(pod) if before else PodInfo(pod)
            self._tell(Placement(info, pod.spec.node_name))

    def delete(self, pod: Pod) -> None:
        """The cluster no longer has this pod."""
        self._drop(Gone(pod.metadata.uid or pod.key))

    def _drop(self, gone: Gone) -> None:
        self._end(gone.uid)
        self._scheduled.pop(gone.uid, None)
        self._tell(gone)

    def track(self, placements: Iterable[Placement]) -> set[str]:
        """Assume placements that the snapshot has already, with their bindings in flight.

        Returns the UIDs of the pods that have been scheduled in the meantime, which are not assumed.
        """
        assumed = {each.pod.uid: each for each in placements}
        for uid in (late := assumed.keys() & self._scheduled.keys()):
            del assumed[uid]
        for uid in assumed.keys() & self._timer_of.keys():
            self._stop_timer(uid)
        self._assumed |= assumed
        return late

    def assumes(self, placement: Placement) -> bool:
        """Whether this very placement is still assumed."""
        return self._assumed.get(placement.pod.uid) is placement

    def node_of(self, uid: str) -> str:
        """The node that the cluster has this pod on, or "" if it has shown none."""
        known = self._scheduled.get(uid)
        return known.spec.node_name if known else ""

    def check_at(self, placements: Iterable[Placement], due_at: float) -> None:
        """Nothing is in flight for these any more. Those that are still assumed then are due."""
        assumed = {each.pod.uid: each for each in placements if self._assumed.get(each.pod.uid) is each}
        for uid in assumed.keys() & self._timer_of.keys():
            self._stop_timer(uid)
        if assumed:
            timer = self._timers.setdefault(due_at, _Timer())
            timer.due_at = due_at
            timer.update(assumed)
            self._timer_of.update(dict.fromkeys(assumed, timer))

    def release(self, placement: Placement) -> None:
        """The binding is known not to have happened. A placement that is no longer assumed is left alone."""
        if self.assumes(placement):
            self._end(placement.pod.uid)
            self._tell(Released(placement.pod.uid, placement.attempt))

    def next_timer(self) -> float | None:
        return self._timers.peekitem(0)[0] if self._timers else None

    def due(self, now: float) -> builtins.list[Placement]:
        """The assumptions to check now. Each keeps its room, and is not due again until `check_at`."""
        found = []
        while (due_at := self.next_timer()) is not None and due_at <= now:
            for uid, placement in self._timers.pop(due_at).items():
                del self._timer_of[uid]
                found.append(placement)
        return found

    @property
    def assumed_count(self) -> int:
        return len(self._assumed)

    def _end(self, uid: str) -> PodInfo | None:
        placement = self._assumed.pop(uid, None)
        if placement is None:
            return None
        if uid in self._timer_of:
            self._stop_timer(uid)
        return placement.pod

    def _stop_timer(self, uid: str) -> None:
        timer = self._timer_of.pop(uid)
        del timer[uid]
        if not timer:
            del self._timers[timer.due_at]
