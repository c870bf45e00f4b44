"""A bounded search for unlike members, where no order places them by the profile's scores.

It goes depth first, hardest member first and tightest node first, and takes a placement back as soon as the
rest plainly cannot fit. Every step is a real one, so all filters have their say.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from hostler import Ints, PodInfo

from .arrangement import Arrangement, Arranger
from .layouts import Layout
from .room import Shape

_SPARE_STEPS = 400
_LEFT_OUT = -1


class Packing:
    """`target` members must fit, so the others may be left out."""

    def __init__(self, arranger: Arranger, layout: Layout, target: int) -> None:
        self._arranger, self._layout, self._target = arranger, layout, target
        self._members, shapes = arranger.hardest_first(layout), arranger.shapes
        slots = {shape: arranger.slots(layout, shape) for shape in shapes}
        self._rows = np.flatnonzero(sum(slots.values()))  # all arrays here are over these nodes
        self._limits = {shape: slots[shape][self._rows] for shape in shapes}
        self._free = {name: free[self._rows] for name, free in arranger.room.free.items()}
        self._waiting = Counter(shape for _, shape in self._members)
        self._chosen: list[int] = []
        self._seen: set[object] = set()  # like members make the same state in any order
        self._tells_nodes_apart = any(_has_rules_about_pods(shape.pods[0]) for shape in shapes)

    async def search(self) -> Arrangement | None:
        arranger, members, chosen = self._arranger, self._members, self._chosen
        arranger.start()
        seen, options = self._seen, [self._options()]
        for _ in range(2 * len(members) + _SPARE_STEPS):
            while options and (at := next(options[-1], None)) is None:
                options.pop()
                self._take_back()
            if not options or at is None:
                return None
            pod, shape = members[len(chosen)]
            state = frozenset(Counter(zip([*chosen, at], (s for _, s in members), strict=False)).items())
            if state in seen or (at != _LEFT_OUT and not await arranger.place_at(pod, int(self._rows[at]))):
                continue
            seen.add(state)
            chosen.append(at)
            self._count(shape, at, 1)
            if len(chosen) - chosen.count(_LEFT_OUT) == self._target:
                places = zip(members, chosen, strict=False)
                rows = {pod: int(self._rows[at]) for (pod, _), at in places if at != _LEFT_OUT}
                return await arranger.go_on(self._layout, members, rows, 0)
            options.append(self._options())
        return None

    def _take_back(self) -> None:
        if self._chosen:
            at = self._chosen.pop()
            self._count(self._members[len(self._chosen)][1], at, -1)
            if at != _LEFT_OUT:
                self._arranger.trial.undo()

    def _count(self, shape: Shape, at: int, sign: int) -> None:
        self._waiting[shape] -= sign
        if at != _LEFT_OUT:
            self._limits[shape][at] -= sign
            for name, amount in shape.asks.items():
                self._free[name][at] -= sign * amount

    def _options(self) -> Iterator[int]:
        """Where the next member might go. Of nodes that look the same, one that takes it stands for all."""
        slots = {shape: self._slots(shape) for shape, count in self._waiting.items() if count}
        placed = len(self._chosen) - self._chosen.count(_LEFT_OUT)
        if placed + sum(min(self._waiting[s], int(each.sum())) for s, each in slots.items()) < self._target:
            return
        if placed + self._waiting.total() == self._target and self._wastes_too_much(slots):
            return
        shape = self._members[len(self._chosen)][1]
        fitting, taken = np.flatnonzero(slots[shape]), set[tuple[int, ...]]()
        if shape.main_resource:
            fitting = fitting[np.argsort(self._free[shape.main_resource][fitting], kind="stable")]
        for at in fitting.tolist():
            looks = tuple(each[at] for each in (*self._free.values(), *slots.values()))
            if self._tells_nodes_apart or looks not in taken:
                before = len(self._seen)
                yield at
                if len(self._seen) > before:
                    taken.add(looks)
        if placed + self._waiting.total() > self._target:
            yield _LEFT_OUT

    def _wastes_too_much(self, slots: dict[Shape, Ints]) -> bool:
        """Whether the waiting members ask for more than is free on the nodes that could still take one."""
        usable = np.flatnonzero(sum(slots.values()))
        return any(
            sum(shape.asks.get(name, 0) * self._waiting[shape] for shape in slots)
            > sum(free[usable].tolist())
            for name, free in self._free.items()
        )

    def _slots(self, shape: Shape) -> Ints:
        slots = self._limits[shape]
        for name, amount in shape.asks.items():
            slots = np.minimum(slots, self._free[name] // amount)
        return slots.copy()


def _has_rules_about_pods(pod: PodInfo) -> bool:
    affinity, spec = pod.spec.affinity, pod.spec
    near = affinity.pod_affinity.required or affinity.pod_anti_affinity.required
    return bool(near or spec.topology_spread_constraints or spec.resource_claims or pod.template.host_ports)
