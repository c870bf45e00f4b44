"""What-if questions, answered by the real engine on a copy or a fork of the cluster."""

from hostler.planning.capacity import Capacity, capacity
from hostler.planning.compare import Comparison, compare
from hostler.planning.consolidate import Consolidation, consolidate
from hostler.planning.drain import Drain, drain, drain_each
from hostler.planning.explain import Explanation, explain
from hostler.planning.sandbox import Sandbox
from hostler.planning.scale_up import ScaleUp, scale_up
from hostler.planning.simulate import Simulation, simulate

__all__ = [
    "Capacity",
    "Comparison",
    "Consolidation",
    "Drain",
    "Explanation",
    "Sandbox",
    "ScaleUp",
    "Simulation",
    "capacity",
    "compare",
    "consolidate",
    "drain",
    "drain_each",
    "explain",
    "scale_up",
    "simulate",
]
