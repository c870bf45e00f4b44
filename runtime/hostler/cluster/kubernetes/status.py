"""What the API server's refusals mean, in our own errors."""

import re

import msgspec

from hostler.cluster.errors import (
    ClusterError,
    Conflict,
    Expired,
    Forbidden,
    KindNotServed,
    NotFound,
    Refused,
    Unavailable,
)

_WEBHOOK = re.compile(r'failed calling webhook "|admission webhook "[^"]*" denied the request')


class RefusedByWebhook(Refused):
    """Admission comes before storage, so nothing was written, whatever the status. It may pass."""


class Unauthenticated(Refused):
    """The credentials were not accepted. Newer ones may be."""


class ServerError(Unavailable):
    """The server failed, and may have said how long to stay away."""

    def __init__(self, message: str, retry_after_s: float) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Throttled(ServerError):
    """The server turned the request away without looking at it."""


class _Cause(msgspec.Struct, frozen=True):
    reason: str = ""
    field: str = ""
    message: str = ""


class _Details(msgspec.Struct, frozen=True, rename="camel"):
    name: str = ""
    causes: tuple[_Cause, ...] = ()
    retry_after_seconds: int = 0


class _Status(msgspec.Struct, frozen=True):
    code: int = 500
    message: str = ""
    details: _Details = _Details()


def error_for(body: bytes | msgspec.Raw, code: int = 0, retry_after: bytes = b"") -> ClusterError:
    """The error for a response, or for a Status within a watch, which carries its own code.

    A body that is no Status is not quoted: a proxy's page may echo the request's headers.
    """
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeError):
        status = _Status()
    code, details = code or status.code, status.details
    message = status.message or f"HTTP status {code}"
    if code != 429 and _WEBHOOK.search(message):
        return RefusedByWebhook(message)
    if code == 401:
        return Unauthenticated(f"the API server does not accept our credentials: {message}")
    if code == 403:
        return Forbidden(message)
    if code == 404:
        return NotFound(message) if details.name else KindNotServed(message)
    # A patch has no preconditions: another object's UID in it is refused as a change to a fixed field.
    if code == 409 or any(c.field == "metadata.uid" and "immutable" in c.message for c in details.causes):
        return Conflict(message)
    if code == 410 or any(cause.reason == "ResourceVersionTooLarge" for cause in details.causes):
        return Expired(message)
    if code < 500 and code not in (408, 429):
        return Refused(message)
    retry_after_s = float(retry_after) if retry_after.strip().isdigit() else details.retry_after_seconds
    return (Throttled if code == 429 else ServerError)(message, retry_after_s)
