"""Connections to the API server, kept alive between requests."""

import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from hostler.cluster.kubernetes.connection import Connection
from hostler.cluster.kubernetes.credentials import Credentials
from hostler.cluster.kubernetes.kubeconfig import Access
from hostler.cluster.kubernetes.proxy import address_of, tunnel
from hostler.cluster.kubernetes.transport import Transport

# Less than the minute after which many load balancers forget a connection.
_MAX_IDLE_S = 50.0


class Pool:
    """At most `size` connections, opened on demand. Whoever takes one gives it back, whatever happens."""

    def __init__(self, access: Access, credentials: Credentials, size: int, *, urgent: bool) -> None:
        self._access, self._credentials, self._size, self._urgent = access, credentials, size, urgent
        self._slots = anyio.Semaphore(size, fast_acquire=True)
        self._idle: list[tuple[Connection, float]] = []
        self._opened_with: dict[Connection, ssl.SSLContext | None] = {}

    async def take(self) -> Connection:
        """A connection that was alive a moment ago, under fresh credentials. Raises `OSError`."""
        await self._slots.acquire()
        try:
            if not self._urgent or self._credentials.refused:
                await self._credentials.refresh()
            return self._reuse() or await self._open()
        except BaseException:
            self._slots.release()
            raise

    def give_back(self, connection: Connection) -> None:
        if connection.reusable:
            self._idle.append((connection, anyio.current_time()))
        else:
            # Whatever broke this one may have cut the idle ones too, and each would cost a timeout to tell.
            self._discard(connection)
            self.close_idle()
        self._slots.release()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Every connection is back, and none can be taken, for as long as the block lasts."""
        async with AsyncExitStack() as slots:
            for _ in range(self._size):
                await slots.enter_async_context(self._slots)
            yield

    def close_idle(self) -> None:
        while self._idle:
            self._discard(self._idle.pop()[0])

    def _reuse(self) -> Connection | None:
        while self._idle:
            connection, idle_since = self._idle.pop()
            if (
                anyio.current_time() - idle_since < _MAX_IDLE_S
                and self._opened_with[connection] is self._credentials.tls
                and connection.transport.is_quiet()
            ):
                return connection
            self._discard(connection)
        return None

    async def _open(self) -> Connection:
        access, tls = self._access, self._credentials.tls
        host, port = address_of(access.url)
        transport = await Transport.open(*address_of(access.proxy or access.url))
        try:
            if access.proxy:
                await tunnel(transport, access.proxy, host, port)
            if tls:
                await transport.start_tls(tls, access.server.tls_server_name or host)
        except BaseException:
            transport.close()
            raise
        connection = Connection(transport)
        self._opened_with[connection] = tls
        return connection

    def _discard(self, connection: Connection) -> None:
        del self._opened_with[connection]
        connection.transport.close()
