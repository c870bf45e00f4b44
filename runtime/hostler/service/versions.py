"""The versions and feature gates of Kubernetes that Hostler is made for."""

import structlog

from hostler.cluster.errors import ClusterError
from hostler.cluster.kubernetes import KubernetesCluster

_log = structlog.get_logger()

SUPPORTED = (1, 34)
GATES = {
    "DRADeviceBindingConditions": False,
    "DRAExtendedResource": False,
    "NominatedNodeNameForExpectation": False,
    "StorageCapacityScoring": False,
    "InPlacePodVerticalScaling": True,
    "MatchLabelKeysInPodTopologySpread": True,
    "PodLevelResources": True,
}
"""Those that change what kube-scheduler does, and that Hostler follows only in this, their default state."""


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


async def check_gates(cluster: KubernetesCluster) -> None:
    try:
        gates = await cluster.feature_gates()
    except ClusterError as error:
        _log.info("cannot see the server's feature gates", error=str(error))
        return
    if changed := {name: on for name, on in gates.items() if GATES.get(name, on) != on}:
        _log.warning(
            "these feature gates are not supported; kube-scheduler may decide differently", **changed
        )
