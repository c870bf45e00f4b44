"""A cluster inside the process, which answers as an API server does."""

from hostler.cluster.embedded.durable import DurableCluster
from hostler.cluster.embedded.server import EmbeddedCluster

__all__ = ["DurableCluster", "EmbeddedCluster"]
