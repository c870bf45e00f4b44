"""A running service on an embedded cluster, asked through its app with no socket."""

from contextlib import asynccontextmanager

import anyio
import httpx

from hostler import EmbeddedCluster, Service


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost", trust_env=False)


class Desk:
    def __init__(self, cluster, service, http):
        self.cluster, self.service, self.http = cluster, service, http

    async def get(self, path):
        """The answer once all is at rest."""
        await anyio.wait_all_tasks_blocked()
        response = await self.http.get(path)
        assert response.status_code == 200, response.text
        return response.json() if path.startswith("/api/") else response.text


@asynccontextmanager
async def serving(objects=(), config=None, *, cluster=None, **options):
    cluster = cluster or EmbeddedCluster(objects)
    service = Service(cluster, config, listener=None, **options)
    async with anyio.create_task_group() as tasks, client_of(service.app) as http:
        await tasks.start(service.run)
        await anyio.wait_all_tasks_blocked()
        yield Desk(cluster, service, http)
        service.stop()


def deployment(name="web", replicas=2, cpu="1", **spec):
    container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }
