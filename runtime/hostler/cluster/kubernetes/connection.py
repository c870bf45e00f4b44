"""HTTP/1.1 on a wire: one exchange at a time, and then the next. Failures are `OSError`s."""

from collections.abc import Sequence

import h11

from hostler.cluster.kubernetes.wire import Wire

Headers = Sequence[tuple[bytes, bytes]]


class Connection:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._http = h11.Connection(h11.CLIENT)

    async def request(self, method: str, target: str, headers: Headers, body: bytes = b"") -> h11.Response:
        """Send a request in one piece, without first yielding, and wait for the head of the response."""
        if body:
            headers = [*headers, (b"content-length", b"%d" % len(body))]
        parts = h11.Request(method=method, target=target, headers=list(headers)), h11.Data(body)
        await self.wire.send(b"".join([self._http.send(part) for part in (*parts, h11.EndOfMessage())]))
        while not isinstance(event := self._next_event(), h11.Response):
            if event is h11.NEED_DATA:
                self._http.receive_data(await self.wire.receive())
        return event

    async def read_some(self) -> bytes:
        """All of the body that has arrived since the last call, or nothing at its end."""
        chunks: list[bytes | bytearray] = []
        while self._http.their_state is h11.SEND_BODY:
            event = self._next_event()
            if isinstance(event, h11.Data):
                chunks.append(event.data)
            elif event is h11.NEED_DATA:
                if chunks:
                    break
                self._http.receive_data(await self.wire.receive())
        return b"".join(chunks)

    async def read_all(self) -> bytes:
        chunks = []
        while chunk := await self.read_some():
            chunks.append(chunk)
        return b"".join(chunks)

    def recycle(self) -> bool:
        """Get ready for another request, if the last exchange ended cleanly and the server allows it."""
        if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
            return False
        self._http.start_next_cycle()
        return True

    def _next_event(self) -> object:
        try:
            return self._http.next_event()
        except h11.RemoteProtocolError:
            # h11's text may quote the peer, and a confused peer may be echoing our credentials.
            raise ConnectionError("the answer broke off or was not HTTP") from None
