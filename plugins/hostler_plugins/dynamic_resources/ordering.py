"""The extension point ``order_devices``: other plugins' say in which of a node's devices a pod gets."""

from collections.abc import Sequence
from typing import Any

from hostler import NodeView, PodInfo
from hostler_plugins.dynamic_resources.allocation import NodeDevices
from hostler_plugins.dynamic_resources.search import Pick


def advised_order(
    advisers: Sequence[Any], pod: PodInfo, node: NodeView, devices: NodeDevices, picks: list[Pick]
) -> list[Pick]:
    """The profile's first plugin has the last word. What one leaves out goes to the end."""
    for adviser in reversed(advisers) if len(picks) > 1 else ():
        candidates = [devices.candidate(pick) for pick in picks]
        rest = {id(candidate): pick for candidate, pick in zip(candidates, picks, strict=True)}
        advice = adviser.order_devices(pod, node, picks[0].option.request, list(candidates))
        try:
            picks = [*[rest.pop(id(candidate)) for candidate in advice], *rest.values()]
        except (KeyError, TypeError):
            name = type(adviser).__name__
            raise TypeError(f"{name}.order_devices must return its candidates, each at most once") from None
    return picks
