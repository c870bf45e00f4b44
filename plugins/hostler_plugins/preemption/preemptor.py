"""One search for victims: who it is for, and by which rules."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from hostler import CycleState, Handle, PodInfo
from hostler_plugins.preemption.policy import Policy
from hostler_plugins.preemption.units import Units


@dataclass
class Preemptor:
    """It `frees_devices` if victims' claims count as released. `reasons` counts why nodes will not do."""

    handle: Handle
    pod: PodInfo
    state: CycleState
    policy: Policy
    frees_devices: bool
    reasons: Counter[str] = field(default_factory=Counter)

    @cached_property
    def units(self) -> Units:
        return Units(self.handle, self.pod, self.policy)
