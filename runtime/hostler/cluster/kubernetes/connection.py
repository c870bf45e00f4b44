"""HTTP/1.1 on a transport: one exchange at a time, and then the next. Failures are `OSError`s.

Answers are parsed by httptools. A parser in Python would take a third of all the CPU that a pod costs.
"""

import re
from collections.abc import Sequence

import httptools

from hostler.cluster.kubernetes.transport import Transport

Headers = Sequence[tuple[bytes, bytes]]

_REQUEST_LINE = re.compile(r"[A-Z]+ [!-~]+")
_BROKEN = "the answer broke off or was not HTTP"


class Response:
    """The answer that is arriving. `status` is 0 until its head is in, and `headers` has lower-case names."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.expect()

    def expect(self) -> None:
        self.status, self.complete, self.keep_alive = 0, False, False
        self.headers: dict[bytes, bytes] = {}
        self.chunks: list[bytes] = []

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("an answer to no request")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) >= 200:  # any other is a note before the answer
            self.status, self.keep_alive = status, self.parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)

    def on_hang_up(self) -> None:
        """That ends only a body which has no other way to end."""
        if not self.status or self.headers.keys() & {b"content-length", b"transfer-encoding"}:
            raise ConnectionError(_BROKEN)
        self.complete, self.keep_alive = True, False


class Connection:
    def __init__(self, transport: Transport) -> None:
        self.transport, self._response = transport, Response()
        self._used = False

    async def request(self, method: str, target: str, headers: Headers, body: bytes = b"") -> Response:
        """Send a request in one piece, without first yielding, and wait for the head of the response.

        The `headers` must hold no line break.
        """
        if not _REQUEST_LINE.fullmatch(line := f"{method} {target}"):
            raise ValueError(f"{line!r} is not an HTTP method and a quoted path")
        if body:
            headers = [*headers, (b"content-length", b"%d" % len(body))]
        self._used = True
        self._response.expect()
        head = b"\r\n".join(map(b": ".join, headers))
        await self.transport.send(b"%b HTTP/1.1\r\n%b\r\n\r\n%b" % (line.encode(), head, body))
        while not self._response.status:
            await self._receive()
        return self._response

    async def read_some(self) -> bytes:
        """All of the body that has arrived since the last call, or nothing at its end."""
        while not (self._response.chunks or self._response.complete):
            await self._receive()
        return self._take()

    async def read_all(self) -> bytes:
        while not self._response.complete:
            await self._receive()
        return self._take()

    @property
    def reusable(self) -> bool:
        """Whether the last exchange, if any, ended cleanly and the server allows another."""
        return not self._used or (self._response.complete and self._response.keep_alive)

    def _take(self) -> bytes:
        chunks, self._response.chunks = self._response.chunks, []
        return b"".join(chunks)

    async def _receive(self) -> None:
        if not (data := await self.transport.receive()):
            self._response.on_hang_up()
            return
        try:
            self._response.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._response.keep_alive = False
            raise ConnectionError(_BROKEN) from None
