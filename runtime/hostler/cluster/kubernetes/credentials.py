"""The headers and TLS settings that prove who we are, kept fresh as tokens and certificates rotate."""

import math
import re
import ssl
import time
from urllib.parse import quote

import anyio
import structlog
from msgspec.structs import replace

from hostler.cluster.kubernetes.connection import Headers
from hostler.cluster.kubernetes.exec_plugin import run_plugin
from hostler.cluster.kubernetes.kubeconfig import Access, User, contents
from hostler.cluster.kubernetes.proxy import basic_authorization
from hostler.errors import InputError
from hostler.tls import tls_context

_log = structlog.get_logger()

_REREAD_S = 60.0
_RENEW_EARLY_S = 60.0
_RETRY_S = 5.0
_HEADER_VALUE = re.compile(rb"[^\x00-\x20]([^\x00-\x1f]*[^\x00-\x20])?")


class Credentials:
    """`headers` and `tls` are valid once `load` has returned. `tls` is replaced only when it must be.

    As with kubectl, a server on plain HTTP is sent no credentials.
    """

    def __init__(self, access: Access) -> None:
        self._access = access
        self.headers: Headers = ()
        self.tls: ssl.SSLContext | None = None
        self._tls_inputs: tuple[bytes, bytes, bytes] | None = None
        self._due_at, self._has_token_file = -math.inf, False
        self._loading: anyio.Event | None = None

    @property
    def refused(self) -> bool:
        return self._due_at == -math.inf

    async def load(self) -> None:
        """Read the files or run the plugin. Raises `InputError`."""
        try:
            lifetime_s = await self._load()
        except InputError as error:
            raise InputError(f"{self._access.origin}: {error}") from None
        self._due_at = anyio.current_time() + lifetime_s

    async def refresh(self) -> None:
        """Load again if it is time, once for all callers. If that fails, what we have may still work."""
        while anyio.current_time() >= self._due_at:
            if self._loading is not None:
                if not self.refused:
                    return  # what we have still works, so a slow plugin need not hold us up
                await self._loading.wait()
                continue
            self._loading = loading = anyio.Event()
            try:
                await self.load()
            except InputError as error:
                _log.warning("cannot renew the credentials", error=str(error))
                self._due_at = anyio.current_time() + _RETRY_S
            finally:
                self._loading = None
                loading.set()

    def reject(self, headers: Headers) -> None:
        """The server refused a request with these headers. Unless they have been replaced, load again."""
        if headers is self.headers:
            self._due_at = -math.inf

    async def _load(self) -> float:
        user, server = self._access.user, self._access.server
        if self._access.url.scheme == "http":
            self.headers = _headers(replace(user, username=""), b"")
            return math.inf
        token = self._token(user)
        certificate = user.client_certificate_data or contents(user.client_certificate)
        key = certificate and (user.client_key_data or contents(user.client_key))
        lifetime_s = _REREAD_S
        if user.exec and not (token or certificate or user.username):
            issued = await run_plugin(user.exec, server)
            token = issued.token.strip().encode()
            certificate, key = issued.client_certificate_data.encode(), issued.client_key_data.encode()
            expiry = issued.expiration_timestamp
            # The year 1 is how a plugin in Go may write that there is no expiry.
            left_s = expiry.timestamp() - time.time() if expiry and expiry.year > 1 else math.inf
            # A plugin may hand out the same token until it expires, so do not ask without pause.
            lifetime_s = max(left_s - _RENEW_EARLY_S, left_s / 2, 1.0)
        headers = _headers(user, token)
        if (inputs := (server.authority(), certificate, key)) != self._tls_inputs:
            self.tls = _tls_context(*inputs, verify=not server.insecure_skip_tls_verify)
            self._tls_inputs = inputs
        self.headers = headers
        return lifetime_s

    def _token(self, user: User) -> bytes:
        """The file's, or else the inline one, which also stands in for a file that has not appeared yet."""
        inline = user.token.strip().encode()
        try:
            token = contents(user.token_file).strip()
        except InputError:
            if self._has_token_file or not inline:
                raise
            return inline
        self._has_token_file = True
        return token or inline


def _headers(user: User, token: bytes) -> Headers:
    impersonation = [("user", user.as_user), ("uid", user.as_uid), *(("group", g) for g in user.as_groups)]
    for name, values in user.as_user_extra.items():
        impersonation += [(f"extra-{quote(name, safe='')}", value) for value in values]
    headers = [(f"impersonate-{name}".encode(), value.encode()) for name, value in impersonation if value]
    if token:
        headers.append((b"authorization", b"Bearer " + token))
    elif user.username:
        headers.append((b"authorization", basic_authorization(user.username, user.password)))
    for header, value in headers:
        if not _HEADER_VALUE.fullmatch(value):
            raise InputError(f"the {header.decode()} header would hold a line break or stray space")
    return headers


def _tls_context(authority: bytes, certificate: bytes, key: bytes, *, verify: bool) -> ssl.SSLContext:
    if not verify:
        if authority:
            raise InputError("insecure-skip-tls-verify cannot go with a certificate-authority")
        _log.warning("the API server's certificate is not checked, because of insecure-skip-tls-verify")
    return tls_context(authority, certificate, key, verify=verify)
