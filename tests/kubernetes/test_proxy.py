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


NO_PROXY = {
    "": (["localhost", "127.0.0.2", "[::1]:6443", "[::ffff:127.0.0.1]"], ["api.example", "192.0.2.1"]),
    "a.example,, B.example ": (["a.example", "x.a.example:6443", "b.EXAMPLE"], ["xa.example", "c.example."]),
    ".a.example": (["x.a.example"], ["a.example"]),
    "*.a.example": (["x.y.a.example"], ["a.example", "xa.example"]),
    "a.example,*": (["b.example", "192.0.2.1"], []),
    "a.example:443": (["a.example", "x.a.example:443"], ["a.example:6443"]),
    "192.0.2.1:443,2.2": (["192.0.2.1"], ["192.0.2.1:6443", "192.0.2.2"]),
    "192.0.2.7/24": (["192.0.2.1:6443"], ["198.51.100.1", "[2001:db8::1]"]),
    "2001:db8:0::1,[2001:db8::2]:6443": (["[2001:db8::1]", "[2001:db8::2]:6443"], ["[2001:db8::2]"]),
    "2001:db8::/64,:443": (["[2001:db8::5]"], ["[2001:db8:1::5]", "a.example"]),
}


@pytest.mark.parametrize("no_proxy", NO_PROXY)
def test_the_environment_chooses_a_proxy(monkeypatch, no_proxy):
    monkeypatch.setattr(os, "environ", {"HTTPS_PROXY": "proxy.example", "NO_PROXY": no_proxy})
    direct, proxied = NO_PROXY[no_proxy]
    chosen = {host: proxy_from_environment(urlsplit(f"https://{host}")) for host in direct + proxied}
    assert chosen == dict.fromkeys(direct, "") | dict.fromkeys(proxied, "proxy.example")


def test_upper_case_variables_come_first_unless_empty(monkeypatch):
    variables = {"HTTPS_PROXY": "upper", "https_proxy": "lower", "NO_PROXY": "", "no_proxy": "b.example"}
    monkeypatch.setattr(os, "environ", variables)
    assert [proxy_from_environment(urlsplit(f"https://{name}.example")) for name in "ab"] == ["upper", ""]
