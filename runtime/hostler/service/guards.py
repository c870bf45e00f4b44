"""Access control. Guards run before all routes, so a new route is protected by default.

On loopback the danger is a web page in the operator's browser: Origin gives away a page from elsewhere, and
Host one whose name has been pointed at this machine. Anywhere else it is everybody.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hostler.cluster.kubernetes import KubernetesCluster
from hostler.cluster.protocol import Cluster
from hostler.errors import InputError
from hostler.service.listener import Listener, is_loopback
from hostler.service.page.route import page_response
from hostler.service.tokens import Reviews, TokenFile
from hostler.threads import LoopThread

_log = structlog.get_logger()

OPEN_PATHS = frozenset(("/healthz", "/livez", "/readyz", "/metrics"))

Check = Callable[[HTTPConnection], Awaitable[None]]


def guard_for(listener: Listener, cluster: Cluster) -> Callable[[ASGIApp], ASGIApp]:
    """Raises `InputError` if tokens are needed and nothing could vouch for one."""
    local = is_loopback(listener.host)
    checks: list[Check] = [_check_same_machine] if local else []
    if listener.token_file is not None:
        checks.append(_bearer_check(TokenFile(Path(listener.token_file))))
    elif listener.require_token or not local:
        if not isinstance(cluster, KubernetesCluster):
            raise InputError(f"without a real cluster, tokens on {listener.address} need a token file")
        checks.append(_bearer_check(Reviews(cluster.request)))
    if not local and not listener.tls_cert_file:
        _log.warning("without TLS, bearer tokens cross the network in the clear", address=listener.address)

    return partial(_guarded, checks)


def guard_mounted(app: ASGIApp, thread: LoopThread) -> ASGIApp:
    """Who may ask is the host's matter. But a browser sends the host's cookies with any site's requests."""

    async def check(request: HTTPConnection) -> None:
        if thread.is_elsewhere:
            raise HTTPException(
                500, "the server must run on the service's event loop; start both in its lifespan"
            )
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign and request.scope.get("method") not in ("GET", "HEAD"):
            raise HTTPException(403, "requests from another origin are refused")

    return _guarded([check], app)


def _guarded(checks: Sequence[Check], app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            for check in () if scope["type"] == "lifespan" else checks:
                await check(HTTPConnection(scope))
        except HTTPException as refusal:
            await _refusing(refusal, scope["path"])(scope, receive, send)
        else:
            await app(scope, receive, send)

    return answer


def _refusing(refusal: HTTPException, path: str) -> Response:
    """A browser cannot send a token with an address that is typed, so it gets the page, which asks for
    one."""
    if path == "/" and refusal.status_code == 401:
        return page_response(refusal.status_code, refusal.headers)
    return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)


async def _check_same_machine(request: HTTPConnection) -> None:
    host = request.headers.get("host", "")
    try:
        local = "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        local = False
    if not local:
        raise HTTPException(403, "the Host header must name a loopback address or localhost")
    if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        raise HTTPException(403, "requests from another origin are refused")


def _bearer_check(authority: TokenFile | Reviews) -> Check:
    async def check(request: HTTPConnection) -> None:
        path, method = request.scope["path"], request.scope.get("method", "GET")
        if path in OPEN_PATHS:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        known, allowed = False, False
        if scheme.lower() == "bearer" and token.strip():
            known, allowed = await authority.review(token.strip(), method, path)
        if not known:
            raise HTTPException(401, "a valid bearer token is needed", {"WWW-Authenticate": "Bearer"})
        if not allowed:
            raise HTTPException(403, f"this token's user may not {method.lower()} /hostler{path}")

    return check
