"""What a plugin sees that decides which waiting job is tried next."""

from collections.abc import Iterable, Mapping, Set
from typing import Protocol

import msgspec

from hostler.snapshot.pod_info import PodInfo


class WaitingJob(msgspec.Struct, frozen=True, eq=False):
    """A pending pod, or the pending members of a group. When those change, a new one takes its place.

    `name` is the group's, or else the pod's UID. `turn` rises in the order of arrival.
    """

    name: str
    pods: tuple[PodInfo, ...]
    turn: int


class Backlog(Protocol):
    """One profile's waiting jobs, which have passed ``pre_enqueue``. ``dispatch_jobs`` picks those to try.

    Hostler calls ``dispatch_jobs`` whenever the jobs or the cluster change, and once a minute. It may read
    the snapshot.
    """

    @property
    def waiting(self) -> Set[WaitingJob]:
        """All of them, as they were when the call began."""

    @property
    def ready(self) -> Set[WaitingJob]:
        """The jobs worth trying: new ones, and those that a change since their last try could help."""

    @property
    def failed(self) -> Set[WaitingJob]:
        """The ready jobs whose last try ended in an error. Their pods show that error until the next try."""

    @property
    def must_return(self) -> bool:
        """Whether ``dispatch_jobs`` should return now. No more jobs are tried, and it is called again."""

    async def attempt(self, job: WaitingJob) -> bool:
        """Run its scheduling cycle. Returns whether any of its pods got a node."""

    async def would_fit(self, job: WaitingJob, without: Iterable[PodInfo]) -> Mapping[str, str]:
        """The node for each of the job's pods, by UID, if the pods in `without` were gone.

        It is empty if the job would not fit.
        """


class QuotaUse(msgspec.Struct, frozen=True):
    """In milli-CPUs, bytes and counts. None is no bound."""

    resource: str
    flavor: str
    used: float
    guarantee: float | None
    limit: float | None


class QueueUse(msgspec.Struct, frozen=True):
    """From a dispatching plugin's ``queue_use``. Jobs that are in no queue are under an empty `name`.

    `waiting` counts jobs by what they wait for. `expected_start_s` is for the one that has `reserved_nodes`.
    `first_waiting` has the first jobs in line, each by the key of one of its pods, and what each waits for.
    """

    name: str
    parent: str = ""
    quotas: tuple[QuotaUse, ...] = ()
    waiting: dict[str, int] = {}
    longest_wait_s: float = 0.0
    reserved_nodes: tuple[str, ...] = ()
    expected_start_s: float | None = None
    first_waiting: dict[str, str] = {}
