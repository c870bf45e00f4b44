"""An embedded cluster with its controllers, and a log of the pods that come and go."""

import trio.testing

from hostler.cluster.embedded import EmbeddedCluster
from hostler.controllers import run_controllers
from hostler.objects import Pod, StatefulSet, from_data


class Stage(EmbeddedCluster):
    """`log` reads like ``["+web-0", "-web-0"]``."""

    async def start(self, nursery, run=run_controllers, **options):
        self.log = []
        self.controllers = await nursery.start(
            lambda task_status: run(self, task_status=task_status, **options)
        )
        await self.settled()
        return self

    async def create(self, obj):
        created = await super().create(obj)
        if isinstance(created, Pod):
            self.log.append(f"+{created.name}")
        return created

    async def delete(self, kind, key, **options):
        await super().delete(kind, key, **options)
        if kind is Pod:
            self.log.append(f"-{key.partition('/')[2]}")

    async def settled(self):
        await trio.testing.wait_all_tasks_blocked()

    async def bind_all(self):
        """Bind pending pods until no more come."""
        await self.settled()
        while pending := [pod for pod in self.objects(Pod) if not pod.spec.node_name]:
            for pod in pending:
                await self.bind(pod, "node")
            await self.settled()

    async def change(self, kind, name, changes):
        key = f"default/{name}" if kind.namespaced else name
        await self.patch(kind, key, changes, status="status" in changes)
        await self.settled()

    async def evict(self, name):
        await EmbeddedCluster.delete(self, Pod, f"default/{name}")
        await self.settled()

    def named(self, kind):
        return {obj.name: obj for obj in self.objects(kind)}

    def take_log(self):
        log, self.log = self.log, []
        return " ".join(log)


def owned_by(kind, name, uid="owner", **metadata):
    return {"ownerReferences": [{"kind": kind, "name": name, "uid": uid, "controller": True}], **metadata}


def template(image="app:1", **spec):
    containers = [{"name": "main", "image": image}]
    return {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers, **spec}}


def make_set(name="web", *, metadata=None, status=None, **spec):
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template(), **spec}
    metadata = {"name": name, "namespace": "default", **(metadata or {})}
    return from_data(StatefulSet, {"metadata": metadata, "spec": spec, "status": status})
