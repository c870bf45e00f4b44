"""A cluster whose calls a test can hold up or replace."""

import anyio

from hostler import EmbeddedCluster
from hostler.objects import Pod
from hostler.testing import make_pod


class Stage(EmbeddedCluster):
    """`before[call]` is awaited first, with the call's arguments. A watch lags by `watch_lag_s`."""

    def __init__(self, *objects, watch_lag_s=0, instant_pods=True, **before):
        super().__init__(objects, instant_pods=instant_pods)
        self.before, self.watch_lag_s = before, watch_lag_s

    async def _pass(self, call, *arguments):
        if call in self.before:
            await self.before[call](*arguments)

    async def bind(self, pod, node_name):
        await self._pass("bind", pod, node_name)
        await super().bind(pod, node_name)

    async def get(self, kind, key):
        await self._pass("get", key)
        return await super().get(kind, key)

    async def set_pod_condition(self, pod, condition, **options):
        await self._pass("set_pod_condition", pod)
        await super().set_pod_condition(pod, condition, **options)

    async def delete(self, kind, key, **options):
        await self._pass("delete", key)
        await super().delete(kind, key, **options)

    async def watch(self, kind, since, deliver):
        async def deliver_late(events):
            if self.watch_lag_s:
                await anyio.sleep(self.watch_lag_s)
            await deliver(events)

        await super().watch(kind, since, deliver_late)

    def bound(self):
        return {each.name: each.spec.node_name for each in self.objects(Pod) if each.spec.node_name}

    def terminating(self):
        return sorted(each.name for each in self.objects(Pod) if each.metadata.deletion_timestamp)

    def pod(self, name):
        return next(each for each in self.objects(Pod) if each.name == name)


def pod(name, **fields):
    return make_pod(name, **{"cpu": 1, "scheduler_name": "hostler", **fields})


async def hang(*arguments):
    await anyio.sleep_forever()


def failing(error, times=1):
    """Raises the error the first so many times."""
    errors = [error] * times

    async def fail(*arguments):
        if errors:
            raise errors.pop()

    return fail
