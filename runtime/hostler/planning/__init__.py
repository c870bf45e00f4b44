"""What-if questions, answered by the real engine on a copy or a fork of the cluster."""

from hostler.planning.audit import Audit, audit
from hostler.planning.capacity import Capacity, capacity
from hostler.planning.compare import Comparison, compare
from hostler.planning.consolidate import Consolidation, consolidate
from hostler.planning.defragment import Defragmentation, defragment
from hostler.planning.drain import Drain, drain, drain_each
from hostler.planning.explain import Explanation, explain
from hostler.planning.instance_types import InstanceTypes
from hostler.planning.outage import Outage, outage, outage_each
from hostler.planning.overview import Overview, overview
from hostler.planning.rollout import Rollout, rollout
from hostler.planning.sandbox import Sandbox
from hostler.planning.scale_up import ScaleUp, scale_up
from hostler.planning.simulate import Simulation, simulate
from hostler.planning.upgrade import Upgrade, upgrade

__all__ = [
    "Audit",
    "Capacity",
    "Comparison",
    "Consolidation",
    "Defragmentation",
    "Drain",
    "Explanation",
    "InstanceTypes",
    "Outage",
    "Overview",
    "Rollout",
    "Sandbox",
    "ScaleUp",
    "Simulation",
    "Upgrade",
    "audit",
    "capacity",
    "compare",
    "consolidate",
    "defragment",
    "drain",
    "drain_each",
    "explain",
    "outage",
    "outage_each",
    "overview",
    "rollout",
    "scale_up",
    "simulate",
    "upgrade",
]
