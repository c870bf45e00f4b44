"""Which fewest moves let the pending pods and gangs start?

`search` proposes moves on the snapshot alone. `steps` turns them into cordons and evictions, and carries
those out in the world. `planner` decides which of the waiting pods to serve.
"""

from hostler.planning.defragment.planner import Defragmentation, defragment

__all__ = ["Defragmentation", "defragment"]
