"""The cluster as plugins reach it."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, cast

import anyio

from hostler.actors.informer import Informer
from hostler.actors.messages import Mailboxes
from hostler.cluster.embedded import EmbeddedCluster
from hostler.cluster.errors import ClusterError, NotFound, OutcomeUnknown
from hostler.cluster.protocol import Cluster, K
from hostler.objects import Document, Object, Pod
from hostler.scheduling.updates import Pin, Unpin, Update, Written

_RETRY_S = 1.0


class PluginCluster:
    """What a plugin writes goes straight to the snapshot as well. Otherwise a volume or device would look
    free between the end of the pod's hold on it and the watch's news of the write.

    The hold may also end before the write does, when the pod fails or is deleted. So each write pins its
    object.
    """

    def __init__(
        self,
        cluster: Cluster,
        informer: Informer,
        mail: Mailboxes,
        start_soon: Callable[[Callable[[], Coroutine[Any, Any, None]]], object],
        landing_s: float,
    ) -> None:
        self._start_soon, self._landing_s, self._writes = start_soon, landing_s, count()
        self._cluster, self._informer, self._mail = cluster, informer, mail
        self.simulated = isinstance(cluster, EmbeddedCluster)

    def may_write(self) -> bool:
        guard = getattr(self._cluster, "may_write", None)  # only a real cluster has one
        return guard is None or bool(guard())

    def bind(self, pod: Pod, node_name: str) -> Coroutine[Any, Any, None]:
        return self._cluster.bind(pod, node_name)

    async def get(self, kind: type[K], key: str) -> K:
        return await self._cluster.get(kind, key)

    async def create(self, obj: K) -> K:
        """It waits for the watch: the snapshot takes a later write's answer only for an object it has."""
        made = await self._cluster.create(obj)
        with anyio.move_on_after(self._landing_s):
            with suppress(LookupError):
                uid = made.metadata.uid
                await self.until(type(obj), made.key, lambda seen: bool(seen and seen.metadata.uid == uid))
            return cast(K, made)
        raise OutcomeUnknown(f"{type(obj).__name__} {made.key} was created, but the watch has not shown it")

    async def delete(self, kind: type[Object], key: str, *, uid: str = "") -> None:
        await self._cluster.delete(kind, key, uid=uid)

    async def until(self, kind: type[K], key: str, done: Callable[[K | None], bool]) -> K | None:
        return await self._informer.until(kind, key, done)

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        if kind is Pod:
            return await self._cluster.patch(kind, key, changes, status=status)
        pin, news = Pin(f"write {next(self._writes)}", kind, key), list[Update]()
        try:
            await self._mail.snapshot.send([pin])
            news = [Written(written := await self._cluster.patch(kind, key, changes, status=status))]
            await self._mail.snapshot.send([*news, Unpin(pin)])
        except BaseException as error:
            refused = isinstance(error, ClusterError) and not isinstance(error, OutcomeUnknown)
            self._start_soon(partial(self._settle, pin, news, in_doubt=not (news or refused)))
            raise
        return written

    async def _settle(self, pin: Pin, news: list[Update], *, in_doubt: bool) -> None:
        """A write that got no answer, or was given up, has as long to land as a binding has."""
        wait_s = self._landing_s
        while in_doubt:
            await anyio.sleep(wait_s)
            try:
                news, in_doubt = [Written(await self._cluster.get(pin.kind, pin.key))], False
            except ClusterError as error:
                in_doubt, wait_s = not isinstance(error, NotFound), _RETRY_S
        await self._mail.snapshot.send([*news, Unpin(pin)])
