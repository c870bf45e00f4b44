"""Reaching the API server through an HTTP, HTTPS or SOCKS5 proxy."""

import ipaddress
import ssl
from base64 import b64encode
from contextlib import suppress
from urllib.parse import SplitResult, unquote
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from hostler.cluster.kubernetes.connection import Connection
from hostler.cluster.kubernetes.transport import Transport

PORTS = {"http": 80, "https": 443, "socks5": 1080}


def address_of(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or PORTS[url.scheme]


def basic_authorization(user: str, password: str) -> bytes:
    return b"Basic " + b64encode(f"{user}:{password}".encode())


def proxy_from_environment(server: SplitResult) -> str:
    """The proxy that ``HTTPS_PROXY`` and ``NO_PROXY`` choose, or "". Loopback is never proxied."""
    proxies = getproxies_environment()
    if server.hostname == "localhost" or proxy_bypass_environment(server.netloc, proxies):
        return ""
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(server.hostname or "") in ipaddress.ip_network(network.strip(), False):
                return ""
    return proxies.get(server.scheme, "")


async def tunnel(transport: Transport, proxy: SplitResult, host: str, port: int) -> None:
    """Make a transport to the proxy into one to the host."""
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    if proxy.scheme == "socks5":
        await _socks5(transport, user, password, host, port)
        return
    if proxy.scheme == "https":
        await transport.start_tls(ssl.create_default_context(), proxy.hostname or "")
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = [(b"host", target.encode())]
    if user:
        headers.append((b"proxy-authorization", basic_authorization(user, password)))
    response = await Connection(transport).request("CONNECT", target, headers)
    if response.status >= 300:
        raise ConnectionRefusedError(f"the proxy answered {response.status}")


async def _socks5(transport: Transport, user: str, password: str, host: str, port: int) -> None:
    """RFC 1928 and, for the password, RFC 1929."""
    reply = bytearray()

    async def read(length: int) -> None:
        while len(reply) < length:
            if not (data := await transport.receive()):
                raise ConnectionResetError("the SOCKS5 proxy hung up")
            reply.extend(data)

    async def ask(request: bytes, *accepted: int) -> None:
        reply.clear()
        await transport.send(request)
        await read(2)
        if reply[1] not in accepted:
            raise ConnectionRefusedError(f"the SOCKS5 proxy answered {reply[1]}")

    methods = b"\x00\x02" if user else b"\x00"
    await ask(b"\x05" + _counted(methods), *methods)
    if reply[1]:
        await ask(b"\x01" + _counted(user.encode()) + _counted(password.encode()), 0)
    await ask(b"\x05\x01\x00\x03" + _counted(host.encode()) + port.to_bytes(2), 0)
    await read(5)
    await read({1: 10, 4: 22}.get(reply[3], 7 + reply[4]))  # the rest is the proxy's own address


def _counted(field: bytes) -> bytes:
    if len(field) > 255:
        raise ConnectionError("SOCKS5 takes no name or password of more than 255 bytes")
    return bytes([len(field)]) + field
