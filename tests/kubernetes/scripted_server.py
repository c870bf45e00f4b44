"""An HTTPS server on loopback that misbehaves on cue, as a real API server cannot be made to."""

import json
import ssl
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import h11
import trio

HANG, HANG_UP = "hang", "hang up"


@dataclass
class Reply:
    """The body is JSON data, or bytes. With `then`, it never ends."""

    body: object = b"{}"
    code: int = 200
    headers: tuple = ()
    then: str | None = None


def refusal(code, headers=(), message="no", **details):
    return Reply({"kind": "Status", "code": code, "message": message, "details": details}, code, headers)


def lines(*events):
    return b"".join(json.dumps({"type": type, "object": obj}).encode() + b"\n" for type, obj in events)


@dataclass
class Received:
    method: str
    path: str
    query: dict
    headers: dict
    body: object
    time: float
    stream: trio.SSLStream


class ScriptedServer:
    """Answers with the items of `script` in turn, and then with `otherwise(request)`."""

    def __init__(self, ca):
        self.script, self.requests = deque(), []
        self.otherwise = lambda request: Reply()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert("127.0.0.1").configure_cert(self.tls)

    async def start(self, nursery):
        [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        self.port = listener.socket.getsockname()[1]
        await nursery.start(trio.serve_listeners, self._serve, [listener])

    async def _serve(self, tcp):
        stream, http = trio.SSLStream(tcp, self.tls, server_side=True), h11.Connection(h11.SERVER)
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while request := await self._receive(stream, http):
                self.requests.append(request)
                reply = self.script.popleft() if self.script else self.otherwise(request)
                if isinstance(reply, Reply):
                    body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                    parts = [h11.Response(status_code=reply.code, headers=reply.headers), h11.Data(body)]
                    parts += [] if reply.then else [h11.EndOfMessage()]
                    await stream.send_all(b"".join(map(http.send, parts)))
                    reply = reply.then
                if reply == HANG:
                    await stream.receive_some()
                if reply:
                    return
                http.start_next_cycle()

    async def _receive(self, stream, http):
        body = b""
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            match event:
                case h11.NEED_DATA:
                    http.receive_data(await stream.receive_some())
                case h11.Request():
                    head, url = event, urlsplit(event.target.decode())
                case h11.Data():
                    body += event.data
                case _:
                    return None
        headers = {name.decode(): value.decode() for name, value in head.headers}
        query, data = dict(parse_qsl(url.query)), json.loads(body or "null")
        return Received(head.method.decode(), url.path, query, headers, data, trio.current_time(), stream)
