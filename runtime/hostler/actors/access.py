"""The cluster as plugins reach it."""

from collections.abc import Callable

import anyio

from hostler.actors.informer import Informer
from hostler.actors.messages import Mailboxes
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import ClusterError, NotFound, OutcomeUnknown
from hostler.cluster.protocol import Cluster, K
from hostler.objects import Document, Pod
from hostler.scheduling.updates import Written

_RETRY_S = 1.0


class PluginCluster:
    """What a plugin writes goes straight to the snapshot as well. Otherwise a volume or device would look
    free between the end of the pod's hold on it and the watch's news of the write."""

    def __init__(self, cluster: Cluster, informer: Informer, mail: Mailboxes) -> None:
        self._cluster, self._informer, self._mail = cluster, informer, mail
        self.simulated = isinstance(cluster, EmbeddedCluster)

    async def bind(self, pod: Pod, node_name: str) -> None:
        await self._cluster.bind(pod, node_name)

    async def get(self, kind: type[K], key: str) -> K:
        return await self._cluster.get(kind, key)

    async def until(self, kind: type[K], key: str, done: Callable[[K | None], bool]) -> K | None:
        return await self._informer.until(kind, key, done)

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        try:
            written = await self._cluster.patch(kind, key, changes, status=status)
        except OutcomeUnknown:
            await self._find_out(kind, key)
            raise
        await self._pass_on(written)
        return written

    async def _find_out(self, kind: type[K], key: str) -> None:
        while True:
            try:
                return await self._pass_on(await self._cluster.get(kind, key))
            except NotFound:
                return None
            except ClusterError:
                await anyio.sleep(_RETRY_S)

    async def _pass_on(self, written: K) -> None:
        if not isinstance(written, Pod):
            await self._mail.snapshot.send([Written(written)])
