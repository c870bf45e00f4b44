"""Which nodes should be added for the pending pods?"""

from hostler.planning.scale_up.planner import ScaleUp, scale_up

__all__ = ["ScaleUp", "scale_up"]
