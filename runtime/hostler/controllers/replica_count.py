"""A set's ``status.replicas``."""

from hostler.cluster.errors import ClusterError
from hostler.cluster.protocol import Cluster
from hostler.objects import StatefulSet


async def write_replica_count(cluster: Cluster, stateful_set: StatefulSet, count: int) -> None:
    """Write it if it differs, and no other field. A failure is retried once, on a freshly read set."""
    try:
        await _write(cluster, stateful_set, count)
    except ClusterError:
        fresh = await cluster.get(StatefulSet, stateful_set.key)
        if fresh.metadata.uid == stateful_set.metadata.uid:
            await _write(cluster, fresh, count)


async def _write(cluster: Cluster, stateful_set: StatefulSet, count: int) -> None:
    if stateful_set.status.replicas != count:
        unchanged = {"resourceVersion": stateful_set.metadata.resource_version}
        changes = {"metadata": unchanged, "status": {"replicas": count}}
        await cluster.patch(StatefulSet, stateful_set.key, changes, status=True)
