"""Whether a pod's requests fit a node, and how well."""

from hostler_plugins.node_resources.balance import NodeResourcesBalancedAllocation
from hostler_plugins.node_resources.fit import NodeResourcesFit

__all__ = ["NodeResourcesBalancedAllocation", "NodeResourcesFit"]
