"""The versions of Kubernetes that Hostler is made for."""

import structlog

from hostler.cluster.kubernetes import KubernetesCluster

_log = structlog.get_logger()

SUPPORTED = (1, 34)


async def check_version(cluster: KubernetesCluster) -> None:
    """Another version is only a warning. A server that cannot be reached is a `ClusterError`."""
    version = await cluster.server_version()
    _log.info("connected", server_version=version.build)
    if (version.major, version.minor) != SUPPORTED:
        _log.warning(
            "this server version is not supported; its kube-scheduler may decide differently",
            server=f"{version.major}.{version.minor}",
            supported="{}.{}".format(*SUPPORTED),
        )
