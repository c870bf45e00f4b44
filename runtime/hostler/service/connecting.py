"""Waiting for an API server that is down at start, as it is when a whole control plane boots."""

from contextlib import suppress

import anyio
import structlog

from hostler.cluster.errors import ClusterError, Forbidden, KindNotServed, Unavailable
from hostler.cluster.kubernetes import KubernetesCluster

_log = structlog.get_logger()

_RETRY_S, _READY_S = 1.0, 30.0


async def wait_for_server(cluster: KubernetesCluster) -> None:
    """Raises `Refused` for what waiting does not mend: credentials, or a certificate that is not trusted."""
    while not await _answers(cluster):  # noqa: ASYNC110 - nothing announces a server
        await anyio.sleep(_RETRY_S)
    # A server that has just started refuses everybody until it has loaded the roles.
    with anyio.move_on_after(_READY_S):
        while await cluster.is_starting():  # noqa: ASYNC110
            await anyio.sleep(_RETRY_S)
    with suppress(Forbidden, KindNotServed, Unavailable):
        _log.info("connected", server_version=(await cluster.server_version()).build)


async def _answers(cluster: KubernetesCluster) -> bool:
    try:
        await cluster.server_version()
    except Unavailable as error:
        _log.warning("waiting for the API server", error=str(error))
        return False
    except ClusterError:
        pass
    return True
