"""A cluster in memory, which answers as an API server does."""

from hostler.cluster.embedded.server import EmbeddedCluster

__all__ = ["EmbeddedCluster"]
