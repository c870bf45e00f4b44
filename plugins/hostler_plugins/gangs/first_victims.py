"""Victims that no single member would choose, but that may be the cheapest for all of them."""

from collections.abc import Iterator

import numpy as np

from hostler import PodInfo

from .arrangement import Arranger, mask_of
from .declarations import gang_of
from .layouts import Layout


def promising_victims(arranger: Arranger, layout: Layout, needed: int) -> Iterator[list[PodInfo]]:
    """A gang's members in the layout, one member that its gang might spare, or a pod that makes much room.

    Those of the lowest priority come first, and then those with the fewest pods for what is lacking.
    """
    shape = max(arranger.shapes, key=lambda each: len(each.pods))
    if not (resource := shape.main_resource):
        return
    mask, ask = mask_of(layout, shape), shape.asks[resource]
    rows = np.flatnonzero(shape.limit if mask is None else shape.limit * mask)
    gangs: dict[str, list[PodInfo]] = {}
    offers: list[tuple[list[PodInfo], float]] = []  # with the number of members that they make room for
    for node in arranger.snapshot.nodes.take(rows):
        left_over = node.free(resource) % ask
        for pod in node.pods:
            if held := pod.template.requests.get(resource):
                if gang := gang_of(pod.template):
                    gangs.setdefault(gang, []).append(pod)
                if (gain := (left_over + held) // ask) > (0 if gang else 1):
                    offers.append(([pod], gain))
    for pods in gangs.values():
        if pods[1:]:
            offers.append((pods, sum(pod.template.requests[resource] for pod in pods) / ask))
    lacking = max(needed - int(arranger.slots(layout, shape).sum()), 1)
    offers.sort(key=lambda each: (each[0][0].priority, len(each[0]) / min(each[1], lacking), -each[1]))
    yield from (pods for pods, _ in offers)
