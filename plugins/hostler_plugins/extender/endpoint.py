"""One extender's address: JSON goes out, and JSON or an `ExtenderError` comes back."""

import ssl
from collections.abc import Callable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

import anyio
import httpx
import msgspec

from hostler import InputError, real_io, tls_context
from hostler.objects import to_json

MAX_ANSWER_BYTES = 256 << 20
MAX_REDIRECTS = 10
_HTTP_ERRORS = httpx.HTTPError, httpx.InvalidURL, OSError


class ExtenderError(Exception):
    """The extender failed, or its answer made no sense."""


class NotSent(ExtenderError):
    """The request was never sent."""


class NoAnswer(ExtenderError):
    """The deadline passed."""


class Tls(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Certificates and keys are PEM, in a file or as base64 data. Data comes before a file."""

    insecure: bool = False
    server_name: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_data: bytes = b""
    cert_data: bytes = b""
    key_data: bytes = b""

    def __post_init__(self) -> None:
        if self.insecure and (self.ca_file or self.ca_data):
            raise ValueError("insecure cannot go with a certificate authority")
        if bool(self.cert_file or self.cert_data) != bool(self.key_file or self.key_data):
            raise ValueError("a client certificate and its key go together")

    def context(self) -> ssl.SSLContext:
        sources = (
            (self.ca_data, self.ca_file),
            (self.cert_data, self.cert_file),
            (self.key_data, self.key_file),
        )
        try:
            pems = [data or (Path(file).read_bytes() if file else b"") for data, file in sources]
            return tls_context(*pems, verify=not self.insecure)
        except (OSError, InputError) as error:
            raise InputError(f"an extender's tls: {error}") from None


def _cause(error: BaseException) -> str:
    """A failure of TLS comes wrapped in errors that have no text."""
    inner = error.__cause__ or error.__context__
    return str(error) or (_cause(inner) if inner else type(error).__name__)


class Endpoint:
    """Connections are kept open between requests, and never go through a proxy."""

    def __init__(self, url_prefix: str, tls: Tls, timeout_s: float) -> None:
        self._prefix, self._timeout_s = url_prefix.rstrip("/"), timeout_s
        self._extensions = {"sni_hostname": tls.server_name} if tls.server_name else {}
        self._pool = httpx.AsyncHTTPTransport(verify=tls.context(), trust_env=False)
        self._in_flight, self._is_closed = 0, False
        self._client = httpx.AsyncClient(
            transport=self._pool,
            timeout=None,
            trust_env=False,
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
        )

    async def close(self) -> None:
        """Requests under way, and later ones, still work. The last of them hangs up."""
        self._is_closed = True
        if not self._in_flight:
            await self._pool.aclose()

    async def post(self, verb: str, request: object, may_send: Callable[[], bool] | None = None) -> Any:
        """`may_send` is asked once there is a connection, just before the request goes out."""

        async def guard(step: str, details: object) -> None:
            if may_send and step.endswith("send_request_headers.started") and not may_send():
                raise NotSent(f"{verb}: writing to the cluster is not allowed at present")

        extensions = {**self._extensions, "trace": guard} if may_send else self._extensions
        self._in_flight += 1
        try:
            with real_io(), anyio.fail_after(self._timeout_s):
                return msgspec.json.decode(await self._exchange(verb, to_json(request), extensions))
        except TimeoutError:
            raise NoAnswer(f"{verb}: no answer within {self._timeout_s:g} s") from None
        except (*_HTTP_ERRORS, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ExtenderError(f"{verb}: {_cause(error)}") from None
        finally:
            self._in_flight -= 1
            if self._is_closed:
                await self.close()

    async def _exchange(self, verb: str, body: bytes, extensions: Mapping[str, Any]) -> bytearray:
        """Redirects are followed as in Go: 307 and 308 repeat the POST, and the others turn it into a GET."""
        request = self._client.build_request(
            "POST", f"{self._prefix}/{verb}", content=body, extensions=dict(extensions)
        )
        for redirects in range(MAX_REDIRECTS):
            # Whoever redirected a request has seen it, and may have acted on it.
            failure = ExtenderError if redirects else NotSent
            try:
                response = await self._client.send(request, stream=True)
            except httpx.ConnectError as error:
                raise failure(f"{verb}: cannot connect: {_cause(error)}") from None
            except NotSent as error:
                raise failure(str(error)) from None
            async with aclosing(response):
                if response.next_request is None:
                    return await _body(verb, response)
                request = response.next_request
        raise ExtenderError(f"{verb}: stopped after {MAX_REDIRECTS} redirects")


async def _body(verb: str, response: httpx.Response) -> bytearray:
    if response.status_code != httpx.codes.OK:
        raise ExtenderError(f"{verb}: HTTP status {response.status_code}")
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_ANSWER_BYTES:
            raise ExtenderError(f"{verb}: the answer is over {MAX_ANSWER_BYTES:,} bytes")
    return body
