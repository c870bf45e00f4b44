"""Keeps a pod out of the queue until its ``spec.schedulingGates`` are removed."""

from hostler import Plugin, PodInfo, Status


class SchedulingGates(Plugin):
    wakes_on = ()

    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        if gates := pod.template.spec.scheduling_gates:
            names = " ".join(gate.name for gate in gates)
            return Status.unresolvable(f"waiting for scheduling gates: [{names}]")
        return None
