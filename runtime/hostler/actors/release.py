"""The version of Kubernetes that a running scheduler follows, through upgrades of the control plane."""

from collections.abc import Awaitable, Callable

import anyio
import structlog

from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import ClusterError, Refused
from hostler.cluster.protocol import Cluster
from hostler.engine.errors import PluginError
from hostler.errors import InputError
from hostler.framework.settings import Settings
from hostler.objects import Node
from hostler.objects.features import Release, newest_kubelet

_log = structlog.get_logger()

_RETRY_S, _POLL_S = 1.0, 10.0


async def release_of(cluster: Cluster) -> Release:
    """An API server tells its own. An embedded cluster has that of its newest kubelet."""
    if isinstance(cluster, EmbeddedCluster):
        return Release(newest_kubelet(cluster.objects(Node)))
    ask: Callable[[], Awaitable[Release]] | None = getattr(cluster, "release", None)
    return await ask() if ask else Release()


def log_version(settings: Settings) -> None:
    _log.info("deciding as Kubernetes", version=settings.features.version, gates=settings.feature_gates)


class ReleaseFollower:
    """`settings` are the given ones, with the cluster's version and gates where they have none."""

    def __init__(self, cluster: Cluster, given: Settings) -> None:
        self._cluster, self._given, self.settings = cluster, given, given
        self._is_live = hasattr(cluster, "release")
        self._is_offline = isinstance(cluster, EmbeddedCluster) and not cluster.clock.is_real

    async def start(self) -> None:
        """It waits for a server that cannot be reached, as a first list does. Raises `Refused`."""
        while True:
            try:
                return self._take(await self._current())
            except Refused:
                raise
            except ClusterError as error:
                _log.warning("cannot read the cluster's version yet", error=str(error))
                await anyio.sleep(_RETRY_S)

    async def run(self, switch: Callable[[Settings], Awaitable[None]]) -> None:
        """Call `switch` whenever an API server comes to have other features."""
        while self._is_live:
            await anyio.sleep(_POLL_S)
            try:
                settings = await self._current()
            except ClusterError:
                continue  # the watches report an outage
            if settings.features != self.settings.features:
                try:
                    await switch(settings)
                except (InputError, PluginError, ClusterError) as error:
                    _log.error("cannot follow the cluster's new version yet", error=str(error))
                else:
                    self._take(settings)

    async def _current(self) -> Settings:
        release = await release_of(self._cluster)
        return self._given.for_cluster(release.version, release.gates)

    def _take(self, settings: Settings) -> None:
        self.settings, features = settings, settings.features
        if isinstance(self._cluster, EmbeddedCluster):
            self._cluster.storage.features = features
        if self._is_live:
            log_version(settings)
        for note in () if self._is_offline else features.notes:
            _log.warning(note)
