"""Places a gang of pods all at once or not at all."""

from .declarations import MIN_MEMBER, NAME, POD_GROUP_LABEL, TOPOLOGY_KEY, gang_of
from .members import Members
from .plugin import Gangs

__all__ = ["MIN_MEMBER", "NAME", "POD_GROUP_LABEL", "TOPOLOGY_KEY", "Gangs", "Members", "gang_of"]
