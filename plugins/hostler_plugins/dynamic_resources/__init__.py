"""Dynamic resource allocation: devices for the ResourceClaims of a pod.

`inventory` follows the cluster's `pools` and sorts the nodes into `sites`. A pod's `claims` compile to a
`demand`, which `search` tries on each site once. `allocation` words the result, and `writes` stores it.
"""

from hostler_plugins.dynamic_resources.plugin import DynamicResources

__all__ = ["DynamicResources"]
