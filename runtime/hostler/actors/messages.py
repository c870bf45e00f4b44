"""Everything that actors say to each other, by receiver. Messages carry batches."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from hostler.actors.mailbox import Mailbox, Reply
from hostler.framework.events import Change
from hostler.objects import Pod
from hostler.scheduling.backlog import Dispatch, Dispatched
from hostler.scheduling.modeler import Modeler
from hostler.scheduling.outcomes import Attempt, Decision, Rejection, ReplicaRun
from hostler.scheduling.queue import SchedulingQueue
from hostler.scheduling.rules import Group
from hostler.scheduling.updates import Applied, Update
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.store import SnapshotStore

S = TypeVar("S")

Publish = Callable[[Sequence[Decision]], None]


class Run(msgspec.Struct, Generic[S], frozen=True):
    """Run a function on the actor's state, with nothing in between. The reply is its result or its error."""

    function: Callable[[S], Any]
    reply: Reply[tuple[Any, Exception | None]]

    def on(self, state: S) -> None:
        try:
            self.reply.send((self.function(state), None))
        except Exception as error:
            self.reply.send((None, error))


class Barrier(msgspec.Struct, frozen=True):
    """Goes through the modeler to the snapshot, and is answered once all that came before is applied."""

    reply: Reply[None]


# To the queue


class PodUpdates(msgspec.Struct, frozen=True):
    """New or changed pending pods, and the UIDs of those that no longer are, in order."""

    pods: Iterable[PodInfo | str]


class Take(msgspec.Struct, frozen=True):
    """Answered when there is a batch."""

    limit: int
    reply: Reply[list[PodInfo | Group] | Dispatch]


class Tried(msgspec.Struct, frozen=True):
    generation: int
    events: list[Rejection | Change]
    untried: list[PodInfo]
    costs_s: dict[str, float]
    dispatched: Dispatched | None = None


class Wake(msgspec.Struct, frozen=True):
    generation: int
    applied: Applied


class WhenIdle(msgspec.Struct, frozen=True):
    """The queue answers once it has no batch for the cycle, and the binder once nothing is in flight."""

    reply: Reply[None]


# To the modeler


class Seen(msgspec.Struct, frozen=True):
    """Pods that are bound, finished or (True) deleted, in order."""

    pods: list[tuple[Pod, bool]]


class Assume(msgspec.Struct, frozen=True):
    runs: list[ReplicaRun]


class Failure(msgspec.Struct, frozen=True):
    """Why a pod was not bound, as far as we know.

    With `check_first` it may have been, and with `may_yet_land` it still may be, so its room stays taken.
    """

    message: str
    error: bool = True
    check_first: bool = False
    may_yet_land: bool = False


class Outcomes(msgspec.Struct, frozen=True):
    bound: list[Placement]
    failed: list[tuple[Attempt, Failure]]


# To the snapshot


class Borrow(msgspec.Struct, frozen=True):
    """Asks for the lease. `granted` gets the generation, and `returned` is answered whatever happens."""

    granted: Reply[int]
    returned: Reply[None]
    is_query: bool


# To the binder


class Bind(msgspec.Struct, frozen=True):
    runs: list[ReplicaRun]


class Abort(msgspec.Struct, frozen=True):
    """These pods are gone, so nothing need wait for them any longer."""

    uids: list[str]


class Mailboxes:
    def __init__(self, size: int) -> None:
        self.queue = Mailbox[PodUpdates | Take | Tried | Wake | WhenIdle | Run[SchedulingQueue]](size)
        self.modeler = Mailbox[Seen | Assume | Outcomes | Barrier | Run[Modeler]](size)
        self.snapshot = Mailbox[list[Update] | Borrow | Barrier | Run[SnapshotStore]](size)
        self.binder = Mailbox[Bind | Abort | WhenIdle](size)
        self.evictor = Mailbox[list[list[Rejection]]](size)

    def by_name(self) -> dict[str, Mailbox[Any]]:
        return dict(vars(self))


async def run_on(mailbox: Mailbox[Any], function: Callable[[Any], S]) -> S:
    """Send a `Run`, and return its result or raise its error."""
    answer: tuple[S, Exception | None] = await mailbox.ask(lambda reply: Run(function, reply))
    if answer[1] is not None:
        raise answer[1]
    return answer[0]
