"""The cluster unchanged, for the questions that need no world."""

from collections.abc import Sequence

from hostler.cluster.embedded.clock import Clock
from hostler.cluster.embedded.stamps import Stamps
from hostler.engine.drivers import AsyncDriver
from hostler.engine.engine import Engines
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore


def is_pending(pod: Pod) -> bool:
    return not pod.spec.node_name and not pod.finished


def engines_over(
    objects: Sequence[Object], profiles: Sequence[Profile] | None, settings: Settings | None
) -> Engines:
    """On a snapshot of the objects, in which nominated pods hold their room."""
    store = SnapshotStore(objects)
    for pod in objects:
        if isinstance(pod, Pod) and pod.status.nominated_node_name and is_pending(pod):
            store.place(Placement(PodInfo(pod), pod.status.nominated_node_name, nominated=True))
    settings = (settings or Settings()).for_objects(objects)
    Stamps(clock := Clock(is_real=False)).observe(objects)
    return Engines(profiles or [Profile.default()], store, AsyncDriver(), settings, clock=clock)
