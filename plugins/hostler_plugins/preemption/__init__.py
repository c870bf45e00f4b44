"""Makes room for a pod by evicting pods of lower priority."""

from hostler_plugins.preemption.plugin import DefaultPreemption

__all__ = ["DefaultPreemption"]
