"""Spreads pods over zones, nodes and other topology domains."""

from hostler_plugins.topology_spread.plugin import PodTopologySpread

__all__ = ["PodTopologySpread"]
