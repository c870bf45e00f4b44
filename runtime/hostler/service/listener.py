"""The HTTP socket, on trio or asyncio."""

import ipaddress
import logging
import socket
import traceback
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NoReturn

import anyio
import hypercorn.asyncio
import hypercorn.trio
import structlog
import trio
from anyio.abc import TaskStatus
from starlette.types import ASGIApp

from hostler.errors import InputError

_log = structlog.get_logger()

_RESTART_S = 1.0


def is_loopback(host: str) -> bool:
    """No name is looked up: whoever owns one could point it here."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Listener:
    """The service's HTTP address, TLS and authentication. Port 0 picks a free port. Raises `InputError`.

    Requests need a bearer token if the address is not loopback, or with `require_token` or a `token_file`.
    The token must be in that file, or if there is none, pass a TokenReview. Health and metrics need no token.
    """

    address: str = "127.0.0.1:8259"
    _: KW_ONLY
    token_file: str | Path | None = None
    require_token: bool = False
    tls_cert_file: str | Path | None = None
    tls_key_file: str | Path | None = None

    def __post_init__(self) -> None:
        host, colon, port = self.address.rpartition(":")
        ambiguous = ":" in host and not host.startswith("[")
        if (
            not colon
            or ambiguous
            or not (port.isascii() and port.isdigit() and len(port) < 6)
            or int(port) >> 16
        ):
            raise InputError(f"cannot listen on {self.address!r}: write HOST:PORT, such as 127.0.0.1:8259")
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise InputError("TLS needs both a certificate file and a key file")

    @property
    def host(self) -> str:
        """Empty for every address."""
        return self.address.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])


async def listening(app: ASGIApp, listener: Listener, *, task_status: TaskStatus[str]) -> NoReturn:
    """Serve until cancelled. It is started, with its URL, once the address is ours."""
    config = _config(listener)
    with _bound(listener) as bound:
        host, port = bound.getsockname()[:2]
        url = f"http{'s' * config.ssl_enabled}://{f'[{host}]' if ':' in host else host}:{port}"
        _log.info("listening", url=url)
        task_status.started(url)
        serve: Any = hypercorn.trio.serve if trio.lowlevel.in_trio_task() else hypercorn.asyncio.serve
        while True:
            config.bind = [f"fd://{bound.dup().detach()}"]
            try:
                await serve(app, config, shutdown_trigger=anyio.sleep_forever)
            except Exception:  # whatever a client provokes in the server, scheduling goes on
                _log.error("the HTTP server failed, and starts again", exception=traceback.format_exc())
            await anyio.sleep(_RESTART_S)


def _config(listener: Listener) -> hypercorn.Config:
    config = hypercorn.Config()
    config.errorlog = logging.getLogger("hypercorn.error")
    config.include_server_header, config.alpn_protocols = False, ["http/1.1"]
    config.ssl_handshake_timeout, config.graceful_timeout = 10, 0
    if listener.tls_cert_file and listener.tls_key_file:
        config.certfile, config.keyfile = str(listener.tls_cert_file), str(listener.tls_key_file)
        config.keyfile_password = ""  # or OpenSSL would prompt for one
        try:
            config.create_ssl_context()
        except OSError as error:
            raise InputError(f"cannot use {config.certfile} and {config.keyfile} for TLS: {error}") from None
    return config


def _bound(listener: Listener) -> socket.socket:
    host = listener.host
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host, listener.port), family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError, TypeError) as error:
        raise InputError(f"cannot listen on {listener.address}: {error}") from None
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound
