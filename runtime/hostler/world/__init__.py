"""An embedded cluster with its scheduler and controllers, which move only when told to."""

from hostler.world.world import World

__all__ = ["World"]
