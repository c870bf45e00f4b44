"""How an attempt to schedule a pod ends."""

from time import perf_counter

import msgspec

from hostler.engine.engine import Engine
from hostler.engine.plans import Plan
from hostler.framework.cycle_state import CycleState
from hostler.objects import Object, Pod
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo


class Decision(msgspec.Struct, frozen=True, gc=False):
    """A pod was bound to `node_name`, or stays pending, and then `message` says why.

    A pending pod may have a `nominated_node_name`, and `victims` that are being evicted to make room there.
    Each victim's ``spec.nodeName`` is its own node, which may be another.
    `error` marks a failure of a plugin or of the cluster, `gated` a pod that was not tried at all, and
    `grouped` one that was refused along with its group.
    `sequence` rises in the order in which pods were tried; `algorithm_s` is how long choosing took, and
    `attempt_s` includes binding. A sample of decisions has `timings`: (plugin, method, seconds) for each
    call.
    """

    pod: Pod
    profile: str
    node_name: str = ""
    message: str = ""
    sequence: int = 0
    algorithm_s: float = 0.0
    nominated_node_name: str = ""
    victims: tuple[Pod, ...] = ()
    plugins: frozenset[str] = frozenset()
    error: bool = False
    gated: bool = False
    attempt_s: float = 0.0
    timings: tuple[tuple[str, str, float], ...] = ()
    grouped: bool = False


class Attempt(msgspec.Struct, frozen=True):
    """A pod that has its room in the snapshot and is on its way to being bound."""

    placement: Placement
    engine: Engine
    plan: Plan
    state: CycleState
    algorithm_s: float
    started: float
    premises: tuple[Object, ...]

    def decision(self, failure: str = "", *, error: bool = False) -> Decision:
        placement, node_name = self.placement, "" if failure else self.placement.node_name
        profile = self.engine.profile.name
        return Decision(
            placement.pod.pod,
            profile,
            node_name,
            failure,
            placement.attempt,
            self.algorithm_s,
            error=error,
            attempt_s=perf_counter() - self.started,
            timings=tuple(self.state.timings),
        )


class ReplicaRun(msgspec.Struct, frozen=True):
    """Attempts that follow each other with one plan, namespace and priority, as those of replicas do.

    The modeler and the binder handle it as one record. Only the bindings themselves go out one by one.
    """

    plan: Plan
    namespace: str
    priority: int
    attempts: list[Attempt]

    def takes(self, attempt: Attempt) -> bool:
        template = attempt.placement.pod.template
        return (
            attempt.plan is self.plan
            and template.namespace == self.namespace
            and template.priority == self.priority
        )

    @classmethod
    def of(cls, attempt: Attempt) -> "ReplicaRun":
        template = attempt.placement.pod.template
        return cls(attempt.plan, template.namespace, template.priority, [attempt])


class Rejection(msgspec.Struct, frozen=True):
    """A pod that got no room. If it was `nominated_anew`, its `victims` are still to be evicted, and those
    in one of its `units` all or none.

    It `is_in_doubt` if a plugin's error ruled out nodes, so that it may fit though nothing changes.
    """

    pod: PodInfo
    decision: Decision
    victims: tuple[PodInfo, ...] = ()
    nominated_anew: bool = False
    is_in_doubt: bool = False
    units: tuple[tuple[PodInfo, ...], ...] = ()
