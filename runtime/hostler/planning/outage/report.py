"""What an outage comes to."""

import msgspec

from hostler.planning.simulate import Preempted


class AffectedWorkload(msgspec.Struct, frozen=True, gc=False):
    """Its ready pods: those that it `had`, those `surviving` just after the loss, and those `ready` once all
    has settled. If it ends with fewer than it had, `reason` says why."""

    kind: str
    name: str
    wanted: int
    had: int
    surviving: int
    ready: int
    reason: str = ""

    @property
    def missing(self) -> int:
        return max(0, self.had - self.ready)


class Outage(msgspec.Struct, frozen=True):
    """`workloads` are those that lose a pod, worst first. That includes pods that a replacement preempts.

    `last_eviction_s` is about how long after the outage the last pod is evicted, if any is. The outage is
    repeated with different tie-breaks and timing. `shortfall_varies` means that those runs left different
    pods missing, and each workload then shows its worst run. If `depends_on_tie` is also true, every workload
    recovered in at least one run.
    """

    nodes: list[str]
    workloads: list[AffectedWorkload]
    preempted: list[Preempted] = []
    last_eviction_s: float | None = None
    depends_on_tie: bool = False
    warnings: list[str] = []
    shortfall_varies: bool = False

    @property
    def recovers(self) -> bool:
        """Whether every workload returns to the ready pods that it had."""
        return not any(each.missing for each in self.workloads)


def harm(workloads: list[AffectedWorkload]) -> tuple[int, int, int, int]:
    """Workloads that stay down, pods that stay missing, workloads that are down at first, and pods lost."""
    running = [each for each in workloads if each.had]
    return (
        sum(not each.ready for each in running),
        sum(each.missing for each in running),
        sum(not each.surviving for each in running),
        sum(each.had - each.surviving for each in running),
    )


def worst_first(workloads: list[AffectedWorkload]) -> list[AffectedWorkload]:
    return sorted(
        workloads,
        key=lambda each: (
            not (each.had and not each.ready),
            -each.missing,
            not (each.had and not each.surviving),
            each.name,
            each.kind,
        ),
    )
