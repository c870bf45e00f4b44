"""The `Cluster` of a real Kubernetes API server, and leader election on it."""

from hostler.cluster.kubernetes.cluster import KubernetesCluster, ServerVersion
from hostler.cluster.kubernetes.election import Election

__all__ = ["Election", "KubernetesCluster", "ServerVersion"]
