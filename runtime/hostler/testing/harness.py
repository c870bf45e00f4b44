"""Objects and a plugin in, decisions out."""

from collections.abc import Iterable
from operator import attrgetter

from hostler.cluster.embedded import EmbeddedCluster
from hostler.framework.plugin import Plugin
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.scheduling.outcomes import Decision
from hostler.testing.virtual_time import run_virtually
from hostler.world import World


def as_profile(under_test: Profile | type[Plugin] | None) -> Profile:
    """A plugin joins the default profile, with its default arguments."""
    if isinstance(under_test, Profile):
        return under_test
    return Profile.default() if under_test is None else Profile.default().with_plugin(under_test)


def schedule(
    objects: Iterable[Object],
    under_test: Profile | type[Plugin] | None = None,
    settings: Settings | None = None,
    *,
    task_order: int = 0,
) -> dict[str, Decision]:
    """Run the real scheduler until nothing moves. Returns the last decision on each pending pod.

    They are filed by ``namespace/name``, in the order in which the pods were tried. The call runs its own
    event loop on virtual time, so async plugins work and their sleeps and deadlines cost nothing.
    """
    cluster, profiles = EmbeddedCluster(objects, offline=True), [as_profile(under_test)]
    decisions: list[Decision] = []

    async def main() -> None:
        async with World.with_actors(cluster, profiles, settings, decisions.extend) as world:
            await world.settle()

    run_virtually(main, seed=task_order)
    last = {decision.pod.key: decision for decision in sorted(decisions, key=attrgetter("sequence"))}
    return {decision.pod.key: decision for decision in sorted(last.values(), key=attrgetter("sequence"))}
