import os
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import trio

from hostler.cluster.errors import Unavailable
from hostler.cluster.kubernetes.proxy import proxy_from_environment


def dialogue(scheme, port):
    """What a proxy expects to hear, and says in reply."""
    if scheme == "socks5":
        return [
            (b"\x05\x02\x00\x02", b"\x05\x02"),
            (b"\x01\x02me\x03p@w", b"\x01\x00"),
            (b"\x05\x01\x00\x03\x09127.0.0.1" + port.to_bytes(2), b"\x05\x00\x00\x01" + bytes(6)),
        ]
    target = f"127.0.0.1:{port}"
    request = f"CONNECT {target} HTTP/1.1\r\nhost: {target}\r\nproxy-authorization: Basic bWU6cEB3\r\n\r\n"
    return [(request.encode(), b"HTTP/1.1 200 OK\r\n\r\n")]


async def start_proxy(nursery, server, scheme, heard):
    async def copy(source, sink):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in source:
                await sink.send_all(data)

    async def serve(client):
        if scheme == "https":
            client = trio.SSLStream(client, server.tls, server_side=True)
        for expected, reply in dialogue(scheme, server.port):
            heard.append(await client.receive_some())
            if heard[-1] != expected:
                await client.send_all(b"\x05\xff" if scheme == "socks5" else b"HTTP/1.1 407 No\r\n\r\n")
                return
            await client.send_all(reply)
        async with (
            await trio.open_tcp_stream("127.0.0.1", server.port) as upstream,
            trio.open_nursery() as both,
        ):
            both.start_soon(copy, client, upstream)
            both.start_soon(copy, upstream, client)

    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, serve, [listener])
    return listener.socket.getsockname()[1]


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_requests_go_through_the_proxy(nursery, server, connect, tmp_path, monkeypatch, scheme):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    heard = []
    url = f"{scheme}://me:p%40w@127.0.0.1:{await start_proxy(nursery, server, scheme, heard)}"
    async with connect({"token": "t"}, {"proxy-url": url}) as cluster:
        assert [await cluster.request("GET", "/") for _ in range(2)] == [{}, {}]
    assert heard == [expected for expected, _ in dialogue(scheme, server.port)]
    assert "proxy-authorization" not in server.requests[0].headers


@pytest.mark.parametrize(("scheme", "answer"), [("http", 407), ("socks5", 255)])
async def test_a_proxy_that_refuses(virtual_time, nursery, server, connect, scheme, answer):
    url = f"{scheme}://me:wrong@127.0.0.1:{await start_proxy(nursery, server, scheme, [])}"
    async with connect(cluster={"proxy-url": url}) as cluster:
        with pytest.raises(Unavailable, match=f"proxy answered {answer}$"):
            await cluster.request("POST", "/", {})


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        ("api.example", True),
        ("api.internal.example:6443", False),
        ("192.0.2.1", False),
        ("198.51.100.1", True),
        ("localhost", False),
        ("[::1]:6443", False),
    ],
)
def test_the_environment_chooses_a_proxy(monkeypatch, host, proxied):
    variables = {"HTTPS_PROXY": "http://proxy.example", "NO_PROXY": ".internal.example, 192.0.2.0/24"}
    monkeypatch.setattr(os, "environ", variables)
    assert proxy_from_environment(urlsplit(f"https://{host}")) == ("http://proxy.example" if proxied else "")
