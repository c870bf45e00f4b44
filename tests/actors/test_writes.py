"""What a plugin has begun to write stays taken, even after its pod has lost its room."""

import anyio
import pytest

from hostler import OutcomeUnknown, Plugin, Scheduler
from hostler.cluster.errors import Unavailable
from hostler.objects import ResourceClaim, to_data
from hostler.testing import make_node
from tests.actors.stage import Stage, failing, hang, pod
from tests.framework.plugins import profile_with
from tests.snapshot.samples import claim

TAKEN = claim("c", device="gpu")


class Allocator(Plugin):
    timeout_s = 5

    def hold(self, pod, node):
        return [TAKEN]

    async def pre_bind(self, pod, node_name):
        await self.handle.cluster.patch(
            ResourceClaim, TAKEN.key, {"status": to_data(TAKEN.status)}, status=True
        )


class Patchy(Stage):
    async def patch(self, kind, key, changes, **options):
        await self._pass("patch")
        return await super().patch(kind, key, changes, **options)


@pytest.mark.parametrize(
    ("trouble", "taken_meanwhile"),
    [(failing(OutcomeUnknown("timeout")), True), (hang, True), (failing(Unavailable("429")), False)],
    ids=["no answer", "given up", "refused"],
)
async def test_an_object_stays_as_it_was_held_while_a_write_may_land(
    trouble, taken_meanwhile, autojump_clock
):
    async def is_taken():
        async with scheduler.inspection.query() as engines:
            return engines.first.store.get(ResourceClaim, TAKEN.key).status.allocation is not None

    cluster = Patchy(make_node(), claim("c"), pod("a"), patch=trouble)
    async with Scheduler(cluster, [profile_with(Allocator)]) as scheduler:
        await anyio.sleep(0.5)
        cluster.remove(pod("a"))
        await anyio.sleep(25)
        assert await is_taken() == taken_meanwhile
        await anyio.sleep(10)
        assert not await is_taken()
