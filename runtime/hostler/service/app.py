"""The routes, and how answers and errors become HTTP."""

import traceback
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
import msgspec
import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from hostler.actors.mailbox import SchedulerStopped
from hostler.cluster.embedded import DurableCluster
from hostler.cluster.errors import ClusterError, Conflict, Expired, NotFound, OutcomeUnknown
from hostler.engine.errors import PluginError
from hostler.errors import InputError
from hostler.service.api import Api
from hostler.service.page.route import page_response
from hostler.service.pod_routes import PodRoutes
from hostler.service.state import ServiceState

_log = structlog.get_logger()

_MAX_QUERIES = 8
_MAX_BODY_BYTES = 1 << 20
_UPLOAD_S, _DEADLINE_S = 30.0, 60.0
_HTTP_S = 0.001
"""About what the server itself spends on a request."""
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_STATUSES: dict[type[Exception], int] = {
    InputError: 400,
    ClientDisconnect: 400,
    NotFound: 404,
    Conflict: 409,
    Expired: 410,
    PluginError: 500,
    ClusterError: 502,
    SchedulerStopped: 503,
    TimeoutError: 504,
}

Answer = Callable[[Request], Awaitable[object]]


def make_app(state: ServiceState, collector: Collector) -> Starlette:
    """Health and metrics never wait: not for an actor, and not for the API's budget."""
    api, pods = Api(state), PodRoutes(state)
    # A dry run may wait for the API server, and must not hold up a read meanwhile.
    queries = {method: anyio.CapacityLimiter(_MAX_QUERIES) for method in ("GET", "POST")}
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)

    async def index(request: Request) -> Response:
        return page_response()

    async def health(request: Request) -> Response:
        problems = state.watchdog.problems
        return PlainTextResponse("\n".join(problems) or "ok", 500 if problems else 200)

    async def readiness(request: Request) -> Response:
        if isinstance(state.cluster, DurableCluster) and state.cluster.problem:
            return PlainTextResponse(state.cluster.problem, 503)
        ready = state.scheduler is not None and state.role != "stopping"
        return PlainTextResponse("ok" if ready else state.role, 200 if ready else 503)

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def query_route(method: str, path: str, answer: Answer) -> Route:
        async def respond(request: Request) -> Response:
            async with queries[method]:
                result = await _attempt(answer, request)
                async with state.budget.turn(_HTTP_S):
                    return _json(*result)

        return _api_route(method, path, partial(_while_connected, respond) if method == "POST" else respond)

    def pod_route(method: str, path: str, answer: Answer) -> Route:
        """Submitting and running pods is part of scheduling, so these wait for no query."""

        async def respond(request: Request) -> Response:
            return _json(*await _attempt(answer, request))

        return _api_route(method, path, respond)

    routes = [
        Route("/", index),
        Route("/healthz", health),
        Route("/livez", health),
        Route("/readyz", readiness),
        Route("/metrics", metrics),
        query_route("GET", "statistics", api.statistics),
        query_route("GET", "history", api.history),
        query_route("GET", "queue", api.queue),
        query_route("GET", "pending", api.pending),
        query_route("GET", "queues", api.queues),
        query_route("GET", "find", api.find),
        query_route("GET", "nodes", api.nodes),
        query_route("GET", "nodes/{name}", api.node),
        query_route("GET", "decisions", api.decisions),
        query_route("GET", "explain/{namespace}/{name}", api.explain),
        query_route("GET", "shadow", api.shadow),
        query_route("POST", "dry-run", api.dry_run),
        pod_route("POST", "objects", api.add),
        pod_route("DELETE", "objects/{kind}/{key:path}", api.delete),
        pod_route("GET", "objects/{kind}/{key:path}", api.get),
        pod_route("GET", "events", pods.events),
        pod_route("POST", "pods/{namespace}/{name}/{report}", pods.report),
    ]
    return Starlette(
        routes=routes,
        exception_handlers=dict.fromkeys((HTTPException, ClientDisconnect, TimeoutError), _refusal),
    )


def _api_route(method: str, path: str, respond: Callable[[Request], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        with anyio.fail_after(_DEADLINE_S):
            if method == "POST":
                request.state.body = await _upload(request)  # before it waits for a turn: it may stall
            return await respond(request)

    return Route(f"/api/{path}", endpoint, methods=[method])


async def _while_connected(respond: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    """A dry run can be long, so it stops when its client leaves."""

    async def cancel_on_disconnect() -> None:
        await request.receive()  # after the body, nothing else can come
        tasks.cancel_scope.cancel()

    response = _json(*_described(ClientDisconnect()))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cancel_on_disconnect)
        response = await respond(request)
        tasks.cancel_scope.cancel()
    return response


async def _upload(request: Request) -> bytes:
    body = bytearray()
    with anyio.move_on_after(_UPLOAD_S):
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BODY_BYTES:
                raise HTTPException(413, f"a request body may have {_MAX_BODY_BYTES:,} bytes at most")
        return bytes(body)
    raise HTTPException(408, f"the request's body did not arrive within {_UPLOAD_S:g} s")


async def _attempt(answer: Answer, request: Request) -> tuple[object, int]:
    try:
        return await answer(request), 200
    except Exception as error:
        return _described(error)


async def _refusal(request: Request, error: Exception) -> Response:
    return _json(*_described(error))


def _described(error: Exception) -> tuple[object, int]:
    if isinstance(error, HTTPException):
        return {"error": error.detail}, error.status_code
    if isinstance(error, OutcomeUnknown):
        return {"error": str(error), "outcome_unknown": True}, _STATUSES[ClusterError]
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return {"error": str(error) or "the request was not finished in time"}, status
    # As text: given the error itself, structlog by default prints each frame's variables, tokens and all.
    _log.error("a request failed", exception="".join(traceback.format_exception(error)))
    return {"error": "internal error; the log has more"}, 500


def _json(result: object, status: int) -> Response:
    return Response(msgspec.json.encode(result), status, _HEADERS, "application/json")
