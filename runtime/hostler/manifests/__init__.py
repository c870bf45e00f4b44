"""Files to objects and back: reading, the API server's defaulting, and workloads to pods."""

from hostler.manifests.loading import Input, load, loads
from hostler.manifests.saving import dump, save

__all__ = ["Input", "dump", "load", "loads", "save"]
