"""The real scheduler and controllers on an embedded cluster, in step, so that every run goes the same way."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio
from msgspec.structs import replace

from hostler.actors.messages import Publish
from hostler.actors.scheduler import Scheduler
from hostler.cluster.embedded import EmbeddedCluster
from hostler.controllers import Controllers, run_controllers
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings

_BATCH_TIME_S = 0.2
"""Nobody waits for a single pod here, and each batch costs a round of messages."""


@asynccontextmanager
async def in_rounds(
    cluster: EmbeddedCluster, profiles: Sequence[Profile] | None, settings: Settings | None, hear: Publish
) -> AsyncIterator[tuple[Scheduler, Controllers]]:
    """Nothing moves but during ``scheduler.settle(controllers.step)``. Every pending pod is taken."""
    settings = settings or Settings()
    settings = replace(settings, batch_time_s=max(settings.batch_time_s, _BATCH_TIME_S))
    scheduler = Scheduler(cluster, profiles, settings, every_pod=True, rounds=True)
    scheduler.observe(hear)
    async with scheduler, anyio.create_task_group() as tasks:
        yield scheduler, await tasks.start(partial(run_controllers, cluster, offline=True, paced=True))
        tasks.cancel_scope.cancel()
