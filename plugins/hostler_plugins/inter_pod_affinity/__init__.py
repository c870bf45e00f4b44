"""Keeps pods near to, or away from, other pods."""

from hostler_plugins.inter_pod_affinity.plugin import InterPodAffinity

__all__ = ["InterPodAffinity"]
