"""Files to objects and back: reading, the API server's defaulting, and workloads to pods."""

from hostler.manifests.change_sets import ChangeSet, load_change
from hostler.manifests.job_kinds import JobKind
from hostler.manifests.loading import Input, load, loads
from hostler.manifests.saving import dump, save

__all__ = ["ChangeSet", "Input", "JobKind", "dump", "load", "load_change", "loads", "save"]
