"""One replica schedules, and the others keep up with the cluster and wait for its Lease."""

from collections.abc import Awaitable, Callable, Sequence

import anyio
import structlog

from hostler.actors.scheduler import Scheduler, watched_kinds
from hostler.cluster.errors import ClusterError
from hostler.cluster.follow import is_absent
from hostler.cluster.kubernetes import KubernetesCluster
from hostler.errors import InputError
from hostler.framework.config import LeaderElection
from hostler.framework.profile import Profile
from hostler.objects import Object, Pod, ResourceClaim

_log = structlog.get_logger()

_RETRY_S = 1.0


def lease_name(settings: LeaderElection, profiles: Sequence[Profile]) -> str:
    """Whoever takes kube-scheduler's pods takes its Lease, so that the two never bind at once."""
    names = [profile.name for profile in profiles]
    return settings.name or ("kube-scheduler" if "default-scheduler" in names else names[0])


class Leadership:
    """Its `cluster` is a client that sends a write only while the Lease is ours. The program's own client
    stays free, so that every replica can submit pods and report on them."""

    def __init__(
        self, cluster: KubernetesCluster, settings: LeaderElection, profiles: Sequence[Profile]
    ) -> None:
        self.cluster, self._settings = cluster.copy(), settings
        self.lease_name = lease_name(settings, profiles)
        self.election = self.cluster.election(
            self.lease_name,
            settings.namespace,
            duration_s=settings.duration_s,
            renew_deadline_s=settings.renew_deadline_s,
            retry_s=settings.retry_s,
        )
        self.cluster.may_write = self.election.holds

    def check_covers(self, profiles: Sequence[Profile]) -> None:
        if (wanted := lease_name(self._settings, profiles)) != self.lease_name:
            raise InputError(f"these profiles need the Lease {wanted!r}, not {self.lease_name!r}; restart")

    async def lead(self, scheduler: Scheduler, while_leading: Callable[[], Awaitable[None]]) -> None:
        """Wait for the Lease, set the paused scheduler going, and return when the Lease is lost."""

        async def take_over() -> None:
            await scheduler.resume(await self._versions(scheduler.profiles))
            await while_leading()

        await self.election.acquire()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(take_over)
            await self.election.keep()
            tasks.cancel_scope.cancel()

    async def _versions(self, profiles: Sequence[Profile]) -> dict[type[Object], str]:
        """Versions that include the last leader's bindings and allocations. Volumes need none, as a write to
        one that has changed is refused."""
        versions: dict[type[Object], str] = {}
        kinds = [kind for kind in (Pod, *watched_kinds(profiles)) if kind in (Pod, ResourceClaim)]
        while kinds:
            try:
                versions[kinds[-1]] = await self.cluster.current_version(kinds[-1])
            except ClusterError as error:
                if not is_absent(kinds[-1], error):
                    _log.warning("cannot take over yet", error=str(error))
                    await anyio.sleep(_RETRY_S)
                    continue
            kinds.pop()
        return versions
