"""The HTTP API, with Hostler started in its lifespan and mounted under /scheduler."""

import logging
import os
import secrets
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from jobs import SET_UP, Job, Machine, attempts_of, cancel_job, create_missing, status_of
from runner import Runner

from hostler import (
    ClusterError,
    Conflict,
    DurableCluster,
    InputError,
    KubernetesCluster,
    NotFound,
    Refused,
    Service,
    load_config,
)
from hostler.objects import Node, ResourceSlice

STATUSES = {NotFound: 404, Conflict: 409, Refused: 400, InputError: 400, ClusterError: 503}


@contextmanager
def exiting_on_error():
    """The server would go on answering with nothing behind it. The state is durable, and jobs run on."""
    try:
        yield
    except Exception:
        logging.exception("the job service cannot go on")
        os._exit(1)


def make_app(folder: Path, config: Path, kubeconfig: Path | None, token: str) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI):
        async with AsyncExitStack() as stack:
            stack.enter_context(exiting_on_error())
            if kubeconfig:
                cluster = await stack.enter_async_context(KubernetesCluster.connect(kubeconfig))
            else:
                cluster = stack.enter_context(DurableCluster(folder / "state.db"))
            await create_missing(cluster, SET_UP)
            service = Service(cluster, config, listener=None, kubelet=False, pod_controllers=True)
            app.mount("/scheduler", service.app)
            async with service, anyio.create_task_group() as tasks:
                tasks.start_soon(Runner(cluster, service, folder / "runs").run)
                yield {"cluster": cluster, "service": service}
                tasks.cancel_scope.cancel()

    def answer_with(status: int):
        return lambda request, error: JSONResponse({"detail": str(error)}, status)

    app = FastAPI(
        lifespan=lifespan, exception_handlers={kind: answer_with(status) for kind, status in STATUSES.items()}
    )

    @app.middleware("http")
    async def require_token(request: Request, call_next):
        given = request.headers.get("authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {token}".encode()):
            return JSONResponse({"detail": "a bearer token is needed"}, 401)
        return await call_next(request)

    @app.post("/jobs", status_code=201)
    async def submit(job: Job, request: Request):
        cluster = request.state.cluster
        if await attempts_of(cluster, job.name):
            raise HTTPException(409, f"the job {job.name} exists")
        await create_missing(cluster, job.claim_templates())
        return status_of(await cluster.create(job.pod()))

    @app.get("/jobs/{name}")
    async def status(name: str, request: Request):
        if not (attempts := await attempts_of(request.state.cluster, name)):
            raise HTTPException(404, f"there is no job {name}")
        return status_of(attempts[-1])

    @app.delete("/jobs/{name}", status_code=202)
    async def cancel(name: str, request: Request):
        await cancel_job(request.state.cluster, name)

    @app.post("/machines", status_code=201)
    async def add_machine(machine: Machine, request: Request):
        await create_missing(request.state.cluster, machine.slices())
        await request.state.cluster.create(machine.node())

    @app.delete("/machines/{name}")
    async def lose_machine(name: str, request: Request):
        with suppress(NotFound):
            await request.state.cluster.delete(ResourceSlice, name)
        await request.state.cluster.delete(Node, name)

    @app.post("/reload")
    async def reload(request: Request):
        await request.state.service.reload(load_config(config).profiles)

    return app
