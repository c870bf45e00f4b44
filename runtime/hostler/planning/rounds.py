"""The real scheduler and controllers on an embedded cluster, in step, so that every run goes the same way."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio

from hostler.actors.messages import Publish
from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.controllers import Controllers, run_controllers
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings


@asynccontextmanager
async def in_rounds(
    cluster: EmbeddedCluster, profiles: Sequence[Profile] | None, settings: Settings | None, hear: Publish
) -> AsyncIterator[tuple[Scheduler, Controllers]]:
    """Nothing moves but during ``scheduler.settle(controllers.step)``. Every pending pod is taken."""
    scheduler = Scheduler(cluster, profiles, settings, every_pod=True, rounds=True)
    scheduler.observe(hear)
    async with scheduler, anyio.create_task_group() as tasks:
        yield scheduler, await tasks.start(partial(run_controllers, cluster, offline=True, paced=True))
        tasks.cancel_scope.cancel()
