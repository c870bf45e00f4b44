import pytest

from hostler import EmbeddedCluster, Profile, Settings
from hostler.cluster.embedded.storage import Journal
from hostler.objects import Pod
from hostler.world import World
from tests.planning.plans import read


class Scene:
    """A forkable world, and the most pods that it had, and the fewest that were ready, since `apply`."""

    def __init__(self, *items):
        self.cluster = EmbeddedCluster(read(*items))
        self.world = World.forkable(self.cluster, [Profile.default()], Settings(), lambda decisions: None)
        self.most = self.fewest_ready = 0
        self.cluster.storage.journals.append(Journal(self._count))

    async def apply(self, *items, **options):
        self.world.apply(read(*items, beside=self.cluster.objects()) if items else ())
        self.most, self.fewest_ready = 0, len(self.pods())
        await self.world.settle(**options)

    def _count(self):
        self.most = max(self.most, len(self.pods()))
        self.fewest_ready = min(self.fewest_ready, sum(pod.ready for pod in self.pods()))

    def pods(self):
        return self.cluster.objects(Pod)

    def cpus(self):
        return sorted(str(pod.spec.containers[0].resources.requests["cpu"]) for pod in self.pods())


@pytest.fixture
def scene():
    async def settled(*items):
        made = Scene(*items)
        await made.apply()
        return made

    return settled
