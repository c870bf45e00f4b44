"""Reaching the API server through an HTTP, HTTPS or SOCKS5 proxy."""

import ipaddress
import os
import re
from base64 import b64encode
from contextlib import suppress
from urllib.parse import SplitResult, unquote

from hostler.cluster.kubernetes.connection import Connection
from hostler.cluster.kubernetes.transport import Transport
from hostler.tls import tls_context

PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_WITH_PORT = re.compile(r"(?P<host>\[.*\]|[^:]*):(?P<port>[0-9]*)")


def address_of(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or PORTS[url.scheme]


def basic_authorization(user: str, password: str) -> bytes:
    return b"Basic " + b64encode(f"{user}:{password}".encode())


def proxy_from_environment(server: SplitResult) -> str:
    """The proxy that ``HTTPS_PROXY`` and ``NO_PROXY`` choose, or "", by Go's rules. Loopback has none."""
    host, port = address_of(server)
    entries = f"127.0.0.0/8,::1,{_variable('no_proxy')}".lower().split(",")
    if host == "localhost" or any(_covers(entry.strip(), host, port) for entry in entries):
        return ""
    return _variable(f"{server.scheme}_proxy")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry is ``*``, a network, or an address or domain with or without a port. A domain includes its
    subdomains, and after ``.`` or ``*.`` it means only those."""
    if entry == "*":
        return True
    if with_port := _WITH_PORT.fullmatch(entry):
        if with_port["port"] not in ("", str(port)):
            return False
        entry = with_port["host"].strip("[]")
    if address := _ip_address(host):
        with suppress(ValueError):
            return address == _ip_address(entry) or address in ipaddress.ip_network(entry, strict=False)
        return False
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        address = ipaddress.ip_address(text)
        return getattr(address, "ipv4_mapped", None) or address
    return None


async def tunnel(transport: Transport, proxy: SplitResult, host: str, port: int) -> None:
    """Make a transport to the proxy into one to the host."""
    user, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    if proxy.scheme.startswith("socks5"):
        await _socks5(transport, user, password, host, port)
        return
    if proxy.scheme == "https":
        await transport.start_tls(tls_context(), proxy.hostname or "")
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
